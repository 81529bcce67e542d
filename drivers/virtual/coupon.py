"""The test coupon has a groove between two lands, and small defects of known depth on a land and by the corner."""

from typing import NamedTuple

import numpy as np

from nelu3d.drivers.virtual.shapes import column, turn

_HALF_LENGTH_MM, _HALF_WIDTH_MM, _GROOVE_MM, _BACK_MM = 48.0, 44.0, 20.0, 26.0
BOUNDS = (-56, -42, -26), (56, 52, 32)


class Defect(NamedTuple):
    """A defect is a bell-shaped hollow, or ripples under such a bell. Pairs run along and across the groove."""

    place_mm: tuple[float, float]
    sigmas_mm: tuple[float, float]
    depth_mm: float
    period_mm: float = np.inf

    def reach(self, local: np.ndarray) -> np.ndarray:
        """Return the distance in sigmas from its middle to points in the coupon's frame."""
        return np.hypot(*((local[axis] - self.place_mm[axis]) / self.sigmas_mm[axis] for axis in (0, 1)))

    def sunk_mm(self, local: np.ndarray) -> np.ndarray:
        ripples = np.cos(2 * np.pi * (local[0] - self.place_mm[0]) / self.period_mm)
        return self.depth_mm * np.exp(-(np.minimum(self.reach(local), 8) ** 2) / 2) * ripples


DEFECTS = {
    "Pit": Defect((-28, -32), (0.7, 0.7), 0.2),
    "Pimple": Defect((-8, -32), (1.0, 1.0), -0.1),
    "Scratch": Defect((22, -32), (0.4, 3.0), 0.1),
    "Tool marks": Defect((0, 32), (10, 2.5), 0.02, 2.4),
    "Dent in the groove": Defect((-20, 10), (3.5, 2.5), 0.3),
    "Pit beside the corner": Defect((20, -4.5), (1.0, 0.8), 0.3),
}


def to_coupon(points: np.ndarray) -> np.ndarray:
    return turn(4, -9).T @ (points - column(0, 5, -10))


def coupon(points: np.ndarray, flawed: bool = True) -> np.ndarray:
    local = to_coupon(points)
    sunk_mm = sum(defect.sunk_mm(local) for defect in DEFECTS.values()) if flawed else 0
    along, across, behind = local
    front = (np.maximum(_GROOVE_MM - np.abs(across), 0) + sunk_mm - behind) / np.sqrt(2)
    sides = np.maximum(np.abs(along) - _HALF_LENGTH_MM, np.abs(across) - _HALF_WIDTH_MM)
    return np.maximum(np.maximum(front, sides), behind - _BACK_MM)
