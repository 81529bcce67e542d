"""Ambient light reaches a pixel by other ways than straight from the projector. These classes hold it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nelu3d.reconstruction.observations.normalised import Window
from nelu3d.reconstruction.observations.view import View, enlarge

MAX_SHARE = 0.99  # of a pixel's light that may be ambient
CELL = 3  # the side of a cell of the smooth remainder, in binned pixels


class Source(NamedTuple):
    """A source is ambient light of a known pattern and an unknown amount."""

    share: np.ndarray  # (height, width), for an amount of 1
    colour: np.ndarray  # (height, width, k)
    # The prior on the amount is far tighter than is plausible, since the pixels' errors are far from independent.
    prior_sigma: float = 0.005


class Bounce(NamedTuple):
    """This light was traced from one part of a surface to another."""

    sources: tuple[Source, ...]  # whose amounts are about 1
    unseen: np.ndarray  # (height, width), the share of each point's surroundings that is close by and out of sight
    mirrored: np.ndarray | None = None  # (height, width, k), the stripes that a metal adds to its grey light
    roughness: float | None = None  # of that metal


@dataclass(frozen=True, eq=False)
class Ambient:
    share: np.ndarray  # (height, width), of the flash
    tint: np.ndarray  # (height, width, k), by which that light differs from an even grey
    gains: np.ndarray  # (k,), as the lamp flickers from frame to frame
    bounced: np.ndarray  # (height, width), the part of share that is not a glow from close by
    model_sigma: np.ndarray  # (height, width), the colour error that may remain
    share_sigma: np.ndarray  # (height, width), by which a single pixel's share may stray
    stripes: np.ndarray  # (height, width), the root mean square of the stripes in the traced light
    offsets: np.ndarray  # (height, width), that of the remainder's offsets
    cells: np.ndarray  # (rows, columns, 1 + k), the remainder's share and offsets
    gamma_change: float = 0.0  # the share by which the exponent of the light's response has grown since the sweep
    pedestal: float = 0.0  # the counts that a missing black frame would have shown
    roughness: float | None = None  # of the surface, if it was found to be a metal
    stray_terms: dict[str, np.ndarray] = field(default_factory=dict)  # of the error that all this may leave

    @classmethod
    def none(cls, view: View) -> "Ambient":
        height, width, channels = view.observations.colour.shape
        cells = np.zeros((-(-height // CELL), -(-width // CELL), 1 + channels), np.float32)
        zero = np.zeros((height, width), np.float32)
        tint, gains = np.zeros((height, width, channels), np.float32), np.ones(channels, np.float32)
        return cls(zero, tint, gains, zero, zero, zero, zero, zero, cells)

    def mix(self, direct: np.ndarray, grey: np.ndarray, at: tuple = (...,)) -> np.ndarray:
        """Add the ambient light to the direct colour at those pixels. The lamp's flicker is left out."""
        return direct + self.share[at][..., None] * (grey - direct) + self.tint[at]

    def without_offsets(self) -> "Ambient":
        """Remove the cells' offsets, which could explain almost any colour."""
        height, width = self.share.shape
        offsets = enlarge(self.cells[..., 1:].copy(), CELL)[:height, :width]
        return replace(self, tint=self.tint - offsets, model_sigma=np.zeros_like(self.share))

    def enlarged(self, part: Window, factor: int) -> "Ambient":
        return self.resampled(lambda image: enlarge(image[part], factor))

    def resampled(self, resample: Callable[[np.ndarray], np.ndarray]) -> "Ambient":
        """Resample the maps that a surface at another resolution needs."""
        names = "share", "tint", "bounced", "model_sigma", "share_sigma"
        maps: dict[str, Any] = {name: resample(getattr(self, name)) for name in names}
        return replace(self, stray_terms={name: resample(term) for name, term in self.stray_terms.items()}, **maps)
