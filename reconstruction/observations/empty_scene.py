"""Recognising the table, the fixtures and the wall from a capture that was taken without the object."""

import cv2
import numpy as np

from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.light.ambient import Ambient
from nelu3d.reconstruction.observations.normalised import Observations
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate
from nelu3d.reconstruction.settings import BackgroundSettings

_LEAST_SIGNAL_TO_NOISE = 5.0
_LEAST_CONTRAST = 0.5
_SAME_SURFACE = 0.8  # in w, for each camera pixel of a binned pixel's width
_MOST_BOUNCED, _BOUNCE_ALLOWANCE = 0.5, 1.5
_CREEP = 3  # binned pixels
_SPECK = np.ones((5, 5), np.uint8)


def looks_unchanged(now: Observations, then: Observations, settings: BackgroundSettings) -> np.ndarray:
    """Where the patterns fall as they did. This spares the search most of the background, wherever it lies."""
    variance = np.float32(settings.model_sigma**2)
    for part in (now, then):
        variance = variance + 1 / (part.precision + 1e-6) + part.gain_variance[..., None] * part.colour**2
    misfit = np.einsum("yxk,yxk->yx", (now.colour - then.colour) ** 2, 1 / variance) / now.colour.shape[2]
    alike = (then.signal_to_noise > _LEAST_SIGNAL_TO_NOISE) & (cv2.blur(np.minimum(misfit, 8), (3, 3)) < 1.5)
    return _broadly(alike & _as_bright(now, then, alike, settings))


def was_there_before(
    surface: Estimate, now: Observations, before: View, known: np.ndarray, settings: BackgroundSettings
) -> np.ndarray:
    """Where the empty scene fits the surface that was found. This catches background that the object throws light on.

    `known` is the background so far, from which it may also creep up to the object's foot.
    """
    view, w, then = surface.view, surface.w, before.observations
    linearisation = Linearisation.of(before, w, Ambient.none(before), 2 * settings.model_sigma)
    agrees = linearisation.misfit < 2 * then.colour.shape[2]
    if before.table.phase_stepped:  # a grey fits such waves at any depth, so they must show as well as they do now
        agrees &= linearisation.contrast > _LEAST_CONTRAST * (1 - surface.ambient.share)
    else:
        agrees &= then.signal_to_noise > _LEAST_SIGNAL_TO_NOISE
    agrees &= (linearisation.w - w) ** 2 < (_SAME_SURFACE * view.binning) ** 2 + 1 / (linearisation.information + 1e-6)
    bounced = cv2.dilate(surface.ambient.bounced, _SPECK).clip(0, _MOST_BOUNCED)
    agrees &= _as_bright(now, then, known, settings, -_BOUNCE_ALLOWANCE * np.log(1 - bounced))
    present = np.isfinite(linearisation.w)
    votes, voters = (cv2.blur(part.astype(np.float32), (7, 7)) for part in (agrees, present))
    background = known | (present & (votes > 0.75 * voters))
    for _ in range(_CREEP):
        background |= agrees & cv2.dilate(background.view(np.uint8), None).view(np.bool_)
    return background


def _as_bright(
    now: Observations,
    then: Observations,
    background: np.ndarray,
    settings: BackgroundSettings,
    reflected: np.ndarray | float = 0,
) -> np.ndarray:
    """Where the flash is as bright as it was, by the background's measure: the exposures may differ.

    `reflected` is the most that the object's reflected light may have added, as a logarithm.
    """
    if np.count_nonzero(background) < _SPECK.size:
        return np.ones_like(background)
    change = np.log((now.signal + 1e-3) / (then.signal + 1e-3))
    noise = 4 / np.maximum(np.minimum(now.signal_to_noise, then.signal_to_noise), 1)
    change -= np.median(change[background][::5])
    darker, brighter = (
        -change * ~now.white_clipped(),
        (change - reflected) * ~then.white_clipped(),
    )  # clipping hides one
    return np.maximum(darker, brighter) < settings.brightness_change + noise


def _broadly(where: np.ndarray) -> np.ndarray:
    """Without the specks and threads in which an object happens to show the background's colour."""
    return cv2.morphologyEx(where.view(np.uint8), cv2.MORPH_OPEN, _SPECK).view(np.bool_)
