"""Focusing a webcam's motorised lens once, so that it can be locked at the same place every day."""

import cv2
import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.contract import FocusingCamera
from nelu3d.profiles.camera import UsbSettings
from nelu3d.scanner.acquisition.photographer import Photographer

_FIRST_TRIES = 11
_HALVINGS = 3
_MIN_PEAK = 1.2


def needs_focusing(photographer: Photographer) -> bool:
    """Return whether the lens has a motor, for which the profile gives no position."""
    settings = photographer.profile.camera
    return isinstance(settings, UsbSettings) and settings.focus is None and bool(_positions(photographer))


def find_sharpest_focus(photographer: Photographer, progress: Progress) -> int:
    """Leave the lens where the board is sharpest, and return that position."""
    camera, positions = photographer.devices.camera, _positions(photographer)
    if not (positions and isinstance(camera, FocusingCamera)):
        raise Refusal("This camera's lens has no motor that can be driven.", "Focus it by hand, and lock it.")
    photographer.study_light(progress).require_usable()
    sharpness: dict[int, float] = {}
    tries, step = np.linspace(positions[0], positions[-1], _FIRST_TRIES, retstep=True)
    for _ in progress.track("Focusing", range(1 + _HALVINGS)):
        for position in sorted({round(each) for each in tries.clip(positions[0], positions[-1])} - sharpness.keys()):
            taken = camera.set_focus(position)
            sharpness[taken] = measure_sharpness(photographer.white(progress))
        best, step = max(sharpness, key=lambda position: sharpness[position]), step / 2
        tries = np.array([best - step, best + step])
    if sharpness[best] < _MIN_PEAK * min(sharpness.values()):
        raise Refusal(
            "The picture is no sharper at one focus than at another.",
            "Stand the board in the light, in the middle of the volume, or set camera.focus in the profile.",
        )
    return camera.set_focus(best)


def measure_sharpness(frame: np.ndarray) -> float:
    """Return the RMS slope as a share of the mean level, which compares frames of one scene in any light."""
    grey = cv2.GaussianBlur(np.atleast_3d(frame)[..., frame.ndim - 2].astype(np.float32), (0, 0), 1)
    slope = cv2.magnitude(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1))
    return float(np.sqrt(np.mean(slope**2)) / max(grey.mean(), 1))


def _positions(photographer: Photographer) -> range:
    camera = photographer.devices.camera
    return camera.focus_positions() if isinstance(camera, FocusingCamera) else range(0)
