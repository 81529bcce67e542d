"""Correcting the field where it misplaces a stripe slightly, which would leave a faint ridge all along it."""

from dataclasses import replace

import cv2
import numpy as np
from nelu3d.reconstruction.field.lines import texel_at
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, weight_of

_USUAL_SIGMA = 0.01  # in w
_WIDTH_TEXELS = 1.0


def with_stripes_aligned(surface: Estimate, most_shift: float) -> View:
    """Its view, with each stripe moved by the step in w that all its pixels share."""
    view = surface.view
    linearisation = surface.linearised()
    at = np.nonzero(np.isfinite(linearisation.w))
    w = surface.w[at]
    u = view.texels(surface.w)[0][at]
    stripe, weight = (u - u.min(initial=0)).astype(np.intp), weight_of(linearisation, surface.w)[at]
    steps, information = (_pooled(stripe, values) for values in (weight * (linearisation.w[at] - w), weight))
    shift_w = np.clip(steps / (information + _USUAL_SIGMA**-2), -most_shift, most_shift)
    lines = view.lines.copy()
    lines[..., 0][at] = texel_at(view.lines[at].T, shift_w[stripe])[0]
    return replace(view, lines=lines)


def _pooled(stripe: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum for each stripe, with its neighbours' under a bell of height one."""
    sums = np.bincount(stripe, values, minlength=1).astype(float)[None]
    return cv2.GaussianBlur(sums, (0, 1), _WIDTH_TEXELS)[0] * np.sqrt(2 * np.pi) * _WIDTH_TEXELS
