"""How an object lies on the stand, which is the virtual rig's turntable. Poses are in the bench's frame."""

from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from nelu3d.drivers.virtual.frames import Pose, column, turn
from nelu3d.drivers.virtual.scenes import STAND_Y, Body, Field

# Upright, on its side, upside down, on its back, and so on round. A hand never sets it down squarely.
_TURNED_OVER = (turn(), turn(0, 25) @ turn(z_deg=90), turn(0, -40) @ turn(180), turn(0, 70) @ turn(-90))
_OFF_CENTRE_MM = column(3, 0, -2)
_AXIS_MM = column(-1, 0, 1)  # no part stands exactly on it
_SAMPLE_MM = 1.5


def pose_on_table(body: Body, placement: int, angle_deg: float) -> Pose:
    """`bench_from_object`. In placement 0 at angle 0 the object stands as its scene describes it."""
    laid, table = _laid(body, placement % len(_TURNED_OVER)), turn(y_deg=angle_deg)
    return Pose(table @ laid.rotation, table @ (laid.origin - _AXIS_MM) + _AXIS_MM)


def posed(body: Body, pose: Pose) -> Body:
    def carried(field: float | Field) -> float | Field:
        return (lambda points: field(pose.local(points))) if callable(field) else field

    corners = pose.rotation @ np.array(list(product(*zip(body.low, body.high, strict=True)))).T + pose.origin
    finish = replace(body.finish, albedo=carried(body.finish.albedo), gloss=carried(body.finish.gloss))
    low, high = (tuple(ends.tolist()) for ends in (corners.min(1), corners.max(1)))
    return Body(lambda points: body.distance(pose.local(points)), low, high, finish)


@lru_cache(maxsize=8)
def _laid(body: Body, placement: int) -> Pose:
    """Turned over, set down near the middle of the stand, and resting on its lowest point."""
    rotation = _TURNED_OVER[placement]
    if not placement:
        return Pose(rotation, column(0, 0, 0))
    axes = (np.arange(low, high, _SAMPLE_MM, dtype=np.float32) for low, high in zip(body.low, body.high, strict=True))
    points = np.stack(np.meshgrid(*axes)).reshape(3, -1)
    distance = body.distance(points)
    inside, depth = rotation @ points[:, distance < 0], -distance[distance < 0]
    origin = _OFF_CENTRE_MM - (inside.min(1, keepdims=True) + inside.max(1, keepdims=True)) / 2
    origin[1] = STAND_Y - (inside[1] + depth).max()
    return Pose(rotation, origin)
