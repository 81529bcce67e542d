"""The published method samples batches of rays, and renders them as NeuS does. Rays run along the last axis."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from nelu3d.reconstruction.observations.view import View

_EVERYWHERE_SHARE = 0.25  # of the samples, so that a surface can still appear or vanish anywhere along the ray


@dataclass(frozen=True, eq=False)
class RayBatch:
    directions: Tensor  # (3, n), with z = 1
    depth_terms: Tensor  # (4, n): a ray reaches w at z = (a + b w) / (c + d w) millimetres
    lines: Tensor  # (4, n), through the colour field
    pixels: Tensor  # (2, n), scaled into [0, 1]
    photograph: Tensor  # (k, n)
    white: Tensor  # (1, n)
    weight: Tensor  # (k, n), 0 where a pixel is clipped or off the object
    on_object: Tensor  # (n,)

    @classmethod
    def of(cls, view: View, wanted: np.ndarray, on_object: np.ndarray) -> "RayBatch":
        observations, directions = view.observations, view.rays[wanted].T
        up, down = view.table.light_rays.field_from_camera[2:]
        white = observations.signal[wanted] / np.percentile(observations.signal[on_object], 90)
        parts = (
            directions,
            np.broadcast_arrays(up[3], -down[3], -up[:3] @ directions, down[:3] @ directions),
            view.lines[wanted].T,
            np.stack(np.nonzero(wanted)[::-1]) / max(wanted.shape),
            observations.colour[wanted].T * white,
            white[None],
            (observations.precision[wanted] > 0).T & (on_object & ~observations.white_clipped())[wanted],
            on_object[wanted],
        )
        return cls(*(torch.from_numpy(np.ascontiguousarray(part, np.float32)) for part in parts))

    def to(self, device: torch.device) -> "RayBatch":
        return RayBatch(*(getattr(self, field.name).to(device) for field in fields(self)))

    def __len__(self) -> int:
        return len(self.on_object)

    def __getitem__(self, chosen: Tensor | slice) -> "RayBatch":
        return RayBatch(*(getattr(self, field.name)[..., chosen] for field in fields(self)))

    def points_mm(self, w: Tensor) -> Tensor:
        """Return the points (samples, n, 3) at w (samples, n)."""
        a, b, c, d = self.depth_terms
        return ((a + b * w) / (c + d * w))[..., None] * self.directions.T


def stratify(count: int, offsets: Tensor) -> Tensor:
    """Return even steps through [0, 1], (count, n), each ray's shifted by its own share of a step."""
    return (torch.arange(count, device=offsets.device)[:, None] + offsets) / count


def resample(w: Tensor, weights: Tensor, shares: Tensor) -> Tensor:
    """Draw a new sample for each row of `shares`, crowded where the sections between the even `w` show most."""
    density = weights / (weights.sum(0) + 1e-4) * (1 - _EVERYWHERE_SHARE) + _EVERYWHERE_SHARE / len(weights)
    density = density / density.sum(0)
    below = density.cumsum(0)
    section = torch.searchsorted(below.T.contiguous(), shares.T.contiguous()).T.clamp(max=len(weights) - 1)
    return w.gather(0, section + 1) - (below.gather(0, section) - shares) / density.gather(0, section) * (w[1] - w[0])


def section_weights(distances: Tensor, sharpness: Tensor | float) -> Tensor:
    """Return how much each section of a ray shows, (sections, rays), from the SDF at their ends."""
    outside = torch.sigmoid(distances * sharpness) + 1e-6
    passed = (outside[1:] / outside[:-1]).clamp(max=1)
    reaching = torch.log(passed).cumsum(0).exp()
    return reaching / passed - reaching


def composite(weights: Tensor, colours: Tensor) -> Tensor:
    """Render the colour (k, rays) from the field's colour in each section, (sections, k, rays)."""
    return (weights[:, None] * colours).sum(0)


def bounded_ambient(logits: Tensor, white: Tensor) -> tuple[Tensor, Tensor]:
    """Turn logits (1 + k, rays) into ambient light under the flash, (1, rays), and under each pattern, (k, rays).

    Neither can exceed the one above it, so white - ambient stays positive.
    """
    share, colour = torch.sigmoid(logits).split([1, len(logits) - 1])
    return share * white, share * white * colour
