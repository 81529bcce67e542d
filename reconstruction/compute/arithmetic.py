"""A calculation that breaks down must end in a refusal: neither in a traceback, nor in a mesh."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nelu3d.core.errors import Refusal


@contextmanager
def refusing_breakdown(stage: str) -> Iterator[None]:
    """Also a decorator. `stage` starts a sentence, as in "Finding the surface"."""
    try:
        yield
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise Refusal(
            f"{stage} broke down numerically ({error}), so there is no result.",
            "Check the photographs and scan again. If they look sound, keep them and report this as a fault.",
        ) from error


def require_finite(what: str, *arrays: np.ndarray) -> None:
    """For values in which NaN does not stand for missing data."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise FloatingPointError(f"{what} is not finite")
