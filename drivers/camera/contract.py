"""What the scanner needs of a camera."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from nelu3d.core.errors import DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.raw import RawFrame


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
    """An open camera. Frames are uint8 or uint16, (height, width) or (height, width, 3) in RGB order.

    Every wait has a deadline, and every failure is a `DeviceError`.
    """

    @property
    def info(self) -> CameraInfo: ...

    def set_exposure(self, exposure_us: float) -> float:
        """Returns the exposure that the camera really took."""

    def set_gain(self, gain_db: float) -> float:
        """Returns the gain that the camera really took."""

    def grab(self, progress: Progress | None = None) -> np.ndarray:
        """A whole frame whose exposure began after this call did. A long wait is reported, and can be cancelled."""

    def grab_triggered(self, count: int, fire: Callable[[], None]) -> Iterator[np.ndarray]:
        """Arm the trigger line, call `fire`, and yield `count` frames in order. A dropped frame is an error."""

    def close(self) -> None: ...


@runtime_checkable
class RawCamera(Protocol):
    """A camera that can leave the decoding of a burst for later, since that takes longer than a fast burst allows."""

    def grab_raw(self, count: int, fire: Callable[[], None]) -> Iterator[RawFrame]:
        """As `grab_triggered`. The frames are whole, and their data ends with their last pixel."""


@runtime_checkable
class FocusingCamera(Protocol):
    """A camera whose lens may have a motor."""

    def focus_positions(self) -> range:
        """Empty if it has none."""

    def set_focus(self, position: int) -> int:
        """Returns the position that the lens really took, once it is there."""


def no_trigger(camera: str) -> DeviceError:
    return DeviceError(f"{camera} has no trigger input, which a strobe needs.", "Use a GenICam camera with it.")
