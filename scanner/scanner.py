"""The scanner: calibrating, proving and scanning on an open rig. The command line and the window work through it."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Any

from nelu3d.scanner.accuracy.choices import Artefact
from nelu3d.scanner.accuracy.verification import Certified, Verification, judge, known_sizes_mm
from nelu3d.scanner.accuracy.watch import ReferenceCheck, Standing, Watch
from nelu3d.scanner.acquisition import scanning
from nelu3d.scanner.calibrating.procedure import Procedure
from nelu3d.scanner.calibrating.session import CalibrationSession, require_resumable
from nelu3d.scanner.controls import RigControls
from nelu3d.scanner.offline import Preview
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.workspace.calibrations import KeptCalibration
from nelu3d.scanner.workspace.history import Scan, ScanRecord

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result

log = logging.getLogger(__name__)


class Scanner(RigControls):
    # Calibrating

    def calibrate(
        self, resume: bool = False, progress: Progress | None = None, device: str = "auto"
    ) -> CalibrationSummary:
        """Run every step of a calibration, asking `self.operator` for what needs hands, and make it the active one."""
        if resume:
            self._unfinished()
        with self.station.using(progress) as progress:
            return Procedure(self, self.operator, progress).calibrate(resume, device)

    def begin_calibration(self, resume: bool = False) -> CalibrationSession:
        with self.station.looking(None):
            if resume:
                kept = self._unfinished()
                require_resumable(kept, self.station)
            else:
                folder = self.workspace.unused(f"calibrations/{self.file.key}")
                kept = KeptCalibration.begin(folder, self.station.depends_on())
            log.info("Calibrating into %s", kept.folder)
            return CalibrationSession(self.station, self.calibrations, kept)

    def usable_calibration(self) -> KeptCalibration:
        """The active calibration. Refuses if there is none, or if it is damaged or stale."""
        kept, command = self.calibrations.active(), f"nelu3d calibrate --rig {self.file.argument}"
        if kept is None:
            resume = " --resume" if self.calibrations.unfinished() else ""
            raise Refusal(f"The rig {self.file.name} has not been calibrated. Run: {command}{resume}")
        CalibrationSummary.read(kept.file)
        if changes := kept.changes(self.station.depends_on()):
            raise Refusal(f"The calibration is stale: {'; '.join(changes)}. Change that back, or run: {command}")
        return kept

    def capture_empty(self, progress: Progress | None = None) -> None:
        """Replace the active calibration's empty scene, as after a change of fixtures."""
        with self.station.using(progress) as progress:
            watch = self._watch(self.usable_calibration())
            watch.replace_reference(scanning.capture_empty(self.station.photographer, progress))

    # Proving

    def standing(self) -> Standing | None:
        """Whether a check has failed or is due. It uses no device. None without an active calibration."""
        kept = self.calibrations.active()
        return self._watch(kept).standing() if kept else None

    def check(self, progress: Progress | None = None) -> ReferenceCheck:
        """Compare one capture of the empty bench with the stored one. After a failure, scans refuse to run."""
        with self.station.using(progress) as progress:
            watch = self._watch(self._ready_calibration())
            progress.report("Checking the reference", 0, 1)
            take, problem = self.station.photographer.steady_take(progress, needs_light=False)
            if problem:
                raise Refusal(problem)
            progress.report("Checking the reference", 1, 1)
            return watch.check(take.capture)

    def best_artefact(self) -> Artefact:
        """The most telling one whose size the profile gives, or else the board."""
        spacing_mm, diameter_mm = map(known_sizes_mm(self.profile).get, ("ball_spacing_mm", "sphere_diameter_mm"))
        return Artefact.ball_bar if spacing_mm else Artefact.sphere if diameter_mm else Artefact.board

    def verify(
        self,
        artefact: str | None = None,
        *,
        diameter_mm: float | None = None,
        spacing_mm: float | None = None,
        operator: str = "",
        method: str = "sdf",
        progress: Progress | None = None,
        device: str = "auto",
    ) -> Verification:
        """Scan the artefact that stands in the volume, and judge it. Sizes that are left out come from the profile."""
        if artefact is None:
            by_size = Artefact.ball_bar if spacing_mm is not None else Artefact.sphere
            artefact = self.best_artefact() if diameter_mm is None and spacing_mm is None else by_size
        certified = Certified.of(self.profile, artefact, diameter_mm, spacing_mm)
        with self.station.using(progress) as held:
            kept, bench = self._ready_calibration(), self.bench
            if bench:
                bench.stand_board() if certified.artefact is Artefact.board else bench.place(certified.artefact)
            try:
                scan = self._capture(kept, "verifications", held, None, part=certified.artefact, operator=operator)
            finally:
                self.simulate(OperatorAction.PLACE_OBJECT)
        result = scan.reconstruct(method, progress, device=device)
        return judge(scan, result, certified, self.profile.printed_board, self._watch(kept), method)

    # Scanning

    def capture(self, part: str = "", operator: str = "", note: str = "", progress: Progress | None = None) -> Scan:
        """Photograph the object and save the frames. The devices are then free for the next one."""
        with self.station.using(progress) as progress:
            watch = self._watch(self._ready_calibration())
            watch.require_sound()
            return self._capture(watch.kept, "scans", progress, watch, part=part, operator=operator, note=note)

    def scan(
        self,
        part: str = "",
        operator: str = "",
        note: str = "",
        *,
        method: str = "sdf",
        extrapolate: bool = False,
        progress: Progress | None = None,
        on_preview: Preview | None = None,
        device: str = "auto",
    ) -> Result:
        """Capture and reconstruct."""
        scan = self.capture(part, operator, note, progress)
        return scan.reconstruct(method, progress, on_preview, device, extrapolate)

    def burst(
        self,
        frames: int,
        part: str = "",
        operator: str = "",
        note: str = "",
        *,
        rate_hz: float | None = None,
        progress: Progress | None = None,
    ) -> Path:
        """Record a moving scene with the analog projector. Returns a folder that holds a scan folder for each frame."""
        from nelu3d.scanner.sequence.burst import record_burst

        with self.station.using(progress) as progress:
            watch, photographer = self._watch(self._ready_calibration()), self.station.photographer
            watch.require_sound()
            if self.profile.is_strobe:
                watch.compare(photographer.take(progress, adapt=True).capture)
                watch.require_sound()
            folder = self.workspace.unused("bursts", f"_{self.file.key}")
            taken, empty = self._record(watch.kept, part=part, operator=operator, note=note), watch.kept.empty()
            record_burst(photographer, folder, frames, progress, rate_hz=rate_hz, taken=taken, empty=empty)
            log.info("Saved %s, under the calibration %s", folder, watch.kept.name)
            return folder

    def _ready_calibration(self) -> KeptCalibration:
        kept, photographer = self.usable_calibration(), self.station.photographer
        photographer.lag_frames = max(photographer.lag_frames, kept.state.lag_frames)
        return kept

    def _watch(self, kept: KeptCalibration) -> Watch:
        return Watch(kept, self.profile.accuracy, self.file.argument)

    def _record(self, kept: KeptCalibration, **texts: Any) -> ScanRecord:
        calibration = kept.file.relative_to(self.workspace.home).as_posix()
        return ScanRecord(rig=self.file.name, calibration=calibration, time=datetime.now().astimezone(), **texts)

    def _capture(self, kept: KeptCalibration, kind: str, progress: Progress, watch: Watch | None, **texts: Any) -> Scan:
        record, folder = self._record(kept, **texts), self.workspace.unused(kind, f"_{self.file.key}")
        scan = scanning.capture_scan(self.station.photographer, folder, record, kept, progress, watch)
        log.info("Saved %s", scan.folder)
        return scan

    def _unfinished(self) -> KeptCalibration:
        if kept := self.calibrations.unfinished():
            return kept
        raise Refusal(f"The rig {self.file.name} has no unfinished calibration to resume. Calibrate without --resume.")
