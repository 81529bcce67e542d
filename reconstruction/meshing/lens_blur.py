"""Undoing the rounding of one view's surface by the lens."""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.reconstruction.refinement.gauss_newton import Estimate

_MOST_BEND, _JUMP = 0.3, 3.0  # in w for each square pixel: past the first it is a crease, and the rule fails
_SPREAD_PX = 1.2  # or else the noise would be sharpened too


def without_lens_blur(estimate: Estimate, blur_variance_px: float) -> Estimate:
    """A blur of variance v adds v / 2 times its Laplacian to w."""
    bends = (cv2.Sobel(estimate.w, -1, *order, ksize=1) for order in ((2, 0), (0, 2)))
    laplacian = np.add(*(np.where(np.abs(bend) < _JUMP, bend, 0) for bend in bends)).clip(-_MOST_BEND, _MOST_BEND)
    return replace(estimate, w=estimate.w - blur_variance_px / 2 * cv2.GaussianBlur(laplacian, (0, 0), _SPREAD_PX))
