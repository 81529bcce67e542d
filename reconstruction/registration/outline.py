"""A view's outline is the rays that just touch the object. It is found to a fraction of a pixel.

No view sees two opposite faces, so faces alone leave the distance between them open. The outline closes it.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from nelu3d.geometry.vectors import dot, unit
from nelu3d.reconstruction.observations.neighbourhoods import erode
from nelu3d.reconstruction.observations.view import View

_STEP_PX = 0.5  # between the samples of a profile across the edge
_SEARCH_PX = -0.5, 3.5  # outwards from the last pixel that was measured
_MIN_REACH_PX, _REACH_SIGMAS = 2.0, 3.0  # of an edge's blur, on each side
_SHOULDER_STEPS = 3  # beyond that, over which each side must be even
_ALONG_PX = (-1, 0, 1)  # the offsets along the edge of the profiles that are averaged
_MIN_CONTRAST = 0.25  # the edge's step, over its brighter side
_MAX_SHOULDER = 0.2  # the change along either side, over the step
_MIN_LIT_COSINE = -0.08  # a rim that turns further from the projector darkens before it ends
_MIN_FACING = 0.15
_QUARTER_TURN = np.array([-1, 1], np.float32)  # of a direction whose parts have been swapped


@dataclass(frozen=True, eq=False)
class Outline:
    points_mm: np.ndarray  # (n, 3), on each ray, about where it touches
    normals: np.ndarray  # (n, 3), of the surface there


def find_outline(view: View, depth_mm: np.ndarray, normals: np.ndarray, projector_mm: np.ndarray) -> Outline:
    """Find the outline in the flash. It includes edges of shadows and prints, which only other views can tell apart."""
    present, flash = np.isfinite(depth_mm), view.observations.signal
    rim = np.nonzero(present & ~erode(present))
    places = np.column_stack(rim[::-1]).astype(np.float32)
    outwards = -_gradient_direction(present.astype(np.float32), places, 2.0)
    offsets_px, clear = _edge_offsets_px(flash, places, outwards, view.blur_variance_px)
    places += offsets_px[:, None] * outwards
    across = _gradient_direction(flash, places, 1.5)
    agreement = (across * outwards).sum(1)
    along = across[:, ::-1] * np.sign(agreement)[:, None] * _QUARTER_TURN

    rays = _sample(view.rays, places)
    rim_normals = unit(np.cross(_sample(view.rays, places + along) - _sample(view.rays, places - along), rays))
    last_mm, facing = view.rays[rim] * depth_mm[rim][:, None], np.maximum(-dot(normals[rim], rays), _MIN_FACING)
    points_mm = rays * (depth_mm[rim] + dot(normals[rim], rays * depth_mm[rim][:, None] - last_mm) / facing)[:, None]
    clear &= (np.abs(agreement) > 0.9) & (dot(rim_normals, unit(projector_mm - points_mm)) > _MIN_LIT_COSINE)
    clear &= ~view.observations.near_clipping()[rim]
    return Outline(points_mm[clear], rim_normals[clear])


def _edge_offsets_px(
    flash: np.ndarray, places: np.ndarray, outwards: np.ndarray, blur_variance_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far out the centroid of the flash's step lies, and whether it is one clean step."""
    reach = math.ceil(max(_MIN_REACH_PX, _REACH_SIGMAS * math.sqrt(blur_variance_px)) / _STEP_PX)
    margin, (first, last) = reach + _SHOULDER_STEPS, (round(end / _STEP_PX) for end in _SEARCH_PX)
    steps_px = np.arange(first - margin, last + margin + 1, dtype=np.float32) * _STEP_PX
    lines = places[:, None] + steps_px[:, None] * outwards[:, None]
    along = outwards[:, None, ::-1] * _QUARTER_TURN
    profiles = np.mean([_sample(flash, lines + step * along) for step in _ALONG_PX], 0)
    peak = margin + np.abs(profiles[:, 2:] - profiles[:, :-2])[:, margin - 1 : 1 - margin].argmax(1)
    around = np.take_along_axis(profiles, peak[:, None] + np.arange(-margin, margin + 1), 1)

    inside, outside = around[:, _SHOULDER_STEPS], around[:, -1 - _SHOULDER_STEPS]
    shoulders = np.column_stack([inside - around[:, 0], around[:, -1] - outside])
    # Each side's own shading is taken out of the step.
    rises = np.diff(around[:, _SHOULDER_STEPS:-_SHOULDER_STEPS]) - shoulders.repeat(reach, 1) / _SHOULDER_STEPS
    step = rises.sum(1)
    min_step = np.maximum(_MIN_CONTRAST * np.maximum(inside, outside), np.abs(shoulders).max(1) / _MAX_SHOULDER)
    clean = np.abs(step) > min_step
    centroid = rises @ (np.arange(-reach, reach, dtype=np.float32) + 0.5) / np.where(clean, step, np.inf)
    return steps_px[peak] + _STEP_PX * centroid, clean & (np.abs(centroid) < reach / 3)


def _gradient_direction(image: np.ndarray, places: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return the unit direction (n, 2) of the image's gradient."""
    soft = cv2.GaussianBlur(image, (0, 0), sigma_px)
    slopes = _sample(cv2.merge([cv2.Scharr(soft, -1, *order) for order in ((1, 0), (0, 1))]), places)
    return slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + np.float32(1e-9))


def _sample(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Sample bilinearly at (column, row) places (..., 2). OpenCV's remap takes only 32,767 rows of them."""
    places = places.clip(0, np.array(image.shape[1::-1], np.float32) - np.float32(1.001))
    (x, y), shares = np.moveaxis(places.astype(np.intp), -1, 0), np.moveaxis(places % 1, -1, 0)
    right, down = shares[..., None] if image.ndim == 3 else shares
    above, below = (image[row, x] + right * (image[row, x + 1] - image[row, x]) for row in (y, y + 1))
    return above + down * (below - above)
