"""The rays of a narrow band around a starting surface, with everything about them that training leaves fixed."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from nelu3d.reconstruction.observations.contrast import local_mean
from nelu3d.reconstruction.refinement.gauss_newton import Estimate
from nelu3d.reconstruction.sdf.losses import LOOKUP_SHARE, SQUARE_WEIGHT
from torch import Tensor

# In w, from the starting surface: the ends of the sections, and where the colour of each is taken.
SECTION_ENDS = np.array([-2.0, -0.3, 0, 0.3, 2.0], np.float32)
_SECTION_COLOURS = np.array([-0.5, -0.14, 0.14, 0.5], np.float32)
SHARPNESS = 6.0  # per unit of w
_LEAST_SHARE = 0.002
_USUAL_SIGMA, _MOST_FREEDOM, _FREEDOM_PX = 0.04, 1.5, 15  # the first in w
_CORRELATED_PIXELS = 50  # over which the starting surface's error is the same


@dataclass(frozen=True, eq=False)
class Band:
    """Lengths are in pixel widths. The last axis runs over the rays."""

    points: Tensor  # (3, n), on the starting surface
    normals: Tensor  # (3, n)
    steps: Tensor  # (3, n), the move along the ray for one unit of w
    pixels: Tensor  # (2, n), scaled into [0, 1]
    colours: Tensor  # (sections, k, n), from the frozen field
    photograph: Tensor  # (k, n)
    white: Tensor  # (1, n)
    weight: Tensor  # (k, n)
    ambient_logits: Tensor  # (1 + k, n)
    stiffness: Tensor  # (n,), how dearly a move from the starting surface is paid for
    freedom: Tensor  # (n,), which scales the network, so that its jitter cannot roughen a surface that is well known

    @classmethod
    def around(cls, start: Estimate, at: tuple, depth_mm: np.ndarray, normals: np.ndarray, pixel_mm: float) -> "Band":
        """`at` holds the rows and columns of the rays."""
        view, ambient, observations = start.view, start.ambient, start.view.observations
        rays, w, lines, depth_mm = view.rays[at], start.w[at], view.lines[at], depth_mm[at]
        mm_per_w = view.table.light_rays.mm_per_w(rays, w)
        colours = np.stack([view.table.sample(lines, w + offset)[0].T for offset in _SECTION_COLOURS])
        exact, jacobian, _ = view.table.sample(lines, w)

        share = np.clip(ambient.share[at], _LEAST_SHARE, 0.95)[:, None]
        tint = np.clip(ambient.added[at] / share, 0.02, 0.98)
        # Flicker, the band's own blur and whatever else bounded light cannot express are taken out of the photograph.
        outside = 1 / (1 + np.exp(SECTION_ENDS * SHARPNESS))
        rendered = np.tensordot(-np.diff(outside) / outside[0], colours, 1).T
        left = observations.colour[at] / ambient.gains - (1 - ambient.share[at][:, None]) * exact - ambient.added[at]
        seen = (1 - share) * rendered + share * tint + left
        white = observations.signal[at] / np.percentile(observations.signal[at][::5], 90)

        linearisation = start.linearised()
        precision = observations.precision[at] * ~observations.white_clipped()[at][:, None]
        weight = (
            linearisation.robust_weight[at][:, None]
            * (precision > 0)
            / (1 + precision * ambient.model_sigma[at][:, None] ** 2)
        )
        # The curvature of the image loss in w, for noise of this size, scaled by how much surer the start is.
        scale = ((1 - LOOKUP_SHARE) * white + LOOKUP_SHARE)[:, None]
        curvature = (weight * scale * jacobian**2 * (0.4 * np.sqrt(precision) + SQUARE_WEIGHT)).mean(1)
        stiffness = (curvature + 0.1 * curvature.mean()) / (
            linearisation.information[at] * start.variance[at] * _CORRELATED_PIXELS
        )
        variance = np.exp(local_mean(np.log(start.variance), np.isfinite(start.w), _FREEDOM_PX)[at])
        bounded = np.column_stack([share, tint])
        parts = (
            rays.T * (depth_mm / pixel_mm),
            normals[at].T,
            rays.T * (mm_per_w / pixel_mm),
            np.stack(at[::-1]) / max(start.w.shape),
            colours,
            seen.T * white,
            white[None],
            weight.T,
            np.log(bounded / (1 - bounded)).T,
            stiffness,
            np.minimum(np.sqrt(variance) / _USUAL_SIGMA, _MOST_FREEDOM),
        )
        return cls(*(torch.from_numpy(np.ascontiguousarray(part, np.float32)) for part in parts))

    def batches(self, count: int, device: torch.device) -> list["Band"]:
        """Interleaved, so that each covers the whole surface and reads the grids in order."""
        parts = [getattr(self, field.name) for field in fields(self)]
        return [Band(*(part[..., first::count].contiguous().to(device) for part in parts)) for first in range(count)]
