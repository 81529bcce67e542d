"""Test after test sets up the same few small benches, so each arrangement is traced only once."""

from collections import OrderedDict

from nelu3d.drivers.virtual.scenes import MOVING, STILL
from nelu3d.drivers.virtual.world import World

MAX_KEPT, MAX_PIXELS = 40, 400 * 300  # about 15 MB each


def remember(monkeypatch):
    kept, trace = OrderedDict(), World._trace

    def remembered(world, elapsed_s):
        if world._subject in MOVING or world.settings.width * world.settings.height > MAX_PIXELS:
            return trace(world, elapsed_s)
        key = world.settings, world.board, world._has_card, _arrangement(world)
        kept[key] = transport = kept.pop(key, None) or trace(world, elapsed_s)
        if len(kept) > MAX_KEPT:
            kept.popitem(last=False)
        return transport

    monkeypatch.setattr(World, "_trace", remembered)


def _arrangement(world):
    if world._subject in ("mounted", "held"):
        pose = world._board_pose()
        return pose.rotation.tobytes(), pose.origin.tobytes()
    return STILL.get(world._subject) or world._subject, world.placement, world.table_deg
