"""The scanner needs a projector either to show images, or to strobe one fixed film."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from nelu3d.core.errors import DeviceError


@dataclass(frozen=True)
class ScreenMode:
    monitor: str
    width: int
    height: int
    refresh_hz: float


@runtime_checkable
class ScreenProjector(Protocol):
    """A DLP or LCD holds the last image until it is given another. Every failure is a `DeviceError`."""

    @property
    def mode(self) -> ScreenMode: ...

    def show(self, image: np.ndarray) -> None:
        """Returns once the uint8 image, (height, width) or RGB, has been sent. The light follows some frames later."""

    def close(self) -> None: ...


@runtime_checkable
class StrobeProjector(Protocol):
    """A strobe has a pattern LED behind a film and a white LED. Its controller also triggers the camera."""

    def fire(self, pairs: int, exposure_us: float, period_us: float = 0) -> None:
        """Start `pairs` flashes of pattern then white, and return. A period of 0 is the shortest that is safe."""

    def off(self) -> None:
        """End any burst and turn both LEDs off. This is safe from any thread."""

    def close(self) -> None: ...


Projector = ScreenProjector | StrobeProjector


def require_image_fits(image: np.ndarray, width: int, height: int) -> None:
    if image.dtype != np.uint8 or image.shape not in ((height, width), (height, width, 3)):
        raise DeviceError(
            f"The projector shows 8-bit grey or RGB pictures of {width} x {height}, and was given {image.dtype} of "
            f"shape {image.shape}.",
            "Make the patterns at its resolution.",
        )
