"""Opening the stage that a profile describes."""

from collections.abc import Callable

from drivers.stage.contract import Stage
from profiles.stage import RealStageSettings


def open_stage(settings: RealStageSettings, prompt: Callable[[str], None]) -> Stage:
    """Connect without moving anything. `prompt` blocks until the user has done what it says."""
    raise NotImplementedError
