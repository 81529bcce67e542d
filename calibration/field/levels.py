"""Training the multiresolution grid, from coarse to fine. Each level takes what the coarser ones have left."""

import numpy as np

from nelu3d.calibration.field.evidence import Evidence
from nelu3d.calibration.field.shrinkage import Precisions
from nelu3d.reconstruction.field.colour_field import Level, add_nodes

STRIDES = ((32, 16), (8, 8), (1, 16), (4, 4), (1, 4), (2, 2), (1, 1))  # texels along u and along v
_PASSES = 2
# A level keeps its strongest features: as many as leave an error in colour of the first figure, within the first
# size in bytes, or else, where no stripes carry the patterns, as many as the second pair asks for.
_NEGLIGIBLE, _TOLERABLE = 1e-4, 4e-3
_SMALL_BYTES, _MAX_BYTES = (2e6, 11e6), (3e6, 32e6)  # for a coarser level, and for the finest


def train_level(
    left: Evidence,
    evidence: Evidence,
    coefficients: np.ndarray,
    stride: tuple[int, int],
    precisions: Precisions,
    striped: bool,
) -> Level:
    """Add the level to `coefficients`. `left` is what they leave of `evidence` at its nodes."""
    nodes, finest = left.solve(precisions), stride == (1, 1)
    # Each node is solved as if it stood alone, which blurs. Further passes put back what that lost.
    for _ in range(0 if finest else _PASSES - 1):
        trial = coefficients.copy()
        add_nodes(trial, nodes, stride)
        again = evidence.left_at_nodes(trial, stride)
        pull = np.minimum([precisions[0], precisions[1], precisions[1]], 1e30).astype(np.float32)[:, None] * nodes
        nodes += Evidence(again.gram, again.moments - pull).solve(precisions)
    level = _compressed(nodes, left.weight, stride, striped)
    level.add_to(coefficients)
    return level


def _compressed(nodes: np.ndarray, weight: np.ndarray, stride: tuple[int, int], striped: bool) -> Level:
    flat, finest = nodes.reshape(weight.size, -1), stride == (1, 1)
    sample = flat[np.flatnonzero(weight)[:: weight.size // 50_000 + 1]].astype(float)
    energies, basis = (part[..., ::-1] for part in np.linalg.eigh(sample.T @ sample / len(sample)))
    lost = np.sqrt(np.cumsum(energies[::-1].clip(0))[::-1] / nodes.shape[-1])
    counts = [
        min(np.count_nonzero(lost > error), int(size[finest] / (2 * weight.size)))
        for error, size in ((_NEGLIGIBLE, _SMALL_BYTES), (np.inf if striped else _TOLERABLE, _MAX_BYTES))
    ]
    decoder = np.ascontiguousarray(basis[:, : max(*counts, 1)].T, np.float32)
    return Level(stride, (flat @ decoder.T).astype(np.float16).reshape(*weight.shape, -1), decoder)
