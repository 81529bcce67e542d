"""The camera rays that meet the starting surface, with everything about them that training leaves fixed."""

from dataclasses import dataclass, fields

import numpy as np

from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.sdf.photographs import Photographs

# In w, from the starting surface: the ends of the sections, and where the colour of each is taken.
SECTION_ENDS = np.array([-2.0, -0.3, 0, 0.3, 2.0], np.float32)
_SECTION_COLOURS = np.array([-0.5, -0.14, 0.14, 0.5], np.float32)
SHARPNESS = 6.0  # per unit of w
USUAL_REFLECTANCE = 0.25  # the factor on hidden light, part of which the views' own solves have taken up
_MOST_SHARE = 0.95
_OUTLIER_SIGMAS = 3.0
_CORRELATION = 2.0  # neighbouring pixels share a view's own errors, so those count for more than noise


@dataclass(frozen=True, eq=False)
class Hits:
    """Where the pixels of one view meet the starting surface."""

    photographs: Photographs
    surfel: np.ndarray  # (n,), the nearest
    w: np.ndarray  # (n,)
    descent_mm: np.ndarray  # (n,), the fall of the SDF for one unit of w
    sigma_mm: np.ndarray  # (n,), of the view's own surface
    hidden_w: np.ndarray  # (n,), by which light from outside the view may have moved each match, up to one factor

    def __getitem__(self, chosen: np.ndarray) -> "Hits":
        return Hits(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def step_w(self) -> np.ndarray:
        """From the starting surface to each pixel's own best match."""
        return self.photographs.w + self.photographs.step_w - self.w

    def variance_w(self) -> np.ndarray:
        """Of that step. It grows for an outlier."""
        variance = 1 / (self.photographs.information + np.float32(1e-6))
        variance += _CORRELATION * (self.sigma_mm / self.descent_mm) ** 2
        return variance * np.maximum(self.step_w**2 / variance / _OUTLIER_SIGMAS**2, 1) ** 2


def ray_arrays(hits: Hits, table: ColourTable) -> tuple[np.ndarray, ...]:
    """The fields of a batch's `Rays`, from the colours on."""
    shown = hits.photographs
    colours = np.stack([table.sample(shown.lines, hits.w + offset)[0].T for offset in _SECTION_COLOURS])
    exact, slope, known = table.sample(shown.lines, hits.w)
    exact, slope, precision, added = (part.T.copy() for part in (exact, slope, shown.precision, shown.ambient_colour))
    level, slope = (1 - shown.ambient_share) * exact + added, (1 - shown.ambient_share) * slope
    left, precision = shown.colour.T - level, precision * known

    # The flash's noise and the pixel's own ambient share pass for depth in part. That part is taken out.
    steepness = (precision * slope**2).sum(0) + np.float32(1e-3)
    left += slope * (hits.step_w - (precision * slope * left).sum(0) / steepness)

    share = np.minimum(shown.ambient_share, _MOST_SHARE)
    # The sections' own blur is put into the photograph.
    outside = 1 / (1 + np.exp(SECTION_ENDS * SHARPNESS))
    photograph = (1 - share) * np.tensordot(-np.diff(outside) / outside[0], colours, 1) + added + left
    return colours, photograph, np.sqrt(precision / (steepness * hits.variance_w())), share, added
