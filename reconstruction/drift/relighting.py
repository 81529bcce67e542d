"""The empty scene as it would look under the moved projector."""

from dataclasses import replace

import cv2
import numpy as np
import scipy

from nelu3d.core.capture import Capture

_NODES = 64  # across the image


def relit(empty: Capture, centres_px: np.ndarray, sources_px: np.ndarray) -> Capture:
    """The stripes that now fall on `centres_px` (n, 2) used to fall `sources_px` (n, 2) further on."""
    height, width = empty.white.shape[:2]
    step = width / _NODES
    nodes = np.stack(np.meshgrid(np.arange(_NODES), np.arange(round(height / step))), -1)
    distances = (
        scipy.spatial.distance.cdist((nodes.reshape(-1, 2) + 0.5) * step, centres_px, "sqeuclidean") / (1.5 * step) ** 2
    )
    weights = np.exp(distances.min(1, keepdims=True) - distances)
    flow = (weights @ sources_px / weights.sum(1, keepdims=True)).reshape(nodes.shape).astype(np.float32)
    sources = cv2.resize(flow, (width, height)) + np.float32(np.stack(np.meshgrid(range(width), range(height)), -1))
    return _warped(empty, sources)


def black_of(capture: Capture) -> np.ndarray:
    return np.asarray((capture.info.black_level or 0) if capture.black is None else capture.black, np.float32)


def _warped(capture: Capture, sources: np.ndarray) -> Capture:
    """Only the patterns move. The flash shows the surfaces, which stay."""
    black = black_of(capture)
    span, top = np.maximum(capture.white - black, 1), np.iinfo(capture.white.dtype).max

    def shifted(pattern: np.ndarray) -> np.ndarray:
        colour = cv2.remap((pattern - black) / span, sources, None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
        return np.clip(black + colour * span + 0.5, 0, top).astype(pattern.dtype)

    brackets = tuple(_warped(bracket, sources) for bracket in capture.brackets)
    return replace(capture, patterns=tuple(map(shifted, capture.patterns)), brackets=brackets)
