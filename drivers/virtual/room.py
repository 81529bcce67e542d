"""What surrounds the subject: the wall, the table, the stand, and a card where those give no light."""

from dataclasses import replace
from functools import partial

from nelu3d.drivers.virtual.frames import BENCH
from nelu3d.drivers.virtual.scenes import STAND, Body, Finish
from nelu3d.drivers.virtual.shapes import box
from nelu3d.drivers.virtual.surfaces import TABLE, WALL, Solid, Surface
from nelu3d.profiles.virtual import VirtualSettings

_SHARES = {"pale": (1, 1), "dark": (0.04, 0.04), "wall": (1, 0), "none": (0, 0)}  # of the wall's light, and the rest's
_CARD = Body(
    partial(box, centre=(-128, -10, 100), half_size=(24, 45, 1)), (-153, -56, 98), (-103, 36, 102), Finish(0.7, 0)
)


def room(settings: VirtualSettings, has_card: bool) -> list[Surface]:
    of_wall, of_table = _SHARES[settings.backdrop]
    point = WALL.point + settings.wall_shift_mm * BENCH.rotation[:, 2:]
    wall = replace(WALL, point=point, finish=_darkened(WALL.finish, of_wall))
    return [replace(TABLE, finish=_darkened(TABLE.finish, of_table)), wall, *([Solid(_CARD)] if has_card else [])]


def stand(settings: VirtualSettings) -> Solid:
    return Solid(replace(STAND, finish=_darkened(STAND.finish, _SHARES[settings.backdrop][1])))


def _darkened(finish: Finish, share: float) -> Finish:
    assert not callable(finish.albedo)
    assert not callable(finish.gloss)
    return replace(finish, albedo=share * finish.albedo, gloss=share * finish.gloss)
