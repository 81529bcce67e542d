"""The empty scene is redrawn here as it would look under the moved projector."""

from dataclasses import replace

import cv2
import numpy as np
import scipy

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.measuring import measure
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.stereo.fast_solve import fast_solve

_NODES = 64  # across the image
_RIM = 1.5  # binned pixels that the solver leaves out along an edge


def relight(empty: Capture, centres_px: np.ndarray, sources_px: np.ndarray) -> Capture:
    """Warp the empty scene's stripes. Those now at `centres_px` (n, 2) used to fall `sources_px` further on."""
    height, width = empty.white.shape[:2]
    step = width / _NODES
    nodes = np.stack(np.meshgrid(np.arange(_NODES), np.arange(round(height / step))), -1)
    nodes_px = (nodes.reshape(-1, 2) + 0.5) * step
    distances = scipy.spatial.distance.cdist(nodes_px, centres_px, "sqeuclidean") / (1.5 * step) ** 2
    weights = np.exp(distances.min(1, keepdims=True) - distances)
    flow = (weights @ sources_px / weights.sum(1, keepdims=True)).reshape(nodes.shape).astype(np.float32)
    sources = cv2.resize(flow, (width, height)) + np.float32(np.stack(np.meshgrid(range(width), range(height)), -1))
    return _warp(empty, sources)


def _black_frame(capture: Capture) -> np.ndarray:
    return np.asarray((capture.info.black_level or 0) if capture.black is None else capture.black, np.float32)


def _warp(capture: Capture, sources: np.ndarray) -> Capture:
    """Only the patterns move. The flash shows the surfaces, which stay."""
    black = _black_frame(capture)
    span, top = np.maximum(capture.white - black, 1), np.iinfo(capture.white.dtype).max

    def shifted(pattern: np.ndarray) -> np.ndarray:
        colour = cv2.remap((pattern - black) / span, sources, None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
        return np.clip(black + colour * span + 0.5, 0, top).astype(pattern.dtype)

    brackets = tuple(_warp(bracket, sources) for bracket in capture.brackets)
    return replace(capture, patterns=tuple(map(shifted, capture.patterns)), brackets=brackets)


def relight_fixtures(warped: Capture, empty: Capture, calibration: Calibration, moved: Calibration) -> Capture:
    """Relight the surfaces that `empty` shows in the volume from the field. `warped` is right only for the backdrop."""
    try:
        found = measure(*fast_solve(Scene.of(empty, calibration), Progress()))
    except Refusal:  # there is none
        return warped
    gaps, nearest = scipy.ndimage.distance_transform_edt(np.isnan(found.depth_mm), return_indices=True)
    rows, columns = np.nonzero(gaps <= _RIM * calibration.binning)
    depth_mm = found.depth_mm[tuple(nearest[:, rows, columns])]
    at = rows + found.window[0].start, columns + found.window[1].start
    rays = calibration.camera.rays[at]
    (then, _, known), (now, _, still_known) = (
        each.table.sample(each.light_rays.lines(rays), each.light_rays.w_at(rays, depth_mm).astype(np.float32))
        for each in (calibration, moved)
    )
    change = ((now - then) * (known & still_known)[:, None]).reshape(len(rays), len(empty.patterns), -1)

    def apply(target: Capture, source: Capture) -> Capture:
        span = np.atleast_3d(source.white - _black_frame(source))[at]
        patterns = tuple(pattern.copy() for pattern in target.patterns)
        for index, (pattern, before) in enumerate(zip(patterns, source.patterns, strict=True)):
            counts = np.atleast_3d(before)[at] + span * change[:, index]
            np.atleast_3d(pattern)[at] = np.clip(counts + 0.5, 0, np.iinfo(pattern.dtype).max)
        return replace(target, patterns=patterns, brackets=tuple(map(apply, target.brackets, source.brackets)))

    return apply(warped, calibration.response.linearise(empty))
