"""An explicit projector, as ZNCC and TurboSL need one: pose, pinhole, distortion, response curve and blur.

It is calibrated as a careful user would, from 44 Gray codes on the board at three depths and 17 grey levels, and is
given the board's true place.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from benchmarks.recordings import Images, Setup, Studio, images_of, kept_arrays
from nelu3d.core.capture import Capture

SUBSTEPS = 4  # in a projector pixel
_POINTS_PER_STOP = 1000
_GREYS = np.linspace(0, 255, 17).round()
_CHUNK = 1024


@dataclass(frozen=True, eq=False)
class ProjectorModel:
    matrix: np.ndarray
    distortion: np.ndarray
    projector_from_camera: np.ndarray  # (3, 4)
    response: np.ndarray  # the light of each of the 256 pixel values, from 0 to 1
    blur_px: np.ndarray  # of a Gaussian kernel
    depths_mm: np.ndarray  # the nearest and furthest of the volume

    @classmethod
    def of(cls, setup: Setup, distorted: bool = True) -> "ProjectorModel":
        seen = kept_arrays("projector", setup.settings, lambda: _observe(gray_codes(setup)))
        size, points_mm, pixels = seen.pop("size").tolist(), seen.pop("points_mm"), seen.pop("pixels")
        flags = cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST
        flags |= 0 if distorted else cv2.CALIB_FIX_K1 | cv2.CALIB_FIX_K2
        sound = np.ones(len(pixels), bool)
        for _ in range(3):
            guess = np.array([[2.0 * size[0], 0, size[0] / 2], [0, 2.0 * size[0], size[1] / 2], [0, 0, 1]])
            _, matrix, distortion, (turn,), (shift,) = cv2.calibrateCamera(
                [points_mm[sound]], [pixels[sound]], size, guess, np.zeros(5), flags=flags
            )
            misses = np.linalg.norm(
                cv2.projectPoints(points_mm, turn, shift, matrix, distortion)[0][:, 0] - pixels, axis=1
            )
            sound = misses < 5 * np.median(misses)
        return cls(matrix, distortion.ravel(), np.column_stack([cv2.Rodrigues(turn)[0], shift]), **seen)

    def distort(self, ideal: np.ndarray) -> np.ndarray:
        """Pixels (..., 2) of directions x / z and y / z in the projector's frame."""
        radius2 = (ideal**2).sum(-1, keepdims=True)
        bend = 1 + radius2 * (self.distortion[0] + radius2 * self.distortion[1])
        return ideal * bend * np.diag(self.matrix)[:2] + self.matrix[:2, 2]

    def columns(self, points_mm: np.ndarray) -> np.ndarray:
        local = points_mm @ self.projector_from_camera[:, :3].T + self.projector_from_camera[:, 3]
        return self.distort(local[:, :2] / local[:, 2:])[:, 0]

    def codes(self, images: Images) -> np.ndarray:
        """The light of upright stripes at each substep, (columns * SUBSTEPS, k)."""
        return _blurred(self.response[np.array([image[0] for image in images])], float(self.blur_px))


def gray_codes(setup: Setup) -> Setup:
    """Every bit and its inverse on both axes: 44 images on the DLP, and 40 on the smaller LCD."""
    return Setup(setup.kind, f"gray-{4 * (setup.settings.projector_width - 1).bit_length()}", setup.width)


def colours(capture: Capture, where: np.ndarray) -> np.ndarray:
    """(pattern - black) / (white - black), (n, k)."""
    white, black, *patterns = (np.float32(frame[where]) for frame in (capture.white, capture.black, *capture.patterns))
    return (np.transpose(patterns) - black[:, None]) / np.maximum(white - black, 1)[:, None]


def best_columns(seen: np.ndarray, codes: np.ndarray, limits: np.ndarray | None = None) -> np.ndarray:
    """The column of highest ZNCC, within each pixel's `limits` (n, 2). White and black count as two more patterns."""

    def normalised(values: np.ndarray) -> np.ndarray:
        values = np.column_stack([values, np.ones(len(values)), np.zeros(len(values))]).astype(np.float32)
        values -= values.mean(1, keepdims=True)
        return values / np.linalg.norm(values, axis=1, keepdims=True)

    seen, codes, found = normalised(seen), normalised(codes), np.empty(len(seen))
    columns = np.float32((np.arange(len(codes)) + 0.5) / SUBSTEPS - 0.5)
    for first in range(0, len(seen), _CHUNK):
        part = slice(first, first + _CHUNK)
        scores = seen[part] @ codes.T
        if limits is not None:
            scores[(columns < limits[part, :1]) | (columns > limits[part, 1:])] = -2
        found[part] = columns[scores.argmax(1)]
    return found


def _blurred(light: np.ndarray, blur_px: float) -> np.ndarray:
    return gaussian_filter1d(np.repeat(light, SUBSTEPS, 1), blur_px * SUBSTEPS).T


def _observe(setup: Setup) -> dict:
    studio, images, settings = Studio(setup.settings), images_of(setup), setup.settings
    chance, points_mm, seen = np.random.default_rng(0), [], []
    for share in (0.02, 0.98, 0.5):
        studio.stand_board(settings.near_mm + share * (settings.far_mm - settings.near_mm))
        truth = studio.truth()
        blank = cv2.erode(truth.measurable.view(np.uint8), None, iterations=2) > 0
        blank &= chance.random(blank.shape) < _POINTS_PER_STOP / blank.sum()
        points_mm.append(studio.camera_model.rays[blank] * truth.depth_mm[blank][:, None])
        seen.append(colours(studio.take(images), blank))
    greys = colours(studio.take(tuple(np.full_like(images[0], grey) for grey in _GREYS)), blank).mean(0)

    points, (upright, level) = np.float32(np.vstack(points_mm)), np.hsplit(np.vstack(seen), 2)
    across = np.array([image[0] for image in images[: len(images) // 2]]) / 255
    down = np.array([image[:, 0] for image in images[len(images) // 2 :]]) / 255
    blur_px = 1.0
    for _ in range(2):
        pixels = np.column_stack(
            [best_columns(upright, _blurred(across, blur_px)), best_columns(level, _blurred(down, blur_px))]
        )
        at = np.rint((pixels[:, 0] + 0.5) * SUBSTEPS - 0.5).astype(int)
        blur_px = min(
            np.arange(0.3, 5, 0.05), key=lambda blur, at=at: np.square(_blurred(across, blur)[at] - upright).sum()
        )
    return {
        "size": images[0].shape[::-1],
        "points_mm": points,
        "pixels": np.float32(pixels),
        # Interpolated as a square root, in which a gamma curve is nearly straight.
        "response": np.interp(np.arange(256), _GREYS, np.sqrt(greys.clip(0))) ** 2,
        "blur_px": blur_px,
        "depths_mm": [points[:, 2].min() - 2, points[:, 2].max() + 2],
    }
