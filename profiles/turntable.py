"""The settings of each kind of real turntable."""

from typing import Annotated, Literal

from pydantic import Field

from nelu3d.profiles.serial_port import DeviceSettings, PortSettings
from nelu3d.profiles.stage import GrblPort, ZaberPort


class MotorTableSettings(PortSettings):
    speed_deg_s: float = Field(
        10, ge=0.1, le=180, description="The speed of each turn. Keep it low enough that the part does not slide."
    )
    approach_deg: float = Field(1, ge=0, le=20, description="The run-up that takes out backlash.")
    settle_s: float = Field(0.5, ge=0, le=60, description="How long the part is left to stop shaking after a turn.")
    tolerance_deg: float = Field(0.1, gt=0, le=5, description="A turn that ends further off than this has failed.")


class GrblTableSettings(GrblPort, MotorTableSettings):
    driver: Literal["grbl"] = Field("grbl", description="A motor on a GRBL 1.1, grblHAL or FluidNC controller.")
    axis: Literal["X", "Y", "Z", "A", "B", "C"] = Field("X", description="The axis that turns the table.")
    homing: Literal["all", "axis", "none"] = Field(
        "none", description='"none" starts wherever the table stands, "axis" homes this axis alone, and "all" sends $H.'
    )
    steps_per_turn: float = Field(
        ge=100, description="Steps in one turn of the table: the motor's steps x its microsteps x the gear ratio."
    )


class ZaberTableSettings(ZaberPort, MotorTableSettings):
    driver: Literal["zaber"] = Field("zaber", description="A Zaber rotary stage that speaks the ASCII protocol.")


class ThorlabsTableSettings(MotorTableSettings):
    driver: Literal["thorlabs"] = Field("thorlabs", description="A Thorlabs rotation stage (APT protocol).")
    model: Literal["PRM1", "PRMTZ8", "K10CR1", "HDR50"] = Field(description="The rotation stage's model.")


class ManualTableSettings(DeviceSettings):
    driver: Literal["manual"] = Field("manual", description="A table that you turn by hand when asked.")
    resolution_deg: float = Field(0.5, ge=0.01, le=45, description="The finest step that you can set on its scale.")


RealTurntableSettings = Annotated[
    GrblTableSettings | ZaberTableSettings | ThorlabsTableSettings | ManualTableSettings, Field(discriminator="driver")
]
