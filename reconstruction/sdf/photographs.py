"""What a view's photographs show at each measured pixel: all that the SDF is rendered against."""

from dataclasses import dataclass, fields

import numpy as np
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.refinement.gauss_newton import Estimate
from nelu3d.reconstruction.sdf.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False)
class Photographs:
    """One row for each pixel. Colours run from 0 (the black frame) to 1 (the flash)."""

    pixels: np.ndarray  # (n, 2), column and row
    rays: np.ndarray  # (n, 3), with z = 1, through the points that the pixels really describe
    lines: np.ndarray  # (n, 4), of those rays through the colour field
    w: np.ndarray  # (n,), of the view's own surface
    bounce_mm: np.ndarray  # (n,), by which bounced light may have moved that surface
    blur_mm: np.ndarray  # (n,), and the blur of a crease or an edge
    colour: np.ndarray  # (n, k), without the lamp's flicker
    precision: np.ndarray  # (n, k), 0 where a pixel is no evidence
    flash: np.ndarray  # (n,), in counts for each microsecond if the exposure is known
    flash_variance: np.ndarray  # (n,), of its logarithm; 1 or more where it is clipped
    ambient_share: np.ndarray  # (n,), of the flash, as the view's own solve found it
    ambient_colour: np.ndarray  # (n, k), which that light adds

    @classmethod
    def of(
        cls, estimate: Estimate, at: tuple[np.ndarray, np.ndarray], uncertainty: Uncertainty, exposure_us: float | None
    ) -> "Photographs":
        """`at` holds rows and columns of the estimate's window."""
        view, ambient, seen = estimate.view, estimate.ambient, estimate.view.observations
        rays = view.rays[at]
        rays[:, :2] += view.shift_px[at] * np.float32(view.pixel_angle)
        model_variance = estimate.model_sigma**2 + ambient.model_sigma[at][:, None] ** 2
        robust_weight = estimate.linearised().robust_weight[at][:, None]
        parts = (
            np.column_stack([at[1] + view.window[1].start, at[0] + view.window[0].start]),
            rays,
            view.lines[at],
            estimate.w[at],
            uncertainty.bounce_mm,
            uncertainty.blur_mm,
            seen.colour[at] / ambient.gains,
            with_added_variance(seen.precision[at], model_variance) * robust_weight,
            seen.signal[at] / (exposure_us or 1),
            np.maximum(seen.gain_variance[at], np.maximum(seen.signal_to_noise[at], 1) ** -2),
            ambient.share[at],
            ambient.added[at],
        )
        return cls(*(part.astype(np.float32) for part in parts))

    def __len__(self) -> int:
        return len(self.w)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Photographs":
        return Photographs(*(getattr(self, field.name)[chosen] for field in fields(self)))
