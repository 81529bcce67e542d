"""Telling the camera's loss of focus from the projector's. Both fade the stripes, but only the first softens edges."""

import cv2
import numpy as np

_NARROW_PX, _WIDE_PX = 1.0, 2.5  # sigmas of two further blurs
_OF_THE_SOBEL = 1 / 3  # square pixels, by which the derivative itself blurs
_MIN_STEP = 0.3  # of the brightness nearby
_SHARPEST_PERCENTILE, _MIN_EDGE_PIXELS = 25, 30


def edge_variance_px(flash: np.ndarray) -> float:
    """The blur of the sharpest strong edges, from how much less steep a further blur makes them. Infinite with none."""
    narrow, wide = (
        cv2.magnitude(*(cv2.Sobel(blurred, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))))
        for blurred in (cv2.GaussianBlur(flash, (0, 0), sigma) for sigma in (_NARROW_PX, _WIDE_PX))
    )
    bright = np.maximum(cv2.dilate(flash, None, iterations=5), np.percentile(flash, 75))
    crest = (narrow > 0.98 * cv2.dilate(narrow, None)) & (wide * _WIDE_PX * np.sqrt(2 * np.pi) > _MIN_STEP * bright / 2)
    if np.count_nonzero(crest) < _MIN_EDGE_PIXELS:
        return np.inf
    squared = np.maximum(narrow[crest] / wide[crest], 1.01) ** 2
    variances = (_WIDE_PX**2 - squared * _NARROW_PX**2) / (squared - 1) - _OF_THE_SOBEL
    return float(np.percentile(variances, _SHARPEST_PERCENTILE))
