"""What is known of a calibration since it was made: when it was last confirmed, and whether a check has failed."""

import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.json_files import read_model, write_json
from nelu3d.core.origin import FAILED_VERIFICATION, UNCHECKED
from nelu3d.core.sweep import Sweep
from nelu3d.metrology.artefacts.kinds import Artefact
from nelu3d.profiles.rig import AccuracySettings
from nelu3d.reconstruction.drift.verdict import Drift, Verdict, default_limit_mm
from nelu3d.scanner.workspace.calibrations import KeptCalibration

_NOTED_EVERY = timedelta(minutes=5)
_RESTORE = "Restore the calibration, for which you prop the board once or twice and then clear the bench."
_REMEDY = (
    "Scans would be wrong, so restore the calibration with the board, or recalibrate. If the projector was only cold, "
    "or you can undo the change, run the reference check."
)
_UNFIT = {
    "outdated": f"{UNCHECKED}: the background has moved.",
    "unproven": f"{UNCHECKED}: the empty scene is not tied to the calibration.",
}
log = logging.getLogger(__name__)
_EARLY_STOPS = 2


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
class ReferenceState:
    needs_card: bool  # too little of the empty scene is lit for a scan to be checked against it
    tied: bool  # if not, restoring the calibration ties it, with one more pose of the board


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

    @property
    def limit_mm(self) -> float:
        """Return the drift that may go uncorrected."""
        return self.settings.drift_limit_mm or default_limit_mm(self.kept.summary)

    def status(self) -> CalibrationStatus:
        notes = self._notes()
        confirmed = notes.confirmed or self.kept.state.begun
        due = self._find_reminder(notes, (datetime.now(UTC) - confirmed) / timedelta(hours=1))
        reminder = due.text if due else ""
        if notes.failure:
            ways_out = Action.restore, Action.calibrate, Action.check
            return CalibrationStatus(confirmed, f"{notes.failure} {_REMEDY}", reminder, ways_out)
        return CalibrationStatus(confirmed, "", reminder, due.actions if due else ())

    def warnings(self, drift: Drift) -> list[str]:
        """List a scan's warnings. If the empty scene is unfit, the reminder says why drift was not checked."""
        explained = drift.checked or self._notes().reference in _UNFIT
        return [text for text in ("" if explained else drift.text, self.status().reminder) if text]

    def require_no_failure(self) -> None:
        if refusal := self.status().refusal:
            raise refusal

    def reference(self) -> Capture | None:
        """Return the empty scene, unless it is known to be outdated. An earlier version's is tied now, if it can be."""
        notes, empty = self._notes(), self.kept.empty()
        if empty and notes.reference == "good" and not empty.info.reference_for:
            self.adopt_reference(empty)
            return self.kept.empty()
        return None if notes.reference == "outdated" else empty

    def reference_for(self, capture: Capture) -> Capture | None:
        """A colour camera's wholly black empty scene is read as mono, and is of no use."""
        empty = self.reference()
        return empty if empty and empty.white.shape == capture.white.shape else None

    def measure(self, capture: Capture) -> Drift:
        """Judge whatever background a capture shows."""
        from nelu3d.reconstruction.drift.following import measure_drift

        if (empty := self.reference_for(capture)) is None:
            return Drift(Verdict.unseen, self.limit_mm)
        drift = measure_drift(capture, empty, self.kept.loaded(), self.limit_mm)
        log.info("Against the empty scene: %s", drift.text)
        return drift

    def note(self, drift: Drift) -> None:
        """After a failure, scans refuse to run until a check passes."""
        notes, now = self._notes(), datetime.now(UTC)
        if drift.failed:
            self._note(failure=f"The reference check failed. {drift.text}")
        elif drift.checked and (notes.failure or not notes.confirmed or now - notes.confirmed > _NOTED_EVERY):
            self._note(confirmed=now, failure="")

    def check(self, drift: Drift) -> ReferenceCheck:
        self.note(drift)
        if drift.verdict is not Verdict.unseen:
            return ReferenceCheck(drift.checked, self.status().failure or drift.text, drift, drift.limit_mm)
        if cause := _UNFIT.get(self._notes().reference):
            raise Refusal(cause, _RESTORE, Action.restore)
        raise Refusal(
            "Too little of the stored empty scene is lit and in view to compare with.",
            "Clear the bench and try again. If it is clear, restore the calibration, which will ask for a card.",
            Action.restore,
        )

    def adopt_reference(self, empty: Capture) -> ReferenceState:
        """Keep a calibration's first empty scene. Only the calibration's own photographs can vouch for it."""
        from nelu3d.reconstruction.drift.following import can_be_reference

        agrees = agrees_with_sweep(empty, self.kept, self.limit_mm)
        self._keep(empty, tied=bool(agrees))
        if agrees is False:
            self._note(failure="The projector or the background has moved since the board was photographed.")
        return ReferenceState(not can_be_reference(empty, self.kept.loaded()), bool(agrees))

    def replace_reference(self, empty: Capture) -> None:
        """A new empty scene must not hide a drift that the old one shows."""
        drift = self.measure(empty)
        self.note(drift)
        self.require_no_failure()
        if drift.motion or (drift.shift_mm or 0) > self.limit_mm / 2:
            cause = f"The projector has drifted by {drift.shift_mm:.2f} mm, which a new empty scene would hide."
            raise Refusal(cause, _RESTORE, Action.restore)
        if drift.checked:
            self._keep(empty, tied=True)
        else:
            self.adopt_reference(empty)

    def note_restored(self, empty: Capture, tied: bool) -> None:
        """The board has just shown that this calibration is right."""
        self._keep(empty, tied)
        self._note(confirmed=datetime.now(UTC), failure="")

    def note_verdict(self, artefact: Artefact, passed: bool) -> None:
        """A failure may be the artefact's, so it warns and does not stop scans."""
        others = [name for name in self._notes().failed_artefacts if name != artefact]
        self._note(failed_artefacts=others if passed else [*others, artefact])

    def note_board(self, offset_mm: float, passed: bool) -> None:
        """The board's markers place it without the projector, so its verdict outranks the empty scene's."""
        notes = self._notes()
        if abs(offset_mm) > self.tolerance_mm:
            self._note(failure=f"The board was measured {abs(offset_mm):.2f} mm from where its markers put it.")
        elif passed and abs(offset_mm) <= self.limit_mm:
            moved = notes.failure and self.kept.empty_folder.exists()
            self._note(confirmed=datetime.now(UTC), failure="", reference="outdated" if moved else notes.reference)

    def _keep(self, empty: Capture, tied: bool) -> None:
        self._note(reference="unproven")  # until the frames are on the disk
        info = empty.info.model_copy(update={"reference_for": self.kept.summary.id if tied else None})
        replace(empty, info=info).write(self.kept.empty_folder, force=True)
        if tied:
            self._note(reference="good")

    def _find_reminder(self, notes: _Notes, unconfirmed_hours: float) -> Refusal | None:
        """Return what the user is reminded of. It does not stop scans."""
        if cause := _UNFIT.get(notes.reference):
            return Refusal(cause, _RESTORE, Action.restore)
        if notes.failed_artefacts:
            artefact = notes.failed_artefacts[0]
            cause = f"The last verification with the {artefact} {FAILED_VERIFICATION}"
            return Refusal(cause, "Recalibrate, or verify with it again.", (Action.calibrate, artefact.verifying))
        if unconfirmed_hours < self.settings.check_every_hours:
            return None
        cause = f"Nothing has confirmed the calibration for {unconfirmed_hours:.0f} hours."
        if self.kept.empty_folder.exists():
            return Refusal(cause, "To confirm it, clear the bench and run the reference check.", Action.check)
        return Refusal(cause, _RESTORE, Action.restore)

    def _notes(self) -> _Notes:
        path = self.kept.folder / "checks.json"
        return read_model(_Notes, path) if path.exists() else _Notes()

    def _note(self, **changes: Any) -> None:
        write_json(self.kept.folder / "checks.json", self._notes().model_copy(update=changes).model_dump(mode="json"))


def agrees_with_sweep(empty: Capture, kept: KeptCalibration, limit_mm: float) -> bool | None:
    """Compare the empty scene with the background beside the board in the sweep. None means too little shows.

    Only a stop from the start of the sweep can vouch, since that leaves no time in which a bump could go unseen.
    """
    from nelu3d.reconstruction.drift.following import is_unmoved

    try:
        left_out = kept.summary.stops_left_out
        stops = [stop.folder for stop in Sweep.open(kept.sweep_folder).stops if stop.folder.name not in left_out]
        compared = stops[:_EARLY_STOPS] + stops[_EARLY_STOPS:][-1:]
        verdicts = [is_unmoved(Capture.read(stop), empty, kept.loaded(), limit_mm) for stop in compared]
    except Refusal as refusal:  # a sweep may be deleted once it has been fitted
        log.warning("%s", refusal.text)
        return None
    log.info("The empty scene against the sweep: %s", verdicts)
    return False if False in verdicts else True in verdicts[:_EARLY_STOPS] or None
