"""Least squares for a change in w and a change in log(albedo), at every pixel at once."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from nelu3d.reconstruction.compute.conjugate_gradients import conjugate_gradients
from nelu3d.reconstruction.compute.threads import kernel

_STEPS = 40


class Terms(NamedTuple):
    """Of hold (w - reach2 Laplacian w)^2 + weight (tilt . grad w + change)^2 + even (grad(albedo + change))^2."""

    hold: np.ndarray  # (height, width), like the next two
    reach2: np.ndarray
    weight: np.ndarray
    tilt: np.ndarray  # (2, height, width), to the right and down, like the next two; for differences over two pixels
    joined: np.ndarray  # 1 where the Laplacian reaches the neighbour
    even: np.ndarray


def steps_of(image: np.ndarray) -> np.ndarray:
    """To the next pixel on the right, and to the next below."""
    return np.stack([np.roll(image, -1, axis) - image for axis in (1, 0)])


def minimise(terms: Terms, albedo: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The two changes, (2, height, width) like `start`. No term may touch the first or the last row."""
    terms = Terms(*(part.astype(np.float32, copy=False) for part in terms))
    pull = terms.even * steps_of(albedo)
    target = np.stack([np.zeros_like(albedo), pull.sum(0) - _gathered(pull)])
    scale = 1 / (_diagonal(terms) + 1e-3)
    out, descent, scratch = np.zeros_like(start), np.empty_like(start), np.zeros((5, albedo.size), np.float32)
    flat = Terms(*(part.reshape(*part.shape[:-2], -1) for part in terms))

    def multiply(x: np.ndarray) -> np.ndarray:
        _multiply(x.reshape(2, -1), flat, uint64(albedo.shape[1]), scratch, out.reshape(2, -1))
        return out

    return conjugate_gradients(multiply, lambda x: np.multiply(x, scale, descent), target, start, _STEPS)


def _diagonal(terms: Terms) -> np.ndarray:
    hold, reach2, weight, tilt, joined, even = terms
    by_w = hold * (1 + reach2 * (joined.sum(0) + _gathered(joined))) ** 2
    for part, axis in zip(weight * tilt**2 + hold * reach2**2, (1, 0), strict=True):
        by_w += np.roll(part, 1, axis) + np.roll(part, -1, axis)
    return np.stack([by_w, weight + even.sum(0) + _gathered(even)])


def _gathered(values: np.ndarray) -> np.ndarray:
    """For each pixel, the sum of a value on the link to its left and one on the link above."""
    return np.roll(values[0], 1, 1) + np.roll(values[1], 1, 0)


@kernel
def _laplacian(x: np.ndarray, ties: np.ndarray, row: int, out: np.ndarray) -> None:
    """Its negative, on an image laid out flat. The first and last rows are left alone."""
    one, right, below = uint64(1), ties[0], ties[1]
    for n in range(row, uint64(len(x)) - row):
        out[n] = right[n] * (x[n] - x[n + one]) + right[n - one] * (x[n] - x[n - one])
        out[n] += below[n] * (x[n] - x[n + row]) + below[n - row] * (x[n] - x[n - row])


@kernel
def _multiply(x: np.ndarray, terms: Terms, row: int, scratch: np.ndarray, out: np.ndarray) -> None:
    hold, reach2, weight, tilt, joined, even = terms
    one, last = uint64(1), uint64(len(hold)) - row
    w, change, by_w, by_change, tilt_x, tilt_y = x[0], x[1], out[0], out[1], tilt[0], tilt[1]
    held, bent, misfit, across, down = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    _laplacian(w, joined, row, bent)
    for n in range(row, last):
        held[n] = hold[n] * (w[n] + reach2[n] * bent[n])
        bent[n] = reach2[n] * held[n]
    for n in range(row, last):
        misfit[n] = weight[n] * (
            change[n] + tilt_x[n] * (w[n + one] - w[n - one]) + tilt_y[n] * (w[n + row] - w[n - row])
        )
    for n in range(row, last):
        across[n], down[n] = tilt_x[n] * misfit[n], tilt_y[n] * misfit[n]
    _laplacian(bent, joined, row, by_w)
    _laplacian(change, even, row, by_change)
    for n in range(row, last):
        by_w[n] += held[n] + across[n - one] - across[n + one] + down[n - row] - down[n + row]
    for n in range(row, last):
        by_change[n] += misfit[n]
