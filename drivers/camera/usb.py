"""This drives USB Video Class cameras, such as webcams, through OpenCV."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from nelu3d.core.errors import DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.contract import CameraInfo, no_trigger
from nelu3d.drivers.camera.usb_controls import BACKENDS, Backend, Controls
from nelu3d.drivers.camera.usb_stream import Stream
from nelu3d.drivers.clock import Clock
from nelu3d.profiles.camera import UsbSettings

FIRST_EXPOSURE_US = 10_000
LENS_TRAVEL_S = 0.5


@dataclass(frozen=True)
class FoundWebcam:
    name: str
    path: str
    index: int  # OpenCV's, which changes as cameras come and go
    usb_id: str  # the maker's and the product's


def list_cameras() -> list[FoundWebcam]:
    api = _backend().api
    from cv2_enumerate_cameras import enumerate_cameras

    try:
        cameras = sorted(enumerate_cameras(api), key=lambda camera: camera.index)
    except (OSError, ValueError, RuntimeError) as error:
        raise DeviceError(f"The USB cameras cannot be listed ({error}).", "Plug the camera in again.") from error
    return [
        FoundWebcam(each.name or each.path, each.path, each.index, f"{each.vid or 0:04x}:{each.pid or 0:04x}")
        for each in cameras
    ]


def open_camera(settings: UsbSettings, clock: Clock) -> "UsbCamera":
    found, backend = _choose(list_cameras(), settings.name), _backend()
    with ExitStack() as resources, _opencv_errors():
        capture = cv2.VideoCapture(found.index, backend.api)
        resources.callback(capture.release)
        if not capture.isOpened():
            raise _open_error(found)
        camera = UsbCamera(capture, backend, settings, found, clock)
        resources.pop_all()
        return camera


class UsbCamera:
    """Its gain stays at the lowest, since a webcam's gain has no unit."""

    def __init__(
        self, capture: cv2.VideoCapture, backend: Backend, settings: UsbSettings, found: FoundWebcam, clock: Clock
    ) -> None:
        self._capture, self._clock, self._closed = capture, clock, False
        self._controls = controls = Controls(capture, backend, settings, found.name, clock)
        self._stream = Stream(capture, backend.grab_waits, controls.frame_period_s, clock)
        self._exposure_us = 0.0
        self.info = CameraInfo(
            model=found.name,
            serial=found.usb_id,
            region=(0, 0, *controls.size),
            pixel_format=controls.pixel_format,
            black_level=0,
            clip_level=255,
            exposure_limits_us=controls.exposure_limits_us,
            exposure_steps_us=controls.exposure_steps_us,
            linear=False,
            optics=controls.describe_optics(),
        )
        self.set_exposure(FIRST_EXPOSURE_US)
        self.grab()

    def set_exposure(self, exposure_us: float) -> float:
        with self._talking():
            self._stream.require_alive()
            taken_us = self._controls.set_exposure(exposure_us)
        self._stream.setting_changed |= taken_us != self._exposure_us
        self._exposure_us = taken_us
        return taken_us

    def set_gain(self, gain_db: float) -> float:
        with self._talking():
            self._stream.require_alive()
        return 0.0

    def focus_positions(self) -> range:
        with self._talking():
            positions = self._controls.focus_positions()
        if positions:
            self._clock.sleep(LENS_TRAVEL_S)
        return positions

    def set_focus(self, position: int) -> int:
        with self._talking():
            taken = self._controls.set_focus(position)
            self.info = replace(self.info, optics=self._controls.describe_optics())
        self._clock.sleep(LENS_TRAVEL_S)
        return taken

    def grab(self, progress: Progress | None = None) -> np.ndarray:
        with self._talking():
            frame = self._stream.grab_fresh(progress or Progress())
        if frame.shape[1::-1] != self.info.region[2:]:
            raise DeviceError(
                f"The camera sends {frame.shape[1]} x {frame.shape[0]} pixels, and was set to another size.",
                "Close any other program that uses it, or set camera.resolution to that size.",
            )
        return frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def grab_triggered(self, count: int, fire: Callable[[], None]) -> Iterator[np.ndarray]:
        raise no_trigger("A USB camera")

    def close(self) -> None:
        self._closed = True
        self._capture.release()

    @contextmanager
    def _talking(self) -> Iterator[None]:
        if self._closed:
            raise DeviceError("The camera has been closed.", "Open the rig again.")
        with _opencv_errors():
            yield


@contextmanager
def _opencv_errors() -> Iterator[None]:
    try:
        yield
    except cv2.error as error:
        cause = " ".join(str(error).split())
        raise DeviceError(
            f"The camera failed: {cause}", "Plug it in again, or try camera.compressed = false."
        ) from error


def _backend() -> Backend:
    if sys.platform not in BACKENDS:
        raise DeviceError(
            "On this system OpenCV cannot lock a USB camera's exposure.", "Use Linux or Windows for this camera."
        )
    return BACKENDS[sys.platform]


def _choose(cameras: list[FoundWebcam], name: str | None) -> FoundWebcam:
    wanted = (name or "").casefold()
    exact = [each for each in cameras if name and os.path.realpath(name) == os.path.realpath(each.path)]
    exact = exact or [each for each in cameras if each.name.casefold() == wanted]
    matches = exact or [each for each in cameras if wanted in each.name.casefold()]
    if len(matches) == 1:
        return matches[0]
    if not cameras:
        raise DeviceError(
            "No USB camera was found.", "Check its cable, and that the system's privacy settings let programs use it."
        )
    seen = "; ".join(f"{each.name} at {each.path}" for each in matches or cameras)
    if matches:
        raise DeviceError(
            f"Several cameras could be meant: {seen}.", "Set camera.name to the name or path of the scanner's camera."
        )
    raise DeviceError(f"No camera is named {name}. Connected: {seen}.", "Check its cable, or correct camera.name.")


def _open_error(found: FoundWebcam) -> DeviceError:
    if Path(found.path).exists() and not os.access(found.path, os.R_OK | os.W_OK):
        return DeviceError(
            f"You may not use {found.path}.",
            "Run `sudo usermod -aG video $USER` to join the group video, then log out and in again.",
        )
    return DeviceError(
        f"The camera {found.name} cannot be opened.",
        "Close any other program that uses it, such as a browser or a video call, and check the system's privacy "
        "settings.",
    )
