"""What the scanner needs of a projector: either it shows images, or it strobes one fixed film."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np


@dataclass(frozen=True)
class ScreenMode:
    monitor: str
    width: int
    height: int
    refresh_hz: float


@runtime_checkable
class ScreenProjector(Protocol):
    """A DLP or LCD. It holds the last image until it is given another. Every failure is a `DeviceError`."""

    @property
    def mode(self) -> ScreenMode: ...

    def show(self, image: np.ndarray) -> None:
        """Returns once the uint8 image, (height, width) or RGB, has been sent. The light follows some frames later."""

    def close(self) -> None: ...


@runtime_checkable
class StrobeProjector(Protocol):
    """A pattern LED behind a film and a white LED, whose controller also triggers the camera."""

    def fire(self, pairs: int, exposure_us: float, period_us: float = 0) -> None:
        """Start `pairs` flashes of pattern then white, and return. A period of 0 is the shortest that is safe."""

    def off(self) -> None:
        """End any burst and turn both LEDs off. Safe from any thread."""

    def close(self) -> None: ...


Projector = ScreenProjector | StrobeProjector
