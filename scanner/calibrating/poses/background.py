"""Whether the patterns still fall on the background where they did, while the board has been moved in front of it."""

import cv2
import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.drivers.camera.contract import CameraInfo
from nelu3d.scanner.acquisition.steadiness import bin_to_grid

_BACKING = 1.25  # times the print's size: the margin, the backing and the prop move with it
_TILE_PX = 16
_MIN_LIGHT, _MIN_CONTRAST = 0.03, 0.08
_MIN_TILES = 12
_MAX_SHIFT_PX = 0.4  # on the grid


def background_has_moved(before: Capture, after: Capture, outlines_px: np.ndarray, camera: CameraInfo) -> bool:
    """Return False also if too little lit background shows. `outlines_px` (n, 4, 2) outline the board in both."""
    usual = before.without_finer(), after.without_finer()  # fine waves repeat too soon to measure a shift
    (light, patterns), (light_after, patterns_after) = (_normalise(each, camera) for each in usual)
    usable = (np.minimum(light, light_after) > _MIN_LIGHT).astype(np.uint8)
    for outline in outlines_px * light.shape[1] / before.white.shape[1]:
        middle = outline.mean(0)
        cv2.fillConvexPoly(usable, np.rint(middle + _BACKING * (outline - middle)).astype(np.int32), 0)
    whole = _split_into_tiles(usable[None]).all(1)
    slopes = np.hypot(*np.gradient((patterns + patterns_after) / 2, axis=(1, 2)))
    first, second, slope = (_split_into_tiles(each)[whole] for each in (patterns, patterns_after, slopes))
    striped = np.minimum(first.std(1), second.std(1)) > _MIN_CONTRAST
    if np.count_nonzero(striped) < _MIN_TILES:
        return False

    def standardised(tiles: np.ndarray) -> np.ndarray:
        """Another exposure and the light that the board throws around change a tile's gain and offset."""
        return (tiles[striped] - tiles[striped].mean(1, keepdims=True)) / tiles[striped].std(1, keepdims=True)

    difference = (standardised(first) - standardised(second)).std(1) * first[striped].std(1)
    shift_px = difference / np.sqrt(np.mean(slope[striped] ** 2, 1))
    # Things in the background may have been moved. A knock to the rig leaves no part of it as it was.
    return bool(np.percentile(shift_px, 10) > _MAX_SHIFT_PX)


def _normalise(capture: Capture, camera: CameraInfo) -> tuple[np.ndarray, np.ndarray]:
    """Return the projector's white light, and each pattern as a share of it."""

    def smooth(frame: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(bin_to_grid(frame, camera), (5, 5), 1)

    black = np.float32(0) if capture.black is None else smooth(capture.black)
    light = smooth(capture.white) - black
    return light, np.stack([(smooth(each) - black) / np.maximum(light, _MIN_LIGHT) for each in capture.patterns])


def _split_into_tiles(images: np.ndarray) -> np.ndarray:
    """Reshape (images, height, width) to (tiles, the tile's values in every image)."""
    count, rows, columns = len(images), images.shape[1] // _TILE_PX, images.shape[2] // _TILE_PX
    blocks = images[:, : rows * _TILE_PX, : columns * _TILE_PX].reshape(count, rows, _TILE_PX, columns, _TILE_PX)
    return blocks.transpose(1, 3, 0, 2, 4).reshape(rows * columns, -1)
