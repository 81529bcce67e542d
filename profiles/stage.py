"""These are the settings of each kind of real stage and turntable."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from nelu3d.profiles.table import PortSettings, Table


class MotorStageSettings(PortSettings):
    travel_mm: float = Field(gt=0, le=5000, description="How far the carriage may go from home.")
    speed_mm_s: float = Field(10, ge=0.01, le=500, description="The speed of each move.")
    approach_mm: float = Field(
        0.5, ge=0, le=20, description="The run-up that takes out backlash. It is kept free at the start of the travel."
    )
    settle_s: float = Field(0.5, ge=0, le=60, description="How long the board is left to stop shaking after a move.")
    tolerance_mm: float = Field(0.05, gt=0, le=1, description="A move that ends further off than this has failed.")

    @property
    def usable_mm(self) -> float:
        """This is the open stage's `travel_mm`. Its position 0 lies one run-up past home."""
        return self.travel_mm - self.approach_mm

    @model_validator(mode="after")
    def _check_run_up(self) -> Self:
        if self.usable_mm <= 0:
            raise ValueError("travel_mm must be more than approach_mm")
        return self


class GcodePort(PortSettings):
    baud: int = Field(115200, gt=0, description="The controller's baud rate.")


class ZaberPort(PortSettings):
    baud: int = Field(115200, gt=0, description="The device's baud rate: 115200, or 9600 on the A series.")
    address: int = Field(1, ge=1, le=99, description="The device's number in the chain.")
    axis: int = Field(1, ge=1, le=9, description="The axis of that device.")


class GrblSettings(GcodePort, MotorStageSettings):
    driver: Literal["grbl"] = Field("grbl", description="A GRBL 1.1, grblHAL or FluidNC controller.")
    axis: Literal["X", "Y", "Z"] = Field("X", description="The axis that carries the board.")
    homing: Literal["all", "axis", "none"] = Field(
        "all",
        description='"all" sends $H, "axis" homes this axis alone, and "none" has you put the carriage at the start.',
    )


class ZaberSettings(ZaberPort, MotorStageSettings):
    driver: Literal["zaber"] = Field("zaber", description="A Zaber stage that speaks the ASCII protocol.")
    microstep_um: float = Field(gt=0, le=100, description="The microstep size on the stage's data sheet.")


class ThorlabsSettings(MotorStageSettings):
    driver: Literal["thorlabs"] = Field("thorlabs", description="A Thorlabs LTS150 or LTS300 (APT protocol).")


class LookUp3DSettings(MotorStageSettings):
    driver: Literal["lookup3d"] = Field("lookup3d", description="The stage controller of the LookUp3D scanner.")
    steps_per_mm: float = Field(80, gt=0, description="Motor steps in one millimetre.")


class ManualSettings(Table):
    driver: Literal["manual"] = Field("manual", description="A stage with a scale, moved by hand when asked.")
    travel_mm: float = Field(gt=0, le=5000, description="The length of the scale.")
    resolution_mm: float = Field(0.01, ge=0.001, le=10, description="The finest step that you can set on the scale.")

    @property
    def usable_mm(self) -> float:
        return self.travel_mm


RealStageSettings = Annotated[
    GrblSettings | ZaberSettings | ThorlabsSettings | LookUp3DSettings | ManualSettings, Field(discriminator="driver")
]


class MotorTableSettings(PortSettings):
    speed_deg_s: float = Field(
        10, ge=0.1, le=180, description="The speed of each turn. Keep it low enough that the part does not slide."
    )
    approach_deg: float = Field(1, ge=0, le=20, description="The run-up that takes out backlash.")
    settle_s: float = Field(0.5, ge=0, le=60, description="How long the part is left to stop shaking after a turn.")
    tolerance_deg: float = Field(0.1, gt=0, le=5, description="A turn that ends further off than this has failed.")


class StepperTableSettings(GcodePort, MotorTableSettings):
    steps_per_turn: float = Field(
        ge=100, description="Steps in one turn of the table: the motor's steps x its microsteps x the gear ratio."
    )


class GrblTableSettings(StepperTableSettings):
    driver: Literal["grbl"] = Field("grbl", description="A motor on a GRBL 1.1, grblHAL or FluidNC controller.")
    axis: Literal["X", "Y", "Z", "A", "B", "C"] = Field("X", description="The axis that turns the table.")
    homing: Literal["all", "axis", "none"] = Field(
        "none", description='"none" starts wherever the table stands, "axis" homes this axis alone, and "all" sends $H.'
    )


class MarlinSettings(StepperTableSettings):
    driver: Literal["marlin"] = Field("marlin", description="A motor on a 3D printer's board that runs Marlin.")
    axis: Literal["X", "Y", "Z"] = Field("X", description="The axis that turns the table.")


class HorusSettings(GcodePort, MotorTableSettings):
    driver: Literal["horus"] = Field("horus", description="The turntable of a Ciclop scanner (Horus firmware).")


class ZaberTableSettings(ZaberPort, MotorTableSettings):
    driver: Literal["zaber"] = Field("zaber", description="A Zaber rotary stage that speaks the ASCII protocol.")


class ThorlabsTableSettings(MotorTableSettings):
    driver: Literal["thorlabs"] = Field("thorlabs", description="A Thorlabs rotation stage (APT protocol).")
    model: Literal["PRM1", "PRMTZ8", "K10CR1", "HDR50"] = Field(description="The rotation stage's model.")
    bay: int = Field(1, ge=1, le=3, description="The channel that it is plugged into, on a BSC202 or BSC203.")


class ManualTableSettings(Table):
    driver: Literal["manual"] = Field("manual", description="A table that you turn by hand when asked.")
    resolution_deg: float = Field(0.5, ge=0.01, le=45, description="The finest step that you can set on its scale.")


RealTurntableSettings = Annotated[
    GrblTableSettings
    | ZaberTableSettings
    | ThorlabsTableSettings
    | ManualTableSettings
    | MarlinSettings
    | HorusSettings,
    Field(discriminator="driver"),
]
