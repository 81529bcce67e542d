"""A smooth map from places on the board, in squares, to pixels."""

from collections.abc import Callable

import cv2
import numpy as np

from nelu3d.core.camera import CameraModel

ToPixels = Callable[[np.ndarray], np.ndarray]  # (n, 2) to (n, 2)
_POWERS = np.array([(across, down) for across in range(4) for down in range(4 - across)])


def fit_board_to_image(places: np.ndarray, pixels: np.ndarray, camera: CameraModel | None) -> ToPixels | None:
    """Fit perspective, the lens if known, and a cubic for whatever remains. Returns None if the points disagree."""
    places = places.astype(float)
    homography = cv2.findHomography(places, camera.undistort(pixels) if camera else pixels)[0]
    if homography is None:
        return None
    middle, reach = places.mean(0), np.ptp(places, axis=0).max() / 2

    def flat(at: np.ndarray) -> np.ndarray:
        points = np.c_[at, np.ones(len(at))] @ homography.T
        return camera.project(points) if camera else points[:, :2] / points[:, 2:]

    def terms(at: np.ndarray) -> np.ndarray:
        x, y = (np.vander(values, 4, increasing=True) for values in ((at - middle) / reach).T)
        return x[:, _POWERS[:, 0]] * y[:, _POWERS[:, 1]]

    design, remainder = terms(places), pixels - flat(places)
    weights = np.linalg.solve(design.T @ design + 0.01 * np.eye(len(_POWERS)), design.T @ remainder)
    square_px = np.linalg.norm(pixels.std(0)) / np.linalg.norm(places.std(0))
    if not np.median(np.linalg.norm(remainder - design @ weights, axis=1)) < 0.1 * square_px:
        return None
    return lambda at: flat(at) + terms(at) @ weights


def local_maps(to_pixels: ToPixels, places: np.ndarray) -> np.ndarray:
    """Expand the map about each place to second order, as weights of 1, x, y, xx, xy and yy: (n, 6, 2)."""
    stencil = (np.indices((3, 3)).reshape(2, -1).T - 1) / 2
    around = to_pixels((places[:, None] + stencil).reshape(-1, 2)).reshape(len(places), -1, 2)
    return np.linalg.pinv(quadratic_terms(stencil)) @ around


def quadratic_terms(offsets: np.ndarray) -> np.ndarray:
    x, y = offsets[..., 0], offsets[..., 1]
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], -1)


def sample(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Read a float image's values at pixels (n, ..., 2), and NaN outside it."""
    grid = pixels.reshape(len(pixels), -1, 2).astype(np.float32, copy=False)
    return cv2.remap(image, grid, None, cv2.INTER_LINEAR, borderValue=(np.nan,)).reshape(pixels.shape[:-1])
