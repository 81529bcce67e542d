"""Stripes share one profile along their whole length, which an MLP bends and blurs.

At a texel (u, v) the MLP gives a control for each term in w and each of the profile's variations. The first control is
the warp: the profile is read at u plus that. The others add the variations, which follow focus and scattered light.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import float32, uint64

from nelu3d.reconstruction.compute.kernels import inlined, kernel
from nelu3d.threads import parallel_for

TERMS = 3  # along a light ray little but the focus changes, and a parabola in w follows that
VARIATIONS = 4  # slope, a small blur, a large blur, and lost contrast
CONTROLS = TERMS * VARIATIONS
_BLURS = (1.5, 5.0)  # texels
_NODES = 96  # along each side; the MLP is evaluated there and interpolated


@dataclass(frozen=True, eq=False)
class Mlp:
    hidden: np.ndarray  # (inputs + 1, units); the last row is the bias
    output: np.ndarray  # (units, outputs)

    def activations(self, points: np.ndarray) -> np.ndarray:
        return np.tanh(points @ self.hidden[:-1] + self.hidden[-1])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.activations(points) @ self.output


@dataclass(frozen=True, eq=False)
class Stripes:
    profile: np.ndarray  # (length, TERMS, k); it overhangs the field equally at both ends
    mean: np.ndarray  # (k,)
    mlp: Mlp  # from (u, v), each -1 to 1, to the controls

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the profile with its variations (length, TERMS + VARIATIONS, k), and the controls at the nodes."""
        base = np.ascontiguousarray(self.profile[:, 0])
        blurred = [cv2.GaussianBlur(base, (1, 0), sigmaX=0, sigmaY=sigma) - base for sigma in _BLURS]
        variations = np.stack([np.gradient(base, axis=0), *blurred, self.mean - base], 1)
        nodes = np.dstack(np.meshgrid(*[np.linspace(-1, 1, _NODES)] * 2))
        profile = np.ascontiguousarray(np.hstack([self.profile, variations]), np.float32)
        return profile, self.mlp(nodes).astype(np.float32)

    def add_to(self, coefficients: np.ndarray) -> None:
        """Add the stripes to `coefficients`, (rows, columns, TERMS, k)."""
        parallel_for(_add_rows, len(coefficients), *self.tables(), coefficients)

    def places(self, rows: int, columns: int) -> np.ndarray:
        """Return the place at which each texel reads the profile."""
        x, y = np.meshgrid(*(np.linspace(0, _NODES - 1, size, dtype=np.float32) for size in (columns, rows)))
        warp = cv2.remap(np.ascontiguousarray(self.tables()[1][..., 0]), x, y, cv2.INTER_LINEAR)
        return warp + np.arange(columns, dtype=np.float32) + (len(self.profile) - columns) // 2


@inlined
def cubic_weights(t: float) -> tuple:
    """Return the Catmull-Rom weights, which neither blur nor shift a smooth signal."""
    half, one = float32(0.5), float32(1)
    before, after = -half * t * (one - t) * (one - t), -half * t * t * (one - t)
    return before, one - t - before - before + after, t + before - after - after, after


@inlined
def row_controls(nodes: np.ndarray, row: int, rows: int, line: np.ndarray) -> None:
    """Interpolate the nodes' controls to one row of texels."""
    place = float32(row * (len(nodes) - 1.0001) / max(rows - 1, 1))
    top = uint64(place)
    down = place - float32(top)
    for node in range(uint64(nodes.shape[1])):
        for control in range(uint64(CONTROLS)):
            above = nodes[top, node, control]
            line[node, control] = above + down * (nodes[top + uint64(1), node, control] - above)


@inlined
def evaluate(table: np.ndarray, line: np.ndarray, column: int, columns: int, read: np.ndarray) -> float:
    """Fill `read`, flat over (TERMS + VARIATIONS, k), with a texel's coefficients and variations. Returns its place."""
    place = float32(column * (len(line) - 1.0001) / max(columns - 1, 1))
    left, one = uint64(place), uint64(1)
    across = place - float32(left)
    warp = line[left, 0] + across * (line[left + one, 0] - line[left, 0])
    at = min(max(column + (len(table) - columns) // 2 + float(warp), 1.0), len(table) - 2.001)
    first, channels = uint64(at) - one, uint64(len(read) // (TERMS + VARIATIONS))
    a, b, c, d = cubic_weights(float32(at - np.floor(at)))
    for n in range(uint64(len(read))):
        near = a * table[first, n] + b * table[first + one, n]
        read[n] = near + c * table[first + uint64(2), n] + d * table[first + uint64(3), n]
    for control in range(uint64(1), uint64(CONTROLS)):
        amount = line[left, control] + across * (line[left + one, control] - line[left, control])
        term, variation = control // uint64(VARIATIONS), uint64(TERMS) + control % uint64(VARIATIONS)
        for channel in range(channels):
            read[term * channels + channel] += amount * read[variation * channels + channel]
    return at


@kernel
def _add_rows(start: int, stop: int, table: np.ndarray, nodes: np.ndarray, coefficients: np.ndarray) -> None:
    rows, columns, _, channels = coefficients.shape
    flat, target = table.reshape(len(table), -1), coefficients.reshape(rows, columns, -1)
    line, read = np.empty_like(nodes[0]), np.empty_like(flat[0])
    for row in range(start, stop):
        row_controls(nodes, row, rows, line)
        for column in range(columns):
            evaluate(flat, line, column, columns, read)
            for n in range(uint64(TERMS * channels)):
                target[row, column, n] += read[n]
