"""The analog LED projector's strobe controller."""

from drivers.projector.contract import StrobeProjector
from profiles.strobe import StrobeSettings


def open_strobe(settings: StrobeSettings) -> StrobeProjector:
    raise NotImplementedError
