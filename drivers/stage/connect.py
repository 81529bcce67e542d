"""This opens the stage or the turntable that a profile describes."""

from collections.abc import Callable
from typing import Any

from nelu3d.drivers.stage.contract import Stage, Turntable
from nelu3d.drivers.stage.controller import Controller
from nelu3d.drivers.stage.grbl import Grbl
from nelu3d.drivers.stage.horus import Horus
from nelu3d.drivers.stage.lookup3d import LookUp3D
from nelu3d.drivers.stage.manual import ManualStage, ManualTurntable
from nelu3d.drivers.stage.marlin import Marlin
from nelu3d.drivers.stage.motor import MotorStage, MotorTurntable
from nelu3d.drivers.stage.thorlabs import Thorlabs
from nelu3d.drivers.stage.zaber import Zaber
from nelu3d.profiles.stage import ManualSettings, ManualTableSettings, RealStageSettings, RealTurntableSettings

_CONTROLLERS: dict[str, Callable[[Any], Controller[Any]]] = {
    "grbl": Grbl,
    "marlin": Marlin,
    "horus": Horus,
    "zaber": Zaber,
    "thorlabs": Thorlabs,
    "lookup3d": LookUp3D,
}


def open_stage(settings: RealStageSettings, prompt: Callable[[str], None]) -> Stage:
    """Connect without moving anything. `prompt` blocks until the user has done what it says."""
    if isinstance(settings, ManualSettings):
        return ManualStage(settings, prompt)
    return MotorStage(_connect(_CONTROLLERS[settings.driver](settings)), prompt)


def open_turntable(settings: RealTurntableSettings, prompt: Callable[[str], None]) -> Turntable:
    """Connect without moving anything, as `open_stage` does."""
    if isinstance(settings, ManualTableSettings):
        return ManualTurntable(settings, prompt)
    return MotorTurntable(_connect(_CONTROLLERS[settings.driver](settings)), prompt)


def _connect(controller: Controller[Any]) -> Controller[Any]:
    try:
        controller.connect()
    except BaseException:
        controller.link.close()
        raise
    return controller
