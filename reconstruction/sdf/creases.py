"""Sharp creases. The lens blurs them, so the faces on either side are continued until they meet.

A mean of two faces' distances leaves a flange on a convex crease and a groove in a concave one. The true distance is
the larger of the two, or the smaller.
"""

from dataclasses import dataclass

import numpy as np
from numba import float32

from nelu3d.reconstruction.compute.threads import inlined, kernel, parallel_for
from nelu3d.reconstruction.sdf.sparse_grid import SIDE, SparseGrid

COHERENT, LEAST_SURE = 0.99, 0.1  # the length of the mean normal, and the weight, of a sure piece of surface
_OUTVOTED = 0.5  # of the faces' weight
_REACH = 5.0  # cells
_SAME_FACE, _APART = 0.88, 0.85  # cosines between normals
_FLAT = 0.988  # the length of a face's mean normal
_LEAST_WEIGHT = 0.004  # of a face, against the heaviest
_MOST_FACES = 6


@dataclass(frozen=True, eq=False)
class Faces:
    """Small, sure pieces of the surface, filed by their block of a grid."""

    grid: SparseGrid
    pieces: np.ndarray  # (n, 7): the place in cells, the normal and the weight
    starts: np.ndarray  # of each block's pieces, by its number in the grid's index

    @classmethod
    def of(cls, grid: SparseGrid, points_mm: np.ndarray, normals: np.ndarray, weights: np.ndarray) -> "Faces":
        places = grid.in_cells(points_mm)
        block = grid.index[tuple((places // SIDE).astype(np.intp).T)]
        order = np.argsort(block, kind="stable")[np.count_nonzero(block == 0) :]
        pieces = np.column_stack([places, normals, weights]).astype(np.float32)[order]
        return cls(grid, pieces, np.searchsorted(block[order], np.arange(len(grid.blocks) + 2)))

    def near(self, points_mm: np.ndarray) -> "Meeting":
        found = np.zeros((len(points_mm), 10), np.float32)
        parallel_for(_meet, len(found), self.grid.index, self.starts, self.pieces, self.grid.in_cells(points_mm), found)
        planes = found[:, 2:].reshape(-1, 2, 4)
        return Meeting(found[:, 0], found[:, 1], planes[..., 0] * np.float32(self.grid.cell_mm), planes[..., 1:])


@dataclass(frozen=True, eq=False)
class Meeting:
    """For each point, the two faces that meet near it."""

    kind: np.ndarray  # (n,): 1 if convex, -1 if concave, and 0 if there is no crease
    weight: np.ndarray  # (n,), the usual weight of their pieces
    distances_mm: np.ndarray  # (n, 2); the first is the surface's
    normals: np.ndarray  # (n, 2, 3)

    def outvotes(self, weights: np.ndarray) -> np.ndarray:
        """From 0 to 1: how far the faces overrule what was measured at each point with these weights."""
        return np.clip(2 - (weights + 1e-6) / (_OUTVOTED * self.weight + 1e-9), 0, 1)


@inlined
def _gather(index: np.ndarray, starts: np.ndarray, pieces: np.ndarray, point: tuple, faces: np.ndarray) -> int:
    """Sort the nearby pieces by their normals. A face sums weight, normal, distance, offset and the bell alone."""
    x, y, z = point
    count = 0
    for around in range(27):
        block = index[
            (int(x) >> 2) + around // 9 - 1, (int(y) >> 2) + around // 3 % 3 - 1, (int(z) >> 2) + around % 3 - 1
        ]
        for n in range(starts[block], starts[block + 1]):
            dx, dy, dz = x - pieces[n, 0], y - pieces[n, 1], z - pieces[n, 2]
            bell = float32(1) - (dx * dx + dy * dy + dz * dz) / float32(_REACH**2)
            if bell <= 0:
                continue
            a, b, c, face = pieces[n, 3], pieces[n, 4], pieces[n, 5], 0
            while (
                face < count
                and a * faces[face, 1] + b * faces[face, 2] + c * faces[face, 3] < _SAME_FACE * faces[face, 0]
            ):
                face += 1
            if face == _MOST_FACES:
                continue
            if face == count:
                faces[face] = 0
                count += 1
            bell = (bell * bell) ** 2 + float32(1e-9)
            weight = bell * pieces[n, 6]
            for slot, value in enumerate((float32(1), a, b, c, a * dx + b * dy + c * dz, dx, dy, dz)):
                faces[face, slot] += weight * value
            faces[face, 8] += bell
    return count


@inlined
def _product(faces: np.ndarray, one: int, at: int, other: int, other_at: int) -> float:
    total = float32(0)
    for axis in range(3):
        total += faces[one, at + axis] * faces[other, other_at + axis]
    return total


@kernel
def _meet(
    start: int,
    stop: int,
    index: np.ndarray,
    starts: np.ndarray,
    pieces: np.ndarray,
    points: np.ndarray,
    found: np.ndarray,
) -> None:
    faces = np.empty((_MOST_FACES, 9), np.float32)
    for n in range(start, stop):
        count, first = _gather(index, starts, pieces, (points[n, 0], points[n, 1], points[n, 2]), faces), 0
        if count < 2:
            continue
        for face in range(count):
            for slot in range(1, 8):
                faces[face, slot] /= faces[face, 0]
            first = face if faces[face, 0] > faces[first, 0] else first
        second, kind = -1, 0
        for face in range(count if _product(faces, first, 1, first, 1) > _FLAT**2 else 0):
            if faces[face, 0] < _LEAST_WEIGHT * faces[first, 0] or _product(faces, face, 1, face, 1) < _FLAT**2:
                continue
            if _product(faces, face, 1, first, 1) > _APART:
                continue
            # How far each face lies in front of the other's plane.
            one = _product(faces, first, 1, first, 5) - _product(faces, first, 1, face, 5)
            other = _product(faces, face, 1, face, 5) - _product(faces, face, 1, first, 5)
            sense = 1 if one + other < 0 else -1
            opposite = _product(faces, face, 1, first, 1) < -_APART
            if one * other < 0 or opposite:
                continue
            if second < 0 or (
                sense * faces[face, 4] > kind * faces[second, 4] if sense == kind else faces[face, 0] > faces[second, 0]
            ):
                second, kind = face, sense
        if second < 0:
            continue
        found[n, 0], found[n, 1] = kind, (faces[first, 0] + faces[second, 0]) / (faces[first, 8] + faces[second, 8])
        if kind * faces[second, 4] > kind * faces[first, 4]:
            first, second = second, first
        for side, face in enumerate((first, second)):
            found[n, 2 + 4 * side] = faces[face, 4]
            for axis in range(3):
                found[n, 3 + 4 * side + axis] = faces[face, 1 + axis]
