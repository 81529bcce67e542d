"""The normal equations of each light ray's colour, summed stop by stop so that no sweep is too long for memory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import float32, uint64

from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.field.stripes import TERMS
from nelu3d.threads import parallel_for, parallel_map

Precisions = tuple[float, float]  # of the prior on the first term, and on the terms in w
_SHARES = (0.003, 0.03, 0.15, 0.5, 2.0, 8.0, np.inf)  # of a typical node's own weight
_NODES_TRIED = 15_000
_MIN_SIGMAS = 3.0


@dataclass(frozen=True, eq=False)
class Slice:
    """A slice is one stop, resampled to the field's texels."""

    colour: np.ndarray  # (rows, columns, k)
    weight: np.ndarray  # (rows, columns)
    along: np.ndarray  # (rows, columns), -1 to 1 through the sweep


@dataclass(frozen=True, eq=False)
class RayEquations:
    """Each node's colour is a polynomial in w. Solving these normal equations is least squares on the pixels."""

    gram: np.ndarray  # (..., TERMS, TERMS)
    moments: np.ndarray  # (..., TERMS, k)

    @classmethod
    def empty(cls, size: tuple[int, ...], channels: int) -> "RayEquations":
        return cls(np.zeros((*size, TERMS, TERMS), np.float32), np.zeros((*size, TERMS, channels), np.float32))

    @property
    def weight(self) -> np.ndarray:
        return self.gram[..., 0, 0]

    def __getitem__(self, index: object) -> "RayEquations":
        return RayEquations(self.gram[index], self.moments[index])  # type: ignore[call-overload]

    def mean_colour(self) -> np.ndarray:
        return (self.moments[:, :, 0].sum((0, 1), float) / self.weight.sum(dtype=float)).astype(np.float32)

    def add(self, part: Slice, gains: np.ndarray) -> None:
        scales = np.float32(1 / gains)
        parallel_for(_add, len(self.gram), part.colour, part.weight, part.along, scales, self.gram, self.moments)

    def absorb(self, other: "RayEquations") -> None:
        np.add(self.gram, other.gram, out=self.gram)
        np.add(self.moments, other.moments, out=self.moments)

    def solve(self, precisions: tuple[float, float]) -> np.ndarray:
        """Find each node's best coefficients, given a prior precision for the first term and one for the terms in w."""
        gram, moments = (np.ascontiguousarray(a).reshape(-1, *a.shape[-2:]) for a in (self.gram, self.moments))
        coefficients = np.empty_like(moments)
        parallel_for(_solve, len(gram), gram, moments, np.minimum(precisions, 1e30), coefficients)
        return coefficients.reshape(self.moments.shape)

    def gains(self, coefficients: np.ndarray) -> np.ndarray:
        """Return by how much those coefficients lower each node's weighted squared error."""
        return np.einsum("...tk,...tk->...", coefficients, 2 * self.moments - self.gram @ coefficients)

    def residuals_at_nodes(self, coefficients: np.ndarray, stride: tuple[int, int]) -> "RayEquations":
        """Share out what the texels' `coefficients` leave unexplained, bilinearly among a coarser grid's nodes."""
        rows, columns = (-(-(size - 1) // step) + 1 for size, step in zip(self.gram.shape, stride[::-1], strict=False))
        nodes = RayEquations.empty((rows, columns), self.moments.shape[-1])
        parallel_for(_restrict, rows, self.gram, self.moments, coefficients, *stride, nodes.gram, nodes.moments)
        return nodes


@kernel
def _add(
    start: int,
    stop: int,
    colour: np.ndarray,
    weight: np.ndarray,
    along: np.ndarray,
    scales: np.ndarray,
    gram: np.ndarray,
    moments: np.ndarray,
) -> None:
    for y in range(start, stop):
        for x in range(uint64(weight.shape[1])):
            if weight[y, x] > 0:
                terms = float32(1), along[y, x], float32(1.5) * along[y, x] * along[y, x] - float32(0.5)
                for i in range(TERMS):
                    for j in range(TERMS):
                        gram[y, x, i, j] += weight[y, x] * terms[i] * terms[j]
                    for channel in range(uint64(len(scales))):
                        moments[y, x, i, channel] += weight[y, x] * terms[i] * colour[y, x, channel] * scales[channel]


@kernel
def _solve(
    start: int, stop: int, gram: np.ndarray, moments: np.ndarray, precisions: np.ndarray, coefficients: np.ndarray
) -> None:
    """Run Gauss-Jordan on each node, which is far quicker than a library call for a million tiny systems."""
    system = np.empty((TERMS, TERMS + moments.shape[2]))
    for node in range(start, stop):
        for i in range(TERMS):
            for j in range(system.shape[1]):
                system[i, j] = gram[node, i, j] if j < TERMS else moments[node, i, j - TERMS]
            system[i, i] += precisions[min(i, 1)]
        for pivot in range(TERMS):
            for i in range(TERMS):
                factor = system[i, pivot] / system[pivot, pivot] if i != pivot else 0.0
                for j in range(system.shape[1]):
                    system[i, j] -= factor * system[pivot, j]
        for i in range(TERMS):
            for channel in range(moments.shape[2]):
                coefficients[node, i, channel] = system[i, TERMS + channel] / system[i, i]


@kernel
def _restrict(
    start: int,
    stop: int,
    gram: np.ndarray,
    moments: np.ndarray,
    coefficients: np.ndarray,
    across: int,
    down: int,
    node_gram: np.ndarray,
    node_moments: np.ndarray,
) -> None:
    rows, columns, _, channels = moments.shape
    for y in range(max((start - 1) * down + 1, 0), min(stop * down, rows)):
        for x in range(columns):
            if gram[y, x, 0, 0] == 0:
                continue
            for row in range(max(y // down, start), min(-(-y // down) + 1, stop)):
                for column in range(x // across, -(-x // across) + 1):
                    share = float32((1 - abs(y / down - row)) * (1 - abs(x / across - column)))
                    for i in range(TERMS):
                        a, b, c = share * gram[y, x, i, 0], share * gram[y, x, i, 1], share * gram[y, x, i, 2]
                        node_gram[row, column, i, 0] += a
                        node_gram[row, column, i, 1] += b
                        node_gram[row, column, i, 2] += c
                        for k in range(uint64(channels)):
                            fitted = a * coefficients[y, x, 0, k] + b * coefficients[y, x, 1, k]
                            fitted += c * coefficients[y, x, 2, k]
                            node_moments[row, column, i, k] += share * moments[y, x, i, k] - fitted


def choose_precisions(training: RayEquations, validation: RayEquations) -> Precisions | None:
    """Choose how firmly to hold a part of the field at zero, by what that part gains on stops that it has not seen.

    Both hold what is still unexplained at the same nodes. Returns None if no choice gains more than chance would.
    """
    shared = np.argwhere((training.weight > 0) & (validation.weight > 0))
    if len(shared) < 30:
        return None
    tried = tuple(shared[:: len(shared) // _NODES_TRIED + 1].T)
    training, validation = training[tried], validation[tried]
    choices = [share * float(np.percentile(training.weight, 70)) for share in _SHARES]

    def gain(precisions: Precisions) -> float:
        return float(validation.gains(training.solve(precisions)).sum(dtype=float))

    def best(paired: Callable[[float], Precisions]) -> float:
        return choices[int(np.argmax(parallel_map(gain, map(paired, choices))))]

    first = best(lambda choice: (choice, np.inf))
    in_w = best(lambda choice: (first, choice))
    if np.isfinite(in_w):
        first = best(lambda choice: (choice, in_w))
    gains = validation.gains(training.solve((first, in_w))).astype(float)
    return (first, in_w) if gains.mean() > _MIN_SIGMAS * gains.std() / len(gains) ** 0.5 + 1e-12 else None
