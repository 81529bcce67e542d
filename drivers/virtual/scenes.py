"""These objects can be scanned, and laid in several ways on the stand, which is the virtual rig's turntable.

All is in the bench's frame: the origin is in the middle of the volume, y points down and z away from the camera.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np

from nelu3d.drivers.virtual.coupon import BOUNDS, coupon
from nelu3d.drivers.virtual.shapes import (
    Pose,
    Triple,
    box,
    capsule,
    column,
    disc,
    dot,
    from_axis,
    sphere,
    turn,
    union,
    unit,
)

STAND_Y = 50.0
TABLE_Y = 135.0
SPHERE_RADIUS_MM = 40.0
BALL_RADIUS_MM = 15.0
BALL_SPACING_MM = 140.0
STEP_MM = 10.0
CERTIFIED_MM = {
    "sphere_diameter_mm": 2 * SPHERE_RADIUS_MM,
    "ball_diameter_mm": 2 * BALL_RADIUS_MM,
    "ball_spacing_mm": BALL_SPACING_MM,
}

# Upright, on its side, upside down, on its back, and so on round. A hand never sets it down squarely.
_TURNED_OVER = (turn(), turn(0, 25) @ turn(z_deg=90), turn(0, -40) @ turn(180), turn(0, 70) @ turn(-90))
_OFF_CENTRE_MM = column(3, 0, -2)
_AXIS_MM = column(-1, 0, 1)  # no part stands exactly on it
_SAMPLE_MM = 1.5  # of the grid on which a body's lowest point is found

Field = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Finish:
    albedo: float | Field = 0.75
    gloss: float | Field = 0.06  # the highlight's peak, where 1 is a perfect matt white
    shininess: float = 40.0
    tint: Triple = (1, 1, 1)  # seen by a colour camera only
    free_path_mm: float = 0.0  # of light under the surface; 0 is opaque
    refractive_index: float = 1.5  # which bends that light; a powder has about 1
    is_metal: bool = False  # its gloss mirrors the light of other faces too

    def lobe(self, normals: np.ndarray, incoming: np.ndarray, outgoing: np.ndarray) -> np.ndarray:
        """Return the share of the highlight's peak between two directions, which both point away from the surface."""
        return np.exp(np.maximum(self.shininess * (dot(normals, unit(incoming + outgoing)) - 1), -30))


@dataclass(frozen=True, eq=False)
class Triangles:
    vertices: np.ndarray  # (3, n)
    # From rays' starts and directions to how far each runs, or infinity, and the normal that faces it there.
    cast: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

    def moved(self, pose: Pose) -> "Triangles":
        def cast(starts: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            runs, normals = self.cast(pose.local(starts), pose.rotation.T @ directions)
            return runs, pose.rotation @ normals

        return Triangles(pose.rotation @ self.vertices + pose.origin, cast)


@dataclass(frozen=True)
class Body:
    distance: Field
    low: Triple  # corners of a box around it
    high: Triple
    finish: Finish = Finish()
    triangles: Triangles | None = None  # of a body that is a mesh, whose distances are too slow to march through


def _stand(points: np.ndarray) -> np.ndarray:
    radial = from_axis(points)
    top = disc(radial, points[1], 42, (STAND_Y, STAND_Y + 8), 1)
    return union(top, disc(radial, points[1], 14, (STAND_Y + 4, TABLE_Y + 2), 1))


def _post(points: np.ndarray, top: Triple) -> np.ndarray:
    return capsule(points, top, (top[0], STAND_Y, top[2]), 3)


def _pawn(points: np.ndarray) -> np.ndarray:
    radial, height = from_axis(points), STAND_Y - points[1]
    flare = np.clip((62 - height) / 44, 0, 1)
    stem = np.maximum(0.65 * (radial - 8 - 14 * flare**2 * np.sqrt(flare)), np.abs(height - 44) - 27)
    base = union(
        disc(radial, height, 30, (0, 6), 1.5),
        disc(radial, height, 28.5, (6.5, 16), 4.7),
        disc(radial, height, 23.5, (16.5, 20.5), 2),
        fillet=1.5,
    )
    collar = union(disc(radial, height, 18.5, (61, 65.5), 2.2), disc(radial, height, 12, (65, 69.5), 2.2), fillet=1.5)
    return union(base, stem, collar, sphere(points, (0, STAND_Y - 83.5, 0), 16.5), fillet=2.5)


def _sphere(points: np.ndarray) -> np.ndarray:
    return sphere(points, (0, STAND_Y - SPHERE_RADIUS_MM, 0), SPHERE_RADIUS_MM)


def _ball_bar(points: np.ndarray) -> np.ndarray:
    x, y, z = (unit(column(6, -2, 2)) * BALL_SPACING_MM / 2).ravel().tolist()
    balls = (sphere(points, centre, BALL_RADIUS_MM) for centre in ((x, y, z), (-x, -y, -z)))
    return union(*balls, capsule(points, (x, y, z), (-x, -y, -z), 3), _post(points, (0, 0, 0)))


def _flat(points: np.ndarray) -> np.ndarray:
    return box(turn(0, -20).T @ points, (0, STAND_Y - 48, 0), (65, 48, 4))


def _bowl(points: np.ndarray) -> np.ndarray:
    """The bowl is half a shell, with its opening towards the camera."""
    local = turn(-8, -8).T @ (points - column(0, STAND_Y - 49, -18))
    return -union(2 - np.abs(sphere(local, (0, 0, 0), 47)), local[2], fillet=2)


def _steps(points: np.ndarray) -> np.ndarray:
    """Each of five faces is one step further back than the one below."""
    return union(
        *(box(points, (0, STAND_Y - 9 - 18 * i, STEP_MM / 2 * i), (45, 9, 30 - STEP_MM / 2 * i)) for i in range(5))
    )


def _housing(points: np.ndarray) -> np.ndarray:
    """This is examples/housing.step, a stepped block with a bore and two holes, on its side and turned a little."""
    part = column(1, -1, -1) * (turn(0, 35).T @ (points - column(0, STAND_Y, 0))) + column(40, 0, 13)
    block = union(box(part, (40, 30, 8), (40, 30, 8)), box(part, (25, 30, 13), (25, 30, 13)))
    holes = (
        np.hypot(part[0] - x, part[1] - y) - diameter / 2
        for x, y, diameter in ((25, 30, 30), (66, 15, 14), (66, 45, 14))
    )
    return np.maximum(block, -union(*holes))


def _tray(points: np.ndarray) -> np.ndarray:
    """The tray stands on its side, with two compartments that open towards the camera."""
    local = turn(0, -8).T @ (points - column(0, STAND_Y - 40, 0))
    local[0] = np.abs(local[0])
    return np.maximum(box(local, (0, 0, 0), (60, 40, 12)), -box(local, (29, 0, -8), (26, 35, 16)))


def _corner(points: np.ndarray) -> np.ndarray:
    """An angle iron has one leg flat on the stand, and is tipped towards the camera."""
    local = turn(20).T @ (points - column(0, STAND_Y - 12, 0))
    return union(box(local, (0, -35, 18), (45, 38, 3)), box(local, (0, 0, -2), (45, 3, 23)))


def _figure(points: np.ndarray) -> np.ndarray:
    """The figure is a seated bear with a lumpy coat."""
    half = np.stack([np.abs(points[0]), points[1], points[2]])
    trunk = union(sphere(half, (0, 22, 4), 28), sphere(half, (0, -22, 0), 21), fillet=8)
    limbs = (capsule(half, (22, 6, 0), (38, 18, -16), 7.5), capsule(half, (14, 40, -4), (27, 41, -27), 9))
    face = (sphere(half, (17, -40, 2), 8), sphere(half, (0, -17, -18), 9))
    waves = np.sin(points * column(0.45, 0.38, 0.41) + column(1, 2, 0))
    return 0.7 * (union(trunk, *limbs, *face, fillet=4) + 0.9 * waves.prod(0))


def _printed(points: np.ndarray) -> np.ndarray:
    """The print has dark bands and spots with crisp edges."""
    bands = np.sin(0.3 * points[1] + 1.5 * np.sin(0.12 * points[0])) + 0.6 * np.sin(0.35 * points[0])
    return 0.52 - 0.3 * np.tanh(8 * (bands - 0.5))


def _white_half(points: np.ndarray) -> np.ndarray:
    """The split is diagonal, so that a projector to the right or above puts its highlight on the white."""
    return points[0] - points[1] + STAND_Y - SPHERE_RADIUS_MM > 0


def _beam(path_mm: float) -> Body:
    """A cantilever swings towards the camera and away. Its tip's top speed is the rate of `path_mm`."""
    tip_mm = 20 * float(np.sin(path_mm / 20))

    def distance(points: np.ndarray) -> np.ndarray:
        share = np.clip((points[0] + 62) / 132, 0, 1)
        straightened = points - column(0, 0, tip_mm) * share**2 * (3 - share) / 2
        clamp = union(box(points, (-68, 14, 0), (6, 36, 9), 1), box(points, (-40, 47, 0), (34, 3, 9), 1))
        return union(0.9 * box(straightened, (0, 0, 0), (70, 16, 2.5), 1), clamp)

    return Body(distance, (-75, -23, -24), (71, 51, 24))


def _falling(path_mm: float) -> Body:
    """A tumbling knot of lumps drops steadily to the stand, and starts again from the top."""
    y = -40 + path_mm % 64
    tumble = turn(0.2 * y, 0.3 * y, 0.4 * y).T

    def distance(points: np.ndarray) -> np.ndarray:
        local = tumble @ (points - column(0, y, 0))
        lumps = (sphere(local, (13, 6, -6), 10), sphere(local, (-10, -10, -5), 10))
        return union(box(local, (0, 0, 0), (17, 15, 15), 9), *lumps, fillet=5)

    return Body(distance, (-29, y - 29, -29), (29, y + 29, 29))


_IVORY = Finish(0.78, 0.18, 60, (1, 0.95, 0.84))


def _moving_pawn(time_s: float) -> Body:
    """The pawn slides around a circle on the stand, at 24 mm/s."""
    shift = column(8 * np.sin(3 * time_s), 0, 8 * np.cos(3 * time_s))
    return Body(lambda points: _pawn(points - shift), (-39, -51, -39), (39, 51, 39), _IVORY)


STAND = Body(_stand, (-43, STAND_Y - 1, -43), (43, TABLE_Y + 3, 43), Finish(0.22, 0.03))
_BALL = ((-41, -31, -41), (41, 51, 41))
_BLASTED = Finish(0.03, 1.3, 9, is_metal=True)
_HALF_BLACK = Finish(lambda points: 0.03 + 0.82 * _white_half(points), lambda points: 8.5 * _white_half(points), 400)
MATERIALS = {
    "paint": Finish(),
    "plaster": Finish(0.85, 0),
    "black": Finish(0.08, 0.1),
    "plastic": Finish(free_path_mm=0.5),
    "aluminium": _BLASTED,
    "print": Finish(_printed, 0.1, 40, (1, 0.85, 0.7)),
}

STILL = {
    "pawn": Body(_pawn, (-31, -51, -31), (31, 51, 31), _IVORY),
    "sphere": Body(_sphere, *_BALL),
    "shiny-sphere": Body(_sphere, *_BALL, _HALF_BLACK),
    "plastic-sphere": Body(_sphere, *_BALL, Finish(free_path_mm=0.5)),
    "tray": Body(_tray, (-63, -31, -22), (63, 51, 22), Finish(0.9, 0)),
    "metal-corner": Body(_corner, (-46, -40, -28), (46, 52, 24), _BLASTED),
    "coupon": Body(coupon, *BOUNDS, Finish(0.85, 0)),
    "metal-coupon": Body(coupon, *BOUNDS, _BLASTED),
    "ball-bar": Body(_ball_bar, (-80, -38, -38), (80, 54, 38)),
    "flat": Body(_flat, (-64, -47, -28), (64, 51, 28)),
    "bowl": Body(_bowl, (-51, -50, -30), (51, 52, 33)),
    "steps": Body(_steps, (-46, -41, -31), (46, 51, 31)),
    "housing": Body(_housing, (-42, -11, -35), (42, 51, 35)),
    "figure": Body(_figure, (-49, -51, -39), (49, 54, 35), MATERIALS["print"]),
}

# Each takes the time since it was let go, and the settings' speed.
MOVING: dict[str, Callable[[float, float], Body]] = {
    "beam": lambda time_s, speed_mm_s: _beam(time_s * speed_mm_s),
    "falling": lambda time_s, speed_mm_s: _falling(time_s * speed_mm_s),
    "moving-pawn": lambda time_s, _: _moving_pawn(time_s),
}


def pose_on_table(body: Body, placement: int, angle_deg: float) -> Pose:
    """Return `bench_from_object`. In placement 0 at angle 0 the object stands as its scene describes it."""
    laid, table = _lay(body, placement % len(_TURNED_OVER)), turn(y_deg=angle_deg)
    return Pose(table @ laid.rotation, table @ (laid.origin - _AXIS_MM) + _AXIS_MM)


def move_body(body: Body, pose: Pose) -> Body:
    def carried(field: float | Field) -> float | Field:
        return (lambda points: field(pose.local(points))) if callable(field) else field

    corners = pose.rotation @ np.array(list(product(*zip(body.low, body.high, strict=True)))).T + pose.origin
    finish = replace(body.finish, albedo=carried(body.finish.albedo), gloss=carried(body.finish.gloss))
    low, high = (tuple(ends.tolist()) for ends in (corners.min(1), corners.max(1)))
    triangles = body.triangles and body.triangles.moved(pose)
    return Body(lambda points: body.distance(pose.local(points)), low, high, finish, triangles)


@lru_cache(maxsize=8)
def _lay(body: Body, placement: int) -> Pose:
    """Turn the body over, and rest it on its lowest point near the middle of the stand."""
    rotation = _TURNED_OVER[placement]
    if not placement:
        return Pose(rotation, column(0, 0, 0))
    if body.triangles:
        inside, depth = rotation @ body.triangles.vertices, np.zeros(1)
    else:
        axes = [np.arange(*ends, _SAMPLE_MM, dtype=np.float32) for ends in zip(body.low, body.high, strict=True)]
        points = np.stack(np.meshgrid(*axes)).reshape(3, -1)
        distance = body.distance(points)
        inside, depth = rotation @ points[:, distance < 0], -distance[distance < 0]
    origin = _OFF_CENTRE_MM - (inside.min(1, keepdims=True) + inside.max(1, keepdims=True)) / 2
    origin[1] = STAND_Y - (inside[1] + depth).max()
    return Pose(rotation, origin)
