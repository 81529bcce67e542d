"""The board's departure from a plane, as a smooth height map that every stop shares."""

import numpy as np
from numpy.polynomial.legendre import legvander

_DEGREE = 6
_POWERS = np.array([(total - y, y) for total in range(2, _DEGREE + 1) for y in range(total + 1)])
DEGREES = _POWERS.sum(1)


def height_terms(places: np.ndarray) -> np.ndarray:
    """The shapes (..., len(DEGREES)) at places (..., 2) that run from -1 to 1 across the board."""
    x, y = (legvander(places[..., axis].clip(-1.1, 1.1), _DEGREE) for axis in (0, 1))
    return x[..., _POWERS[:, 0]] * y[..., _POWERS[:, 1]]
