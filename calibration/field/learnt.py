"""A trained field that has yet to be checked."""

from dataclasses import dataclass

import numpy as np
from nelu3d.reconstruction.field.calibration import Field
from nelu3d.reconstruction.field.geometry import LightRays


@dataclass(frozen=True, eq=False)
class Learnt:
    field: Field
    known: np.ndarray  # (rows, columns)
    light_rays: LightRays
    unseen: list[int]  # the stops that were kept back for the check
    left_out: dict[str, str]
    lamp_variation: float = 0.0  # of the frames' brightness through the sweep, one sigma
