"""How firmly to hold a part of the field at zero, chosen by what that part gains on stops that it has not seen."""

import numpy as np

from nelu3d.calibration.field.evidence import Evidence

Precisions = tuple[float, float]  # of the prior on the first term, and on the terms in w

_SHARES = (0.003, 0.03, 0.15, 0.5, 2.0, 8.0, np.inf)  # of a typical node's own weight
_NODES_TRIED = 15_000
_MIN_SIGMAS = 3.0


def choose_precisions(training: Evidence, validation: Evidence) -> Precisions | None:
    """Both hold what is still unexplained at the same nodes. None if no choice gains more than chance would."""
    shared = np.argwhere((training.weight > 0) & (validation.weight > 0))
    if len(shared) < 30:
        return None
    tried = tuple(shared[:: len(shared) // _NODES_TRIED + 1].T)
    training, validation = training[tried], validation[tried]
    choices = [share * float(np.percentile(training.weight, 70)) for share in _SHARES]

    def gain(precisions: Precisions) -> float:
        return float(validation.gains(training.solve(precisions)).sum(dtype=float))

    first = max(choices, key=lambda choice: gain((choice, np.inf)))
    in_w = max(choices, key=lambda choice: gain((first, choice)))
    if np.isfinite(in_w):
        first = max(choices, key=lambda choice: gain((choice, in_w)))
    gains = validation.gains(training.solve((first, in_w))).astype(float)
    return (first, in_w) if gains.mean() > _MIN_SIGMAS * gains.std() / len(gains) ** 0.5 + 1e-12 else None
