"""These functions average over the pixels around each one, and grow, shrink and sample masks."""

import cv2
import numpy as np


def local_mean(values: np.ndarray, present: np.ndarray, side: int) -> np.ndarray:
    total, count = (cv2.blur(image, (side, side)) for image in (np.where(present, values, 0), np.float32(present)))
    return total / np.maximum(count, 1e-6)


def smooth_mean(values: np.ndarray, weight: np.ndarray, sigma_px: float) -> np.ndarray:
    """Take a weighted Gaussian mean. `values` may have channels, and may be NaN where they have no weight."""
    weight = np.float32(weight).reshape(*weight.shape, *(1,) * (values.ndim - 2))
    total, count = (
        cv2.GaussianBlur(image, (0, 0), sigma_px).reshape(image.shape)
        for image in (np.where(weight > 0, values * weight, np.float32(0)), weight)
    )
    return total / (count + np.float32(1e-9))


def mean_and_variance(values: np.ndarray, precision: np.ndarray, sigma_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gaussian mean weighted by precision, and the variance that independent noise gives it."""
    total = cv2.GaussianBlur(precision, (0, 0), sigma_px).clip(1e-3)
    mean = cv2.GaussianBlur(precision * values, (0, 0), sigma_px) / total
    return mean, np.float32(1 / (4 * np.pi * sigma_px**2)) / total


def dilate(mask: np.ndarray, pixels: int = 1) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), None, iterations=pixels).view(np.bool_)


def erode(mask: np.ndarray, pixels: int = 1) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), None, iterations=pixels).view(np.bool_)


def sample_pixels(mask: np.ndarray, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of at most `max_count` of the mask's pixels, evenly spread."""
    rows, columns = np.nonzero(mask)
    stride = len(rows) // max_count + 1
    return rows[::stride], columns[::stride]
