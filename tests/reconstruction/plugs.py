"""Parts whose two ends cannot be joined by their sides alone."""

import numpy as np

from benchmarks.plain_parts import ON_ITS_SIDE, UPRIGHT, UPSIDE_DOWN, Part, cylinder
from nelu3d.drivers.virtual import scenes
from nelu3d.drivers.virtual.scenes import STAND_Y, STILL
from nelu3d.drivers.virtual.shapes import Pose, column


def dented(part, *centres_mm, radius_mm=8):
    def distance(points):
        dents = (radius_mm - np.linalg.norm(points - column(*centre), axis=0) for centre in centres_mm)
        return np.maximum.reduce([part.distance(points), *dents])

    return Part(part.name, part.half_mm, distance)


PLUG = dented(cylinder((30, 20, 30), 1), (18, -22, 0), (3, 22, 11))
ALMOST_SYMMETRIC_PLUG = dented(cylinder((26, 20, 26), 1), (12, -23, 0), (3, 23, 13))  # by two pixels, end for end


def stand_plug(monkeypatch, scene):
    """In place of that scene. The virtual operator turns it upside down, and then lays it on its side."""
    standing = Pose(UPRIGHT, column(0, STAND_Y - PLUG.half_mm[1], 0))
    monkeypatch.setitem(STILL, scene, scenes.move_body(PLUG.body, standing))
    monkeypatch.setattr(scenes, "_TURNED_OVER", (UPRIGHT, UPSIDE_DOWN, ON_ITS_SIDE))
