"""Where the operator is asked to prop the board, and to lay the part."""

from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import BaseModel

Edge = Literal["right", "bottom", "left", "top"]  # as the camera sees the board
EDGES: tuple[Edge, ...] = get_args(Edge)


class Placement(BaseModel, frozen=True):
    centre_px: tuple[float, float]
    offset_mm: float  # further from the camera than the middle of the volume
    far_edge: Edge
    tilt_deg: float

    @property
    def far_side_deg(self) -> float:
        """The direction in the image of the edge that is turned away: 0 is right, and 90 down."""
        return 90.0 * EDGES.index(self.far_edge)


@dataclass(frozen=True)
class PartPose:
    placement: int  # counted from 1
    angle_deg: float | None = None  # None leaves the angle to the turntable
