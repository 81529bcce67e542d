"""A DLP or LCD projector that the computer sees as a monitor."""

from dataclasses import dataclass

from drivers.projector.contract import ScreenProjector
from profiles.screen import ScreenSettings


@dataclass(frozen=True)
class Monitor:
    name: str  # what `ScreenSettings.monitor` remembers
    width: int
    height: int
    refresh_hz: float
    primary: bool


def list_monitors() -> list[Monitor]:
    raise NotImplementedError


def open_screen(settings: ScreenSettings) -> ScreenProjector:
    raise NotImplementedError
