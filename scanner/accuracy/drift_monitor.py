"""What is known of a calibration since it was made: when it was last confirmed, and whether a check has failed."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from nelu3d.profiles.rig import AccuracySettings
from nelu3d.scanner.accuracy.choices import Artefact
from nelu3d.scanner.accuracy.reference import Drift, measure_drift
from nelu3d.scanner.workspace.calibrations import KeptCalibration
from pydantic import AwareDatetime, BaseModel

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.json_files import read_model, write_json

DRIFT_SHARE = 0.75  # of the tolerance. A distant background shows less of a slide than the volume suffers
MOST_CHANGE = 0.012  # of white
_NOTED_EVERY = timedelta(minutes=5)
_WITH_BOARD = "stand the board in the volume and verify with it."
_REMEDY = (
    "Scans would be wrong, so recalibrate. If the projector was only cold, or you can undo the change, run the "
    f"reference check. If only the background has moved, {_WITH_BOARD}"
)
_OUTDATED = "The background has moved.", "Clear the bench, and capture the empty scene again.", Action.capture_empty

log = logging.getLogger(__name__)


class _Notes(BaseModel):
    confirmed: AwareDatetime | None = None
    failure: str = ""
    failed_artefacts: list[Artefact] = []  # those whose latest verification failed
    # outdated: the board has shown that the background moved. unproven: captured when the rig might have drifted.
    reference: Literal["good", "outdated", "unproven"] = "good"


@dataclass(frozen=True)
class CalibrationStatus:
    """Each text is empty, or says what is the matter and what to do."""

    confirmed: datetime  # when the calibration was made, or last shown to be right
    failure: str  # why scans do not run
    reminder: str  # a check that is due
    actions: tuple[Action, ...] = ()  # the ways out of the failure, or else of the reminder

    @property
    def refusal(self) -> Refusal | None:
        return Refusal(self.failure.removesuffix(_REMEDY).strip(), _REMEDY, self.actions) if self.failure else None


@dataclass(frozen=True)
class ReferenceCheck:
    passed: bool
    text: str
    drift: Drift
    limit_mm: float


@dataclass(frozen=True)
class DriftMonitor:
    kept: KeptCalibration
    settings: AccuracySettings

    @property
    def tolerance_mm(self) -> float:
        return self.settings.tolerance_mm or self.kept.summary.pixel_mm / 2

    @property
    def form_tolerance_mm(self) -> float:
        return self.settings.form_tolerance_mm or 2 * self.tolerance_mm

    def status(self) -> CalibrationStatus:
        notes = self._notes()
        confirmed = notes.confirmed or self.kept.state.begun
        due = self._due(notes, (datetime.now(UTC) - confirmed) / timedelta(hours=1))
        reminder = due.text if due else ""
        if notes.failure:
            ways_out = Action.calibrate, Action.check, Action.verify_board
            return CalibrationStatus(confirmed, f"{notes.failure} {_REMEDY}", reminder, ways_out)
        return CalibrationStatus(confirmed, "", reminder, due.actions if due else ())

    def require_no_failure(self) -> None:
        if refusal := self.status().refusal:
            raise refusal

    def compare(self, capture: Capture) -> ReferenceCheck | None:
        """Judge whatever background a capture shows, and remember the verdict. None if it shows too little."""
        notes, empty = self._notes(), self.kept.empty()
        if empty is None or notes.reference == "outdated":
            return None
        drift, limit_mm = measure_drift(capture, empty, self.kept.parallax_px_per_mm()), DRIFT_SHARE * self.tolerance_mm
        log.info("Against the empty scene: %s", drift)
        if drift is None:
            return None
        if drift.shift_mm > limit_mm and drift.change < drift.shift_mm / limit_mm * MOST_CHANGE / 2:
            fault = f"have moved by the equivalent of {drift.shift_mm:.2f} mm in depth; the limit is {limit_mm:.2f} mm"
        elif drift.shift_mm > limit_mm or drift.change > MOST_CHANGE:
            fault = "are no longer the same: the projector has moved, or its focus, gamma or picture has changed"
        else:
            if notes.failure or not notes.confirmed or datetime.now(UTC) - notes.confirmed > _NOTED_EVERY:
                self._note(confirmed=datetime.now(UTC), failure="")
            text = f"The calibration holds: the patterns are within {drift.shift_mm:.3f} mm of where they were."
            return ReferenceCheck(True, f"{text} The limit is {limit_mm:.2f} mm.", drift, limit_mm)
        self._note(failure=f"The reference check failed. The patterns on the background {fault}.")
        return ReferenceCheck(False, self.status().failure, drift, limit_mm)

    def check(self, capture: Capture) -> ReferenceCheck:
        if found := self.compare(capture):
            return found
        if self._notes().reference == "outdated":
            raise Refusal(*_OUTDATED)
        raise Refusal(
            "Too little of the stored empty scene is lit and in view to compare with.",
            f"Clear the bench and try again. If it is clear, or the background is dark, {_WITH_BOARD}",
            Action.verify_board,
        )

    def replace_reference(self, empty: Capture) -> None:
        """A new empty scene must not hide a drift that the old one shows."""
        vouched_for = self.compare(empty) is not None
        self.require_no_failure()
        hours = (datetime.now(UTC) - self.status().confirmed) / timedelta(hours=1)
        empty.write(self.kept.empty_folder, force=True)
        if not vouched_for:
            proven = self._notes().reference != "unproven" and hours < self.settings.check_every_hours
            self._note(reference="good" if proven else "unproven")

    def note_verdict(self, artefact: Artefact, passed: bool) -> None:
        """A failure may be the artefact's, so it warns and does not stop scans."""
        others = [name for name in self._notes().failed_artefacts if name != artefact]
        self._note(failed_artefacts=others if passed else [*others, artefact])

    def note_board(self, offset_mm: float, passed: bool) -> None:
        """The board's markers place it without the projector, so its verdict outranks the empty scene's."""
        notes = self._notes()
        if abs(offset_mm) > self.tolerance_mm:
            self._note(failure=f"The board was measured {abs(offset_mm):.2f} mm from where its markers put it.")
        elif passed:
            moved = notes.reference == "outdated" or (notes.failure and self.kept.empty_folder.exists())
            self._note(confirmed=datetime.now(UTC), failure="", reference="outdated" if moved else "good")

    def _due(self, notes: _Notes, unconfirmed_hours: float) -> Refusal | None:
        """What the user is reminded of. It does not stop scans."""
        if notes.reference == "outdated":
            return Refusal(*_OUTDATED)
        if notes.reference == "unproven":
            cause = "The empty scene was captured after a long time unchecked."
            return Refusal(cause, f"To confirm the calibration, {_WITH_BOARD}", Action.verify_board)
        if notes.failed_artefacts:
            artefact = notes.failed_artefacts[0]
            cause = f"The last verification with the {artefact} failed, so this rig may be out of tolerance."
            return Refusal(cause, "Recalibrate, or verify with it again.", (Action.calibrate, artefact.verifying))
        if unconfirmed_hours < self.settings.check_every_hours:
            return None
        cause = (
            f"Nothing has confirmed the calibration for {unconfirmed_hours:.0f} hours, and a scan cannot notice every "
            "movement of the projector."
        )
        if self.kept.empty_folder.exists():
            return Refusal(cause, "To confirm it, clear the bench and run the reference check.", Action.check)
        return Refusal(cause, f"To confirm it, {_WITH_BOARD}", Action.verify_board)

    def _notes(self) -> _Notes:
        path = self.kept.folder / "checks.json"
        return read_model(_Notes, path) if path.exists() else _Notes()

    def _note(self, **changes: Any) -> None:
        write_json(self.kept.folder / "checks.json", self._notes().model_copy(update=changes).model_dump(mode="json"))
