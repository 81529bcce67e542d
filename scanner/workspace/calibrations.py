"""The calibrations of one rig. Each attempt keeps a folder of its own, and one finished attempt is the active one."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import AwareDatetime, BaseModel

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.json_files import read_model, write_json

if TYPE_CHECKING:
    from nelu3d.core.capture import Capture
    from nelu3d.reconstruction.field.calibration import Calibration

_STATE = "state.json"


class State(BaseModel):
    begun: AwareDatetime
    depends_on: dict[str, str]
    positions_mm: list[float] = []  # the planned stops
    by_hand: bool = False  # the board is propped in poses, with no stage
    fine_period_px: float | None = None  # of the projector: the finest wave of a thorough scan, if it has any
    fewest_poses: int = 0  # raised when a fit refuses them, since the same ones would only be refused again
    lag_frames: int = 0  # what the projector turned out to need, so that each scan need not find out again
    pulses: bool | None = None  # whether its light was found to need whole frames
    exposure_us: float | None = None  # of the board, from which a scan starts its search
    finished: bool = False


class _Active(BaseModel):
    name: str


@dataclass(frozen=True)
class KeptCalibration:
    folder: Path

    @classmethod
    def begin(cls, folder: Path, depends_on: dict[str, str], by_hand: bool = False) -> "KeptCalibration":
        state = State(begun=datetime.now(UTC), depends_on=depends_on, by_hand=by_hand)
        with atomic(folder) as draft:
            write_json(draft / _STATE, state.model_dump(mode="json"))
        return cls(folder)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def file(self) -> Path:
        return self.folder / "calibration.nelu"

    @property
    def sweep_folder(self) -> Path:
        return self.folder / "sweep"

    @property
    def empty_folder(self) -> Path:
        return self.folder / "empty"

    @property
    def summary(self) -> CalibrationSummary:
        return CalibrationSummary.read(self.file)

    @property
    def state(self) -> State:
        return read_model(State, self.folder / _STATE)

    @property
    def age_days(self) -> float:
        return (datetime.now(UTC) - self.state.begun).total_seconds() / 86_400

    def empty(self) -> "Capture | None":
        folder = self.empty_folder
        return _read_once(folder, folder.stat().st_ino, folder.stat().st_mtime_ns) if folder.is_dir() else None

    def loaded(self) -> "Calibration":
        from nelu3d.scanner.offline import load_calibration

        return load_calibration(self.file, self.summary.id)

    def begin_successor(self, folder: Path) -> "KeptCalibration":
        """Begin a new attempt on the same rig, in a folder that is still to be made."""
        write_json(folder / _STATE, self.state.model_dump(mode="json"))
        new = KeptCalibration(folder)
        new.update(begun=datetime.now(UTC), finished=False)
        return new

    def update(self, **changes: Any) -> None:
        write_json(self.folder / _STATE, self.state.model_copy(update=changes).model_dump(mode="json"))

    def changes(self, now: dict[str, str]) -> list[str]:
        """List what makes it stale: each thing that it depends on and that is no longer the same."""
        then = self.state.depends_on
        return [
            f"the {name} was {then.get(name, 'not set')} and is now {now.get(name, 'not set')}"
            for name in then | now
            if then.get(name) != now.get(name)
        ]


@lru_cache(maxsize=1)
def _read_once(folder: Path, *version: int) -> "Capture":
    from nelu3d.core.capture import Capture

    return Capture.read(folder)


@dataclass(frozen=True)
class Calibrations:
    folder: Path

    def attempts(self) -> list[KeptCalibration]:
        """List the attempts newest first, finished or not."""
        begun = {}
        for kept in (KeptCalibration(state.parent) for state in self.folder.glob(f"[!.]*/{_STATE}")):
            with suppress(Refusal):  # a damaged one must not stand in the way of a new one
                begun[kept] = kept.state.begun
        return sorted(begun, key=lambda kept: begun[kept], reverse=True)

    def active(self) -> KeptCalibration | None:
        pointer = self.folder / "active.json"
        return KeptCalibration(self.folder / read_model(_Active, pointer).name) if pointer.exists() else None

    def unfinished(self) -> KeptCalibration | None:
        """Return the latest attempt, if it can be resumed."""
        return next((attempt for attempt in self.attempts()[:1] if not attempt.state.finished), None)

    def activate(self, name: str) -> KeptCalibration:
        """Make a finished calibration the one that scans use."""
        finished = {attempt.name: attempt for attempt in self.attempts() if attempt.state.finished}
        if name not in finished:
            raise Refusal(
                f"This rig has no finished calibration named {name}.", f"It has: {', '.join(finished) or 'none'}."
            )
        return self.adopt(finished[name])

    def adopt(self, kept: KeptCalibration) -> KeptCalibration:
        """Finish an attempt. Reading its summary first keeps a failed or damaged one from ever becoming active."""
        CalibrationSummary.read(kept.file)
        was_finished = kept.state.finished
        kept.update(finished=True)
        try:
            write_json(self.folder / "active.json", {"name": kept.name})
        except BaseException:
            with suppress(Refusal):
                kept.update(finished=was_finished)  # so that it can still be resumed
            raise
        return kept
