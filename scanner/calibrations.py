"""The calibrations of one rig. Each attempt keeps a folder of its own, and one finished attempt is the active one."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, BaseModel

from core.calibration_summary import CalibrationSummary
from core.errors import Refusal
from core.files import atomic
from core.json_files import read_model, write_json

_STATE = "state.json"


class State(BaseModel):
    begun: AwareDatetime
    depends_on: dict[str, str]
    positions_mm: list[float] = []  # the planned stops
    lag_frames: int = 0  # what the projector turned out to need, so that each scan need not find out again
    finished: bool = False


class _Active(BaseModel):
    name: str


@dataclass(frozen=True)
class KeptCalibration:
    folder: Path

    @classmethod
    def begin(cls, folder: Path, depends_on: dict[str, str]) -> "KeptCalibration":
        with atomic(folder) as draft:
            write_json(draft / _STATE, State(begun=datetime.now(UTC), depends_on=depends_on).model_dump(mode="json"))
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

    def update(self, **changes: Any) -> None:
        write_json(self.folder / _STATE, self.state.model_copy(update=changes).model_dump(mode="json"))

    def changes(self, now: dict[str, str]) -> list[str]:
        """What makes it stale: each thing that it depends on and that is no longer the same."""
        then = self.state.depends_on
        return [
            f"the {name} was {then.get(name, 'not set')} and is now {now.get(name, 'not set')}"
            for name in then | now
            if then.get(name) != now.get(name)
        ]


@dataclass(frozen=True)
class Calibrations:
    folder: Path

    def attempts(self) -> list[KeptCalibration]:
        """Newest first, finished or not."""
        begun = {}
        for kept in (KeptCalibration(state.parent) for state in self.folder.glob(f"[!.]*/{_STATE}")):
            with suppress(Refusal):  # a damaged one must not stand in the way of a new one
                begun[kept] = kept.state.begun
        return sorted(begun, key=lambda kept: begun[kept], reverse=True)

    def active(self) -> KeptCalibration | None:
        pointer = self.folder / "active.json"
        return KeptCalibration(self.folder / read_model(_Active, pointer).name) if pointer.exists() else None

    def unfinished(self) -> KeptCalibration | None:
        """The latest attempt, if it can be resumed."""
        return next((attempt for attempt in self.attempts()[:1] if not attempt.state.finished), None)

    def activate(self, name: str) -> KeptCalibration:
        """Make a finished calibration the one that scans use."""
        finished = {attempt.name: attempt for attempt in self.attempts() if attempt.state.finished}
        if name not in finished:
            raise Refusal(
                f"This rig has no finished calibration named {name}. It has: {', '.join(finished) or 'none'}."
            )
        return self.adopt(finished[name])

    def adopt(self, kept: KeptCalibration) -> KeptCalibration:
        """Finish an attempt. Reading its summary first keeps a failed or damaged one from ever becoming active."""
        CalibrationSummary.read(kept.file)
        write_json(self.folder / "active.json", {"name": kept.name})
        kept.update(finished=True)
        return kept
