"""One axis of motion, in its own unit: a stage's millimetres or a turntable's degrees."""

from dataclasses import dataclass

from nelu3d.core.errors import DeviceError
from nelu3d.profiles.stage import MotorStageSettings
from nelu3d.profiles.turntable import MotorTableSettings

TURN_DEG = 360.0


@dataclass(frozen=True)
class Axis:
    device: str  # what messages call it
    unit: str
    speed_key: str  # in the profile
    travel: float  # from home, with the run-up
    speed: float  # a second
    approach: float
    tolerance: float
    settle_s: float

    @classmethod
    def of(cls, settings: MotorStageSettings | MotorTableSettings) -> "Axis":
        if isinstance(settings, MotorStageSettings):
            motion = settings.travel_mm, settings.speed_mm_s, settings.approach_mm, settings.tolerance_mm
            return cls("stage", "mm", "speed_mm_s", *motion, settings.settle_s)
        motion = TURN_DEG + settings.approach_deg, settings.speed_deg_s, settings.approach_deg, settings.tolerance_deg
        return cls("turntable", "degrees", "speed_deg_s", *motion, settings.settle_s)

    @property
    def is_rotary(self) -> bool:
        return self.unit == "degrees"


def require_homed(homed: bool, device: str = "stage") -> None:
    if not homed:
        raise DeviceError(f"The {device} does not know where it is.", "Home it first.")


def require_within(position_mm: float, travel_mm: float) -> None:
    if not -1e-6 <= position_mm <= travel_mm + 1e-6:
        raise DeviceError(
            f"{position_mm:g} mm is outside the stage's travel of 0 to {travel_mm:g} mm.",
            "Shorten the sweep, or correct travel_mm in the profile.",
        )


def require_one_turn(angle_deg: float) -> None:
    if not -1e-6 <= angle_deg <= TURN_DEG + 1e-6:
        raise DeviceError(f"The turntable cannot go to {angle_deg:g} degrees.", "Choose an angle from 0 to 360.")
