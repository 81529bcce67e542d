"""Mending the field where it misplaces a stripe by a trace, which would leave a faint ridge all along that stripe."""

from dataclasses import replace

import cv2
import numpy as np
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import COLOUR_ERROR, Estimate, weight_of
from nelu3d.reconstruction.refinement.linearisation import Linearisation

_USUAL_ERROR = 0.01  # in w
_MOST_SHIFT = 0.015  # in w; it bounds what a real ridge can lose by running exactly along a stripe
_WIDTH_TEXELS = 1.0


def with_stripes_mended(surface: Estimate) -> View:
    """Its view, with each stripe moved by what all the pixels on it ask of the surface in common."""
    view = surface.view
    opinions = Linearisation.of(view, surface.w, surface.ambient, COLOUR_ERROR)
    at = np.nonzero(np.isfinite(opinions.w))
    start_u, u_per_w, w = view.lines[..., 0][at], view.lines[..., 2][at], surface.w[at]
    u = start_u + u_per_w * w
    stripe, weight = (u - u.min(initial=0)).astype(np.intp), weight_of(opinions, surface.w)[at]
    asked, evidence = (_pooled(stripe, values) for values in (weight * (opinions.w[at] - w), weight))
    shift_w = np.clip(asked / (evidence + _USUAL_ERROR**-2), -_MOST_SHIFT, _MOST_SHIFT)
    lines = view.lines.copy()
    lines[..., 0][at] = start_u + u_per_w * shift_w[stripe]
    return replace(view, lines=lines)


def _pooled(stripe: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum for each stripe, with its neighbours' under a bell of height one."""
    sums = np.bincount(stripe, values, minlength=1).astype(float)[None]
    return cv2.GaussianBlur(sums, (0, 1), _WIDTH_TEXELS)[0] * np.sqrt(2 * np.pi) * _WIDTH_TEXELS
