"""The table, the fixtures and the wall are recognised from a capture that was taken without the object."""

import cv2
import numpy as np

from nelu3d.reconstruction.field.response import Response
from nelu3d.reconstruction.observations.normalised import Observations
from nelu3d.reconstruction.settings import BackgroundSettings

MIN_SIGNAL_TO_NOISE = 5.0
_SPECK = np.ones((5, 5), np.uint8)


def looks_unchanged(
    now: Observations, then: Observations, settings: BackgroundSettings, response: Response
) -> np.ndarray:
    """Find where the patterns fall as they did. This spares the search most of the background."""
    variance = np.float32(settings.model_sigma**2)
    for part in (now, then):
        variance = variance + 1 / (part.precision + 1e-6) + part.gain_variance[..., None] * part.colour**2
    change = now.colour - then.colour
    if response.curve.size:
        change -= _measure_tone_bend(change, then, settings)[..., None] * then.colour * (1 - then.colour)
    misfit = np.einsum("yxk,yxk->yx", change**2, 1 / variance) / now.colour.shape[2]
    alike = (then.signal_to_noise > MIN_SIGNAL_TO_NOISE) & (cv2.blur(np.minimum(misfit, 8), (3, 3)) < 1.5)
    return _remove_specks(alike & is_as_bright(now, then, alike, settings))


def is_as_bright(
    now: Observations,
    then: Observations,
    background: np.ndarray,
    settings: BackgroundSettings,
    reflected: np.ndarray | float = 0,
) -> np.ndarray:
    """Find where the flash is as bright as it was, relative to the background, since the exposures may differ.

    `reflected` is the most that the object's reflected light may have added, as a logarithm.
    """
    if np.count_nonzero(background) < _SPECK.size:
        return np.ones_like(background)
    change = np.log((now.signal + 1e-3) / (then.signal + 1e-3))
    noise = 4 / np.maximum(np.minimum(now.signal_to_noise, then.signal_to_noise), 1)
    change -= np.median(change[background][::5])
    # A clipped flash may be brighter than it seems, so it cannot be the darker of the two.
    darker, brighter = -change * ~now.white_clipped(), (change - reflected) * ~then.white_clipped()
    return np.maximum(darker, brighter) < settings.brightness_change + noise


def _measure_tone_bend(change: np.ndarray, then: Observations, settings: BackgroundSettings) -> np.ndarray:
    """Map how the mid-tones have bent, for each third of a stop of the background's brightness.

    No webcam's tone curve is undone exactly, which shows between two exposures.
    """
    levels = (3 * np.log2(1 + then.signal)).astype(np.uint8)
    change, colour = change[::4, ::4], then.colour[::4, ::4]
    room = colour * (1 - colour)
    near = (room > 0.2) & (np.abs(change) < 5 * settings.model_sigma)  # an object's colours scatter to both sides
    found, at = change[near] / room[near], np.broadcast_to(levels[::4, ::4, None], near.shape)[near]
    bends = np.zeros(256, np.float32)
    for level in np.flatnonzero(np.bincount(at) > _SPECK.size):
        bends[level] = np.median(found[at == level])
    return bends[levels]


def _remove_specks(where: np.ndarray) -> np.ndarray:
    """Remove the specks and threads in which an object happens to show the background's colour."""
    return cv2.morphologyEx(where.view(np.uint8), cv2.MORPH_OPEN, _SPECK).view(np.bool_)
