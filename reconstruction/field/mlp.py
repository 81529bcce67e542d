"""A small perceptron with one hidden layer."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Mlp:
    hidden: np.ndarray  # (inputs + 1, units); the last row is the bias
    output: np.ndarray  # (units, outputs)

    def activations(self, points: np.ndarray) -> np.ndarray:
        return np.tanh(points @ self.hidden[:-1] + self.hidden[-1])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.activations(points) @ self.output
