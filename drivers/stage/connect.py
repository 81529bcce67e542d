"""Opening the stage that a profile describes."""

from collections.abc import Callable
from typing import Any

from nelu3d.drivers.stage.contract import Stage
from nelu3d.drivers.stage.controller import Controller
from nelu3d.drivers.stage.grbl import Grbl
from nelu3d.drivers.stage.lookup3d import LookUp3D
from nelu3d.drivers.stage.manual import ManualStage
from nelu3d.drivers.stage.motor import MotorStage
from nelu3d.drivers.stage.thorlabs import Thorlabs
from nelu3d.drivers.stage.zaber import Zaber
from nelu3d.profiles.stage import (
    GrblSettings,
    LookUp3DSettings,
    ManualSettings,
    RealStageSettings,
    ThorlabsSettings,
    ZaberSettings,
)


def open_stage(settings: RealStageSettings, prompt: Callable[[str], None]) -> Stage:
    """Connect without moving anything. `prompt` blocks until the user has done what it says."""
    controller: Controller[Any]
    match settings:
        case ManualSettings():
            return ManualStage(settings, prompt)
        case GrblSettings():
            controller = Grbl(settings, prompt)
        case ZaberSettings():
            controller = Zaber(settings)
        case ThorlabsSettings():
            controller = Thorlabs(settings)
        case LookUp3DSettings():
            controller = LookUp3D(settings)
    try:
        controller.connect()
    except BaseException:
        controller.link.close()
        raise
    return MotorStage(controller, settings)
