"""This is what the scanner needs of every camera."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from nelu3d.core.errors import DeviceError
from nelu3d.core.progress import Progress


@dataclass(frozen=True)
class RawFrame:
    data: bytes
    format_code: int  # in the Pixel Format Naming Convention
    width: int
    height: int
    row_padding: int  # bytes
    frame_id: int | None


class SpoiledFrame(Exception):
    """A frame was lost or damaged on its way. The message completes "The frame ..."."""


@dataclass(frozen=True)
class CameraInfo:
    model: str
    serial: str
    region: tuple[int, int, int, int]  # left, top, width, height
    pixel_format: str
    black_level: int  # counts in the dark
    clip_level: int  # counts at which the sensor saturates
    exposure_limits_us: tuple[float, float]
    linear: bool = True  # False if the camera may put a tone curve or sharpening on its frames
    live: bool = True  # False if every frame is a shutter release, with the exposure that the user set on the camera
    optics: str = ""  # the lens settings that a calibration depends on, where the camera tells them
    exposure_steps_us: tuple[float, ...] = ()  # rising; the only exposures that it has, if it has few


class Camera(Protocol):
    """An open camera gives uint8 or uint16 frames, (height, width) or (height, width, 3) in RGB order.

    Every wait has a deadline, and every failure is a `DeviceError`.
    """

    @property
    def info(self) -> CameraInfo: ...

    def set_exposure(self, exposure_us: float) -> float:
        """Returns the exposure that the camera really took."""

    def set_gain(self, gain_db: float) -> float:
        """Returns the gain that the camera really took."""

    def grab(self, progress: Progress | None = None) -> np.ndarray:
        """Return a whole frame whose exposure began after this call. A long wait is reported, and can be cancelled."""

    def grab_triggered(self, count: int, fire: Callable[[], None]) -> Iterator[np.ndarray]:
        """Arm the trigger line, call `fire`, and yield `count` frames in order. A dropped frame is an error."""

    def close(self) -> None: ...


@runtime_checkable
class RawCamera(Protocol):
    """This camera can leave the decoding of a burst for later, since a fast burst leaves no time for it."""

    def grab_raw(self, count: int, fire: Callable[[], None]) -> Iterator[RawFrame]:
        """This works like `grab_triggered`. The frames are complete, and their data ends with their last pixel."""


@runtime_checkable
class FocusingCamera(Protocol):
    """This camera's lens may have a motor."""

    def focus_positions(self) -> range:
        """The range is empty if the lens has no motor."""

    def set_focus(self, position: int) -> int:
        """Returns the position that the lens really took, once it is there."""


def no_trigger(camera: str) -> DeviceError:
    return DeviceError(f"{camera} has no trigger input, which a strobe needs.", "Use a GenICam camera with it.")


@dataclass(frozen=True)
class FoundCamera:
    """A GenTL producer sees this camera."""

    vendor: str
    model: str
    serial: str
    producer: Path
