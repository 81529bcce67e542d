"""Gauss-Newton on the stripes' MLP. Its loss is a quadratic form in its outputs for each cell of the field."""

from dataclasses import dataclass

import numpy as np

from nelu3d.geometry.robust import cauchy
from nelu3d.reconstruction.field.stripes import CONTROLS, Mlp

_UNITS = 36
_FREQUENCIES = np.geomspace(0.7, 4.0, _UNITS)  # of the hidden units, at the start
_HIDDEN_SIGMA = 0.05  # by which a step may change a hidden weight
_SHARING_CELLS = 4.0  # neighbouring cells share their errors


@dataclass(frozen=True, eq=False)
class Cells:
    """Near outputs `at`, changing a cell's outputs by d lowers its error by 2 d' gradient - d' information d."""

    places: np.ndarray  # (n, 2), each -1 to 1
    at: np.ndarray  # (n, CONTROLS)
    information: np.ndarray  # (n, CONTROLS, CONTROLS)
    gradient: np.ndarray  # (n, CONTROLS)

    def gain(self, mlp: Mlp) -> float:
        change = mlp(self.places) - self.at
        return float((change * (2 * self.gradient - (self.information @ change[..., None])[..., 0])).sum())

    def shift(self) -> float:
        """Return how far, in texels, a cell's stripes usually lie from where the warp puts them."""
        return float(np.abs(self.gradient[:, 0]).sum() / (self.information[:, 0, 0].sum() + 1e-9))

    def weights(self) -> np.ndarray:
        """Weight the cells by their real scatter, and give little to a cell that strays far from its neighbours."""
        squares = self.gradient[:, 0] ** 2 / (self.information[:, 0, 0] + 1e-9)
        usual = max(2.2 * float(np.median(squares)), 1.0)
        return cauchy(squares / (25 * usual)) / (usual * _SHARING_CELLS)


def weight_sigmas(sizes: np.ndarray | float, stiffness: float = 3) -> np.ndarray:
    """Make a prior on the output weights, (units, outputs), from the size expected of each output.

    Narrow units may add only little, which keeps the network smooth where it has no data.
    """
    return sizes * (_FREQUENCIES[0] / _FREQUENCIES[:, None]) ** stiffness


def untrained_mlp() -> Mlp:
    """The hidden units have every direction, and run from broad to narrow. The outputs are zero."""
    angles, offsets = 2.4 * np.arange(_UNITS), np.random.default_rng(0).uniform(-1, 1, _UNITS)
    return Mlp(_FREQUENCIES * np.array([np.cos(angles), np.sin(angles), offsets]), np.zeros((_UNITS, CONTROLS)))


def improve_mlp(mlp: Mlp, cells: Cells, sigmas: np.ndarray, train_hidden: bool = False) -> Mlp:
    """Take one Gauss-Newton step. An output whose `weight_sigmas` are zero stays zero."""
    free = np.flatnonzero(sigmas[0])
    weights, activations = cells.weights(), mlp.activations(cells.places)
    output = np.where(sigmas > 0, mlp.output, 0)
    gradient = cells.gradient - (cells.information @ (activations @ output - cells.at)[..., None])[..., 0]
    gradient = gradient[:, free] * weights[:, None]
    information = cells.information[:, free][:, :, free] * weights[:, None, None]
    spread = sigmas[:, free].ravel()
    count, size = len(weights), _UNITS * len(free)
    products = (activations[:, :, None] * activations[:, None]).reshape(count, -1)
    normal = (products.T @ information.reshape(count, -1)).reshape(_UNITS, _UNITS, len(free), -1)
    normal, pull = normal.swapaxes(1, 2).reshape(size, size), (activations.T @ gradient).ravel()
    away = output[:, free].ravel()
    if train_hidden:
        by_unit = (1 - activations**2)[:, None] * np.c_[cells.places, np.ones(count)][..., None]
        by_hidden = (by_unit[:, None] * output[:, free].T[:, None]).reshape(count, len(free), -1)
        weighted = information @ by_hidden
        cross = (activations.T @ weighted.reshape(count, -1)).reshape(size, -1)
        normal = np.block([[normal, cross], [cross.T, np.tensordot(by_hidden, weighted, ((0, 1), (0, 1)))]])
        pull = np.r_[pull, np.tensordot(gradient, by_hidden, 2)]
        spread, away = np.r_[spread, np.full(mlp.hidden.size, _HIDDEN_SIGMA)], np.r_[away, np.zeros(mlp.hidden.size)]
    whitened = normal * np.outer(spread, spread) + np.eye(len(spread))
    step = spread * np.linalg.solve(whitened, spread * pull - away / spread)
    output[:, free] += step[:size].reshape(_UNITS, -1)
    if not train_hidden:
        return Mlp(mlp.hidden, output)
    return improve_mlp(Mlp(mlp.hidden + step[size:].reshape(mlp.hidden.shape), output), cells, sigmas)
