"""A mesh is simplified to a tolerance by merging vertices into their neighbours.

No vertex moves, so each that is left was measured and no edge is sharpened. Every vertex that goes stays tied to a
triangle within the tolerance. Open3D's decimation neither bounds its error nor keeps a solid closed.
"""

from typing import NamedTuple

import numpy as np

from nelu3d.geometry.vectors import length
from nelu3d.metrology.raycasting import Surface
from nelu3d.reconstruction.compute.kernels import inlined, kernel

_STAGES = 0.3, 0.55, 0.8, 0.98  # of the tolerance; flat places go first, which leaves better shaped triangles
_SHARES = np.array([(i, j, 4 - i - j) for i in range(4) for j in range(4) if 0 < i + j <= 4]) / 4  # of a triangle
_MAX_FAN = 32  # triangles around a vertex
_MIN_FACING = 0.5  # the cosine by which a triangle may turn in one step
_MIN_WIDTH = 0.004  # of a triangle, over its length


class Simplified(NamedTuple):
    kept: np.ndarray  # indices of vertices
    triangles: np.ndarray  # among those
    error_mm: float  # the greatest distance between the two surfaces that was found, either way


def simplify(vertices_mm: np.ndarray, triangles: np.ndarray, tolerance_mm: float) -> Simplified:
    """Where the surface between the vertices strays too far, the vertex that went last is pinned, and all is redone."""
    points, dense = vertices_mm - vertices_mm.mean(0, dtype=float), triangles.astype(np.int32)
    surface, limits_mm = Surface(points, dense), tolerance_mm * np.array(_STAGES)
    samples = np.vstack([points[dense].mean(1), points[np.unique(dense)]])
    gaps_mm, homes = np.zeros(len(samples)), np.zeros(len(samples), int)  # from the dense surface to what is left
    back_gaps_mm, pinned, before = np.zeros(len(dense)), np.zeros(len(points), bool), np.full_like(dense, -2)
    while True:
        left, shaped_by = _collapse(points, dense, limits_mm, pinned)
        alive, changed = np.flatnonzero(left[:, 0] >= 0), (left != before).any(1)
        moved, new = np.flatnonzero(changed[homes]), alive[changed[alive]]
        nearest, under = Surface(points, left[alive]).nearest(samples[moved])
        gaps_mm[moved], homes[moved] = length(nearest - samples[moved]), alive[under]
        on_new = _SHARES @ points[left[new]]
        back_gaps_mm[changed] = 0
        back_gaps_mm[new] = length(surface.nearest(on_new)[0] - on_new).max(1, initial=0)
        strays = np.r_[homes[gaps_mm > tolerance_mm], np.flatnonzero(back_gaps_mm > tolerance_mm)]
        culprits = shaped_by[strays][shaped_by[strays] >= 0]
        culprits = culprits if len(culprits) else dense[gaps_mm[: len(dense)] > tolerance_mm]
        if pinned[culprits].all():
            kept, renumbered = np.unique(left[alive], return_inverse=True)
            return Simplified(kept, renumbered.reshape(-1, 3).astype(np.int32), max(gaps_mm.max(), back_gaps_mm.max()))
        pinned[culprits], pinned[left[strays]], before = True, True, left


@inlined
def _between(points: np.ndarray, start: int, end: int) -> tuple:
    return points[end, 0] - points[start, 0], points[end, 1] - points[start, 1], points[end, 2] - points[start, 2]


@inlined
def _dot(a: tuple, b: tuple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _cross(a: tuple, b: tuple) -> tuple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _squared_to_side(points: np.ndarray, point: int, start: int, end: int) -> float:
    side, offset = _between(points, start, end), _between(points, start, point)
    along = min(max(_dot(side, offset) / (_dot(side, side) + 1e-30), 0.0), 1.0)
    return _dot(offset, offset) - along * (2 * _dot(side, offset) - along * _dot(side, side))


@inlined
def _is_near(points: np.ndarray, point: int, a: int, b: int, c: int, squared_limit: float) -> bool:
    """Say whether a point is within the limit of a triangle."""
    one, other, offset = _between(points, a, b), _between(points, a, c), _between(points, a, point)
    normal = _cross(one, other)
    size = _dot(normal, normal)
    if _dot(normal, offset) ** 2 > squared_limit * size:
        return False
    u, v = _dot(_cross(offset, other), normal), _dot(_cross(one, offset), normal)
    if u >= 0 and v >= 0 and u + v <= size:
        return True
    to_two = min(_squared_to_side(points, point, a, b), _squared_to_side(points, point, b, c))
    return min(to_two, _squared_to_side(points, point, c, a)) <= squared_limit


@inlined
def _list_fan(triangles: np.ndarray, first: np.ndarray, following: np.ndarray, vertex: int, fan: np.ndarray) -> int:
    """Fill `fan` with the vertex's corners, and the two vertices after each. Dead corners leave its list."""
    count, corner, last = 0, first[vertex], -1
    while corner >= 0:
        triangle = corner // 3
        if triangles[triangle, 0] >= 0:
            if count < len(fan):
                fan[count, 0] = corner
                fan[count, 1], fan[count, 2] = (
                    triangles[triangle, (corner + 1) % 3],
                    triangles[triangle, (corner + 2) % 3],
                )
            count, last = count + 1, corner
        elif last < 0:
            first[vertex] = following[corner]
        else:
            following[last] = following[corner]
        corner = following[corner]
    return count


@inlined
def _count_in(fan: np.ndarray, count: int, vertex: int) -> int:
    found = 0
    for index in range(count):
        found += (fan[index, 1] == vertex) + (fan[index, 2] == vertex)
    return found


@inlined
def _keeps_topology(fan: np.ndarray, count: int, other_fan: np.ndarray, other_count: int, target: int) -> bool:
    """The two ends of the edge may share only the vertices of the triangles that vanish."""
    shared = 0.0
    for index in range(count):
        for side in (1, 2):
            if fan[index, side] != target and _count_in(other_fan, other_count, fan[index, side]):
                shared += 1 / _count_in(fan, count, fan[index, side])
    vanishing = _count_in(fan, count, target)
    return shared < vanishing + 0.25 and vanishing < count and 3 <= count + other_count - 2 * vanishing <= _MAX_FAN


@inlined
def _keeps_shape(points: np.ndarray, fan: np.ndarray, count: int, vertex: int, target: int) -> bool:
    for index in range(count):
        b, c = fan[index, 1], fan[index, 2]
        if b != target and c != target:
            old = _cross(_between(points, vertex, b), _between(points, vertex, c))
            one, other = _between(points, target, b), _between(points, target, c)
            new = _cross(one, other)
            size, longest = _dot(new, new), max(_dot(one, one), _dot(other, other))
            if size < (_MIN_WIDTH * longest) ** 2 or _dot(old, new) < _MIN_FACING * np.sqrt(size * _dot(old, old)):
                return False
    return True


@inlined
def _find_home(
    points: np.ndarray, fan: np.ndarray, count: int, start: int, target: int, point: int, limit: float
) -> int:
    """Return a triangle of the fan that will still be near this point, or -1."""
    for step in range(count):
        index = (start + step) % count
        b, c = fan[index, 1], fan[index, 2]
        if b != target and c != target and _is_near(points, point, target, b, c, limit * limit):
            return fan[index, 0] // 3
    return -1


@kernel
def _collapse(points: np.ndarray, dense: np.ndarray, limits: np.ndarray, pinned: np.ndarray) -> tuple:
    """Return the triangles, with -1 in those that have gone, and the vertex whose going last shaped each.

    Corners and tied points are kept in linked lists.
    """
    triangles, total, shaped_by = dense.copy(), len(points), np.full(len(dense), -1, np.int32)
    first, following = np.full(total, -1, np.int32), np.empty(triangles.size, np.int32)
    for corner in range(triangles.size):
        vertex = triangles[corner // 3, corner % 3]
        following[corner], first[vertex] = first[vertex], corner
    first_tied, next_tied = np.full(len(triangles), -1, np.int32), np.empty(total, np.int32)
    fan, other_fan = np.empty((_MAX_FAN, 3), np.int32), np.empty((_MAX_FAN, 3), np.int32)
    moves, lengths = np.empty((total, 2), np.int32), np.empty(2 * _MAX_FAN)
    rim_drift, changed_in, sweep = np.zeros(total), np.zeros(total, np.int32), 0
    for limit in limits:
        changed_in[:], merged = sweep, 1
        while merged:
            sweep, merged = sweep + 1, 0
            for vertex in range(total):
                # A vertex rests for the sweep in which its fan changed, and is tried once in the next.
                count = _list_fan(triangles, first, following, vertex, fan) if changed_in[vertex] == sweep - 1 else 0
                if pinned[vertex] or not 2 <= count <= _MAX_FAN:
                    continue
                rim_count, rim_sum, is_pinched = 0, 0, False
                for index in range(2 * count):
                    times = _count_in(fan, count, fan[index // 2, 1 + index % 2])
                    rim_count, rim_sum = (
                        rim_count + (times == 1),
                        rim_sum + (times == 1) * fan[index // 2, 1 + index % 2],
                    )
                    is_pinched |= times > 2
                for index in range(2 * count):
                    target = fan[index // 2, 1 + index % 2]
                    edge = _between(points, vertex, target)
                    is_allowed = _count_in(fan, count, target) == 1 if rim_count else index % 2 == 0
                    lengths[index] = _dot(edge, edge) if is_allowed else np.inf
                while not is_pinched and rim_count <= 2:
                    index = int(np.argmin(lengths[: 2 * count]))
                    if lengths[index] == np.inf:
                        break
                    lengths[index], target, drift = np.inf, fan[index // 2, 1 + index % 2], 0.0
                    if rim_count:  # a rim may not advance into a hole either
                        drift = np.sqrt(max(_squared_to_side(points, vertex, target, rim_sum - target), 0.0))
                        drift += rim_drift[vertex]
                    if drift > limit or not _keeps_shape(points, fan, count, vertex, target):
                        continue
                    home, moved = _find_home(points, fan, count, 0, target, vertex, limit), 1
                    moves[0, 0], moves[0, 1] = vertex, home
                    for place in range(count):
                        point = first_tied[fan[place, 0] // 3]
                        while point >= 0 and home >= 0:
                            home = _find_home(points, fan, count, place, target, point, limit)
                            moves[moved, 0], moves[moved, 1] = point, home
                            point, moved = next_tied[point], moved + 1
                    if home < 0:
                        continue
                    other_count = _list_fan(triangles, first, following, target, other_fan)
                    if other_count > _MAX_FAN or not _keeps_topology(fan, count, other_fan, other_count, target):
                        continue
                    for place in range(count):
                        corner, b, c = fan[place, 0], fan[place, 1], fan[place, 2]
                        first_tied[corner // 3], changed_in[b], changed_in[c] = -1, sweep, sweep
                        if b == target or c == target:
                            triangles[corner // 3] = -1
                        else:
                            triangles[corner // 3, corner % 3], shaped_by[corner // 3] = target, vertex
                            following[corner], first[target] = first[target], corner
                    for move in range(moved):
                        point, home = moves[move, 0], moves[move, 1]
                        next_tied[point], first_tied[home] = first_tied[home], point
                    if rim_count:
                        rim_drift[target] = max(rim_drift[target], drift)
                        rim_drift[rim_sum - target] = max(rim_drift[rim_sum - target], drift)
                    first[vertex], merged = -1, merged + 1
                    break
    return triangles, shaped_by
