"""What a view's photographs show at each measured pixel: all that the SDF is rendered against."""

from dataclasses import dataclass, fields

import cv2
import numpy as np

from nelu3d.reconstruction.observations.contrast import local_mean
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, weight_of


@dataclass(frozen=True, eq=False)
class Photographs:
    """One row for each pixel. Colours run from 0 (the black frame) to 1 (the flash)."""

    pixels: np.ndarray  # (n, 2), column and row, counted in strides
    lines: np.ndarray  # (n, 4), through the colour field
    w: np.ndarray  # (n,), at which the view's own solve matched the colours
    step_w: np.ndarray  # (n,), from there to the pixel's own best match, with its gain and ambient share free
    information: np.ndarray  # (n,), 1 / variance of that
    colour: np.ndarray  # (n, k), without the lamp's flicker
    precision: np.ndarray  # (n, k), 0 where a channel is no evidence
    flash: np.ndarray  # (n,), in counts for each microsecond if the exposure is known
    flash_variance: np.ndarray  # (n,), of its logarithm; 1 or more where it is clipped
    ambient_share: np.ndarray  # (n,), of the flash, as the view's own solve found it
    ambient_colour: np.ndarray  # (n, k), which that light adds
    bounced: np.ndarray  # (n,), the part of that share that is not a glow from close by

    @classmethod
    def of(
        cls, estimate: Estimate, at: tuple[np.ndarray, ...], exposure_us: float | None = None, stride: int = 1
    ) -> "Photographs":
        """`at` holds rows and columns of the estimate's window. Each stands for a square of `stride` pixels a side."""
        view, ambient, seen = estimate.view, estimate.ambient, estimate.view.observations
        linearisation = estimate.linearised()
        step_w, information = np.nan_to_num(linearisation.w - estimate.w), weight_of(linearisation, estimate.w)
        colour, flash = seen.colour[at] / ambient.gains, seen.signal[at]
        if stride > 1:  # the colours themselves cannot be averaged, since the field's are not
            present = linearisation.information > 0
            direct = view.table.sample(view.lines[present], estimate.w[present])[0]
            misfit = np.zeros_like(seen.colour)
            misfit[present] = (seen.colour / ambient.gains - ambient.added)[present]
            misfit[present] -= (1 - ambient.share[present][:, None]) * direct
            colour += np.column_stack(
                [(local_mean(one, present, stride) - one)[at] for one in misfit.transpose(2, 0, 1)]
            )
            flash = local_mean(seen.signal, present, stride)[at]
            pull, information = (cv2.blur(part, (stride, stride)) for part in (step_w * information, information))
            step_w = pull / (information + 1e-9)
        flash_variance = np.maximum(seen.gain_variance[at], np.maximum(seen.signal_to_noise[at], 1) ** -2)
        parts = (
            np.column_stack([at[1] + view.window[1].start, at[0] + view.window[0].start]) // stride,
            view.lines[at],
            estimate.w[at],
            step_w[at],
            information[at] * stride**2,
            colour,
            with_added_variance(seen.precision[at], estimate.model_sigma**2),
            flash / (exposure_us or 1),
            np.where(flash_variance < 1, flash_variance / stride**2, 1),
            ambient.share[at],
            ambient.added[at],
            ambient.bounced[at],
        )
        return cls(*(part.astype(np.float32) for part in parts))

    def __len__(self) -> int:
        return len(self.w)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Photographs":
        return Photographs(*(getattr(self, field.name)[chosen] for field in fields(self)))
