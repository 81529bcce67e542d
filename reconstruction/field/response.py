"""The camera's response turns its stored values back into amounts of light."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from typing import Any

import cv2
import numpy as np

from nelu3d.core.capture import Capture

GREEN = np.array([0.0, 1.0, 0.0])  # as band weights
_CLIPPED = 65_535
_TOP = 64_000  # the brightest linear value that is not clipped
_NEARLY_FULL = 0.985  # compression and sharpening leave clipped pixels a little short of the top


@dataclass(frozen=True, eq=False)
class LinearCapture(Capture):
    """This capture has been through a response, and must not go through it again."""

    unmerged_white: np.ndarray | None = None  # linear, with all its bands

    @cached_property
    def clip_level(self) -> float:
        return _CLIPPED


@dataclass(frozen=True, eq=False)
class Response:
    curve: np.ndarray = field(default_factory=lambda: np.zeros(0))  # light, 0 to 1, at even steps; empty if linear
    full_scale: float = 0.0  # the stored value at the curve's end
    band_weights: np.ndarray = field(default_factory=lambda: np.zeros(0))  # to merge R, G and B; empty to keep them
    noise_gain: float = 1.0  # the variance of a mean of many pixels, over what their roughness suggests

    @property
    def exponent(self) -> float:
        """Return the gamma that comes nearest to the curve in its mid-tones."""
        if not self.curve.size:
            return 1.0
        dark, bright = np.interp([0.3, 0.8], np.linspace(0, 1, len(self.curve)), self.curve)
        return float(np.log(bright / dark) / np.log(0.8 / 0.3))

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {each.name: np.atleast_1d(getattr(self, each.name)).astype(float) for each in fields(self)}
        return {name: array for name, array in arrays.items() if array.size}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Response":
        parts: dict[str, Any] = {name: array if array.size > 1 else array.item() for name, array in arrays.items()}
        return cls(**parts)

    def linearise(self, capture: Capture) -> Capture:
        if isinstance(capture, LinearCapture) or not (self.curve.size or self.band_weights.size):
            return capture
        table = self._table(capture)
        level = capture.info.black_level
        info = capture.info.model_copy(update={"black_level": level and float(table[int(level)])})

        shares = self._band_shares(capture, table)

        def linear(frame: np.ndarray) -> np.ndarray:
            light = cv2.LUT(frame, table) if frame.dtype == np.uint8 else table.take(frame)
            if frame.ndim == 2 or not self.band_weights.size:
                return light
            merged = cv2.transform(light, self.band_weights[None])
            if shares:
                pixels, weights = shares
                bands = light[pixels]
                clipped = ((bands == _CLIPPED) & (weights > 0)).any(1)
                merged[pixels] = np.where(clipped, _CLIPPED, np.rint((bands * weights).sum(1)))
            return merged

        converted = replace(
            capture,
            white=linear(capture.white),
            patterns=tuple(map(linear, capture.patterns)),
            black=None if capture.black is None else linear(capture.black),
            empty=capture.empty and self.linearise(capture.empty),
            brackets=tuple(map(self.linearise, capture.brackets)),
            info=info,
        )
        parts = {each.name: getattr(converted, each.name) for each in fields(converted)}
        return LinearCapture(**parts, unmerged_white=table.take(capture.white) if self.band_weights.size else None)

    def _band_shares(self, capture: Capture, table: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray] | None:
        """Find the pixels at which some band clips, and weights (n, 3) that leave it out there in every frame."""
        if capture.white.ndim == 2 or not self.band_weights.size:
            return None
        clipped = reduce(np.maximum, capture.patterns, capture.white) >= np.searchsorted(table, _CLIPPED)
        if not clipped.any():
            return None
        near = cv2.dilate(clipped.view(np.uint8), None)
        pixels = np.nonzero(cv2.transform(near, np.ones((1, 3))))
        weights = self.band_weights * (near[pixels] == 0)
        weights[~weights.any(1)] = GREEN  # which clips last
        return pixels, weights / weights.sum(1, keepdims=True)

    def _table(self, capture: Capture) -> np.ndarray:
        """Tabulate the linear value of every stored one."""
        stored, clip_level = np.arange(np.iinfo(capture.white.dtype).max + 1), capture.clip_level
        if not self.curve.size:
            return np.where(stored < clip_level, np.rint(stored * (_TOP / clip_level)), _CLIPPED).astype(np.uint16)
        same_depth = (self.full_scale > 255) == (len(stored) > 256)
        full_scale = self.full_scale if same_depth else clip_level
        light = _TOP * np.interp(stored / full_scale, np.linspace(0, 1, len(self.curve)), self.curve)
        clipped = stored >= min(capture.info.clip_level or np.inf, _NEARLY_FULL * full_scale)
        return np.where(clipped, _CLIPPED, np.rint(light)).astype(np.uint16)


LINEAR = Response()


def flash_in_colour(capture: Capture) -> np.ndarray:
    """Return the linear flash photograph, with its colour bands even if the response has merged them."""
    unmerged = capture.unmerged_white if isinstance(capture, LinearCapture) else None
    return capture.white if unmerged is None else unmerged
