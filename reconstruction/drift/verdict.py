"""A `Drift` is the outcome of checking one capture against its reference. This module is light to import."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import TYPE_CHECKING

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.origin import UNCHECKED

if TYPE_CHECKING:
    from nelu3d.core.capture import Capture
    from nelu3d.reconstruction.drift.motion import ProjectorMotion
    from nelu3d.reconstruction.field.calibration import Calibration

_LIMIT_PX = 0.1  # pixel widths
_LIMIT_REPEATABILITIES = 1.5  # multiples of the calibration's repeatability


def default_limit_mm(summary: CalibrationSummary) -> float:
    """Return the drift that may go uncorrected, which is about the error of an undisturbed scan."""
    return max(_LIMIT_PX * summary.pixel_mm, _LIMIT_REPEATABILITIES * summary.repeatability_mm)


class Verdict(StrEnum):
    steady = auto()
    corrected = auto()
    moved = auto()  # by more than the limit, in a way that the reference cannot determine
    changed = auto()  # the patterns on the backdrop are no longer the same ones
    unseen = auto()  # there is no reference, or too little of it is lit and in view


@dataclass(frozen=True, eq=False)
class Drift:
    verdict: Verdict
    limit_mm: float
    shift_mm: float | None = None  # the error of depth that the patterns' movement would cause in the volume
    tied: bool = False  # the reference is known to show the projector as it was calibrated
    of_another_calibration: bool = False  # or as another calibration had it
    motion: "ProjectorMotion | None" = None  # if corrected
    empty: "Capture | None" = None  # if corrected: the empty scene under the moved projector

    @property
    def failed(self) -> bool:
        return self.verdict in (Verdict.moved, Verdict.changed)

    @property
    def checked(self) -> bool:
        return self.tied and self.verdict in (Verdict.steady, Verdict.corrected)

    @property
    def text(self) -> str:
        if self.verdict is Verdict.unseen:
            return f"{UNCHECKED}: too little of a stored empty scene is lit and in view."
        if self.verdict is Verdict.changed:
            return (
                "The patterns on the background are no longer the same: the projector, the camera or the background "
                "has moved, or the projector's focus, gamma or picture has changed."
            )
        amount = f"by the equivalent of {self.shift_mm:.2f} mm in depth"
        if self.verdict is Verdict.moved:
            return (
                f"The patterns on the background have moved {amount}, and the limit is {self.limit_mm:.2f} mm. The "
                "background does not show exactly how the projector, the camera or the background itself has moved."
            )
        if not self.tied:
            return f"{UNCHECKED}: the empty scene is not tied to this calibration."
        if self.motion:
            within_mm = 2 * self.motion.sigma_mm
            return f"The projector has drifted {amount}. That is corrected, to within about {within_mm:.2f} mm."
        return (
            f"The calibration holds: the patterns are within {self.shift_mm:.3f} mm of where they were. "
            f"The limit is {self.limit_mm:.2f} mm."
        )

    @property
    def report(self) -> dict:
        facts = {"checked": self.checked, "corrected": bool(self.motion), "text": self.text}
        facts |= {"shift_mm": self.shift_mm and round(self.shift_mm, 4), "limit_mm": round(self.limit_mm, 4)}
        if motion := self.motion:
            facts |= {"sigma_mm": round(motion.sigma_mm, 4)}
            facts |= {"calibrated_from_camera": motion.calibrated_from_camera.tolist()}
        return facts

    def corrected(self, calibration: "Calibration") -> "Calibration":
        return calibration.moved(self.motion.calibrated_from_camera) if self.motion else calibration

    def relit(self, capture: "Capture") -> "Capture":
        return replace(capture, empty=self.empty) if self.empty else capture
