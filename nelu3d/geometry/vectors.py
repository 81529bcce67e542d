"""Arrays of 3D vectors. `axis` is the one that holds x, y and z."""

import numpy as np


def dot(first: np.ndarray, second: np.ndarray, axis: int = -1) -> np.ndarray:
    """Written out, it is several times quicker than a sum along the axis."""
    a, b = np.moveaxis(first, axis, 0), np.moveaxis(second, axis, 0)
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def unit(vectors: np.ndarray, axis: int = -1) -> np.ndarray:
    """A vector of no length stays zero."""
    return vectors / np.expand_dims(np.sqrt(np.maximum(dot(vectors, vectors, axis), 1e-36)), axis)


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dot(vectors, vectors))
