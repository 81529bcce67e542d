"""The scanner: one open rig in one workspace. The command line, the window and users' scripts all work through it."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.core.whole import Whole
from nelu3d.drivers.devices import DeviceName, Devices, DeviceState
from nelu3d.metrology.artefacts.kinds import Artefact
from nelu3d.metrology.artefacts.verification import Verification
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.accuracy.drift_monitor import CalibrationStatus, DriftMonitor, ReferenceCheck
from nelu3d.scanner.accuracy.judging import Certified, best_artefact, judge
from nelu3d.scanner.acquisition import scanning
from nelu3d.scanner.acquisition.exposure import Exposure
from nelu3d.scanner.acquisition.focusing import find_sharpest_focus
from nelu3d.scanner.acquisition.guard import DeviceGuard, create_devices, needs_other_devices
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.acquisition.live_surface import SurfaceWatch
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.scanning import require_no_drift, take_and_check
from nelu3d.scanner.acquisition.warm_up import wait_until_steady
from nelu3d.scanner.calibrating.guided import End, calibrate_with_operator, restore_with_operator
from nelu3d.scanner.calibrating.pose_session import PoseSession
from nelu3d.scanner.calibrating.restore_session import RestoreSession
from nelu3d.scanner.calibrating.session import find_unfinished, resume_attempt
from nelu3d.scanner.calibrating.sweep_session import SweepSession
from nelu3d.scanner.offline import Preview
from nelu3d.scanner.operators import (
    Operator,
    OperatorAction,
    PartPose,
    Placement,
    SimulatedOperator,
    Terminal,
    Unattended,
)
from nelu3d.scanner.turning.kept_views import KeptViews
from nelu3d.scanner.turning.view_session import ViewSession, require_views
from nelu3d.scanner.workspace.calibrations import KeptCalibration
from nelu3d.scanner.workspace.history import Scan, ScanRecord
from nelu3d.scanner.workspace.rig_lock import holding_rig
from nelu3d.scanner.workspace.workspace import RigFile, Workspace

if TYPE_CHECKING:
    from nelu3d.drivers.virtual.rig import VirtualRig

log = logging.getLogger(__name__)


class Scanner:
    """Methods may be called from any thread, and take turns at the devices. Only `stop` and `close` cut in."""

    def __init__(self, file: RigFile, workspace: Workspace, operator: Operator | None, devices: Devices | None) -> None:
        self.file, self.workspace = file, workspace
        self.calibrations = workspace.calibrations(file.path)
        profile = file.read()
        self.operator = operator or (Unattended() if profile.virtual else Terminal())
        with ExitStack() as stack:
            self.log_file = stack.enter_context(holding_rig(workspace, file))
            log.info("Rig %s: %s", file.path, profile.model_dump_json(exclude_none=True))
            self.guard = DeviceGuard(devices or create_devices(profile, self._prompt), profile)
            self._simulator = SimulatedOperator(self.bench)
            stack.callback(self.guard.close)
            self._held = stack.pop_all()

    @classmethod
    def open(
        cls,
        rig: str | Path,
        workspace: Workspace | Path | str | None = None,
        *,
        operator: Operator | None = None,
        devices: Devices | None = None,
    ) -> Self:
        """Take the rig's lock and start a log. Devices open when first used; `devices` replaces the profile's own."""
        workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        return cls(workspace.rig(rig), workspace, operator, devices)

    def close(self) -> None:
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        log.info("Ended: %r", error or "completed")
        self.close()

    def stop(self) -> None:
        """Halt the stage, and cancel whatever is using the devices."""
        self.guard.stop()

    # The rig

    @property
    def profile(self) -> RigProfile:
        return self.guard.profile

    @property
    def photographer(self) -> Photographer:
        """Use it only inside `guard.looking`."""
        return self.guard.photographer

    def edit_profile(self, changes: Mapping[str, Any]) -> None:
        """Save and apply changes such as {"exposure.gain_db": 6}. The file keeps its comments."""
        self.file = self.workspace.edit_rig(self.file.path, changes)
        profile, devices = self.file.read(), self.guard.devices
        if needs_other_devices(self.profile, profile):
            devices = create_devices(profile, self._prompt)
            self._simulator = SimulatedOperator(devices.virtual)
        self.guard.change(devices, profile)
        log.info("Profile edited: %s", dict(changes))

    def connect(self, devices: Iterable[DeviceName] | None = None) -> list[DeviceState]:
        """Return the state of these devices, or of all. Nothing moves, and a device that fails raises nothing."""
        with self.guard.using(None):
            self.photographer.forget()
            return self.guard.devices.connect(self.guard.device_names if devices is None else devices)

    @property
    def bench(self) -> "VirtualRig | None":
        return self.guard.devices.virtual

    def simulate(self, action: OperatorAction | Placement | PartPose | str) -> bool:
        """Do an operator's action on a virtual bench. On a real rig this does nothing, and returns False."""
        with self.guard.using(None):
            return self._simulator.do(action)

    def have_done(self, action: OperatorAction | str) -> bool:
        """Simulate it, or else ask the operator. Return False if nobody is there."""
        return self.simulate(action) or self.operator.do(action)

    # Looking

    def live(self, progress: Progress | None = None, find_board: bool = True) -> LiveView:
        with self.guard.looking(progress) as progress:
            frame, camera = self.photographer.white(progress), self.guard.devices.camera.info
        return LiveView.of(frame, camera, self.profile.printed_board if find_board else None)

    def watch_surface(self) -> SurfaceWatch:
        """Begin to follow the surface of whatever is put in the volume. Each `look` at it gives the next frame."""
        return SurfaceWatch(self.guard, self._ready_calibration())

    def auto_expose(self, progress: Progress | None = None) -> Exposure:
        with self.guard.looking(progress) as progress:
            return self.photographer.expose(progress)

    def focus(self, progress: Progress | None = None) -> int:
        """Focus a webcam's motorised lens on the board, and save the position in the profile."""
        with self.guard.looking(progress) as progress:
            position = find_sharpest_focus(self.photographer, progress)
            self.edit_profile({"camera.focus": position})
            return position

    def warm_up(self, progress: Progress | None = None) -> float:
        """Wait until the projector has stopped drifting, and return the seconds that it took."""
        with self.guard.looking(progress) as progress:
            return wait_until_steady(self.photographer, progress)

    # The stage

    def allow_motion(self) -> None:
        """The user agrees that the stage may home and move. This lapses at a device's fault or a calibration's end."""
        self.guard.allow_motion()

    def move_to(self, position_mm: float, progress: Progress | None = None) -> float:
        return self.guard.move_to(position_mm, progress)

    def jog(self, distance_mm: float, progress: Progress | None = None) -> float:
        """Move by this much, or as far as the travel goes. A stage that has not been homed starts from 0."""
        with self.guard.using(progress, "stage") as progress:
            return self.move_to(self._within_travel((self.position_mm() or 0) + distance_mm), progress)

    def position_mm(self) -> float | None:
        """Return none until the stage has been homed."""
        with self.guard.using(None, "stage"):
            stage = self.guard.devices.stage
            return stage.position_mm() if stage.homed else None

    def set_end(self, end: End, position_mm: float | None = None) -> None:
        """Save one end of the sweep in the profile: by default, where the stage stands."""
        position_mm = self.position_mm() if position_mm is None else position_mm
        if position_mm is None:
            raise Refusal("The stage does not know where it is.", f"Move it to the {end} end first.")
        self.edit_profile({f"sweep.{end}_mm": self._within_travel(round(position_mm, 3))})

    def park(self, progress: Progress | None = None) -> float:
        return self.move_to(self.profile.park_mm, progress)

    def _within_travel(self, position_mm: float) -> float:
        return min(max(position_mm, 0), self.profile.travel_mm)

    # Calibrating

    def calibrate(
        self, resume: bool = False, progress: Progress | None = None, device: str = "auto"
    ) -> CalibrationSummary:
        """Run every step of a calibration, asking `self.operator` for what needs hands, and make it the active one."""
        if resume:
            find_unfinished(self.calibrations, self.file.name)
        with self.guard.using(progress) as progress:
            calibrate_with_operator(self, resume, progress, device)
            return self.usable_calibration().summary

    def begin_calibration(self, resume: bool = False) -> SweepSession:
        """Begin a calibration with a stage, to be run step by step."""
        self.guard.require_stage()
        with self.guard.looking(None):
            return SweepSession(self.guard, self.calibrations, self._attempt(resume, by_hand=False))

    def begin_poses(self, resume: bool = False) -> PoseSession:
        """Begin a calibration in which the board is propped by hand, to be run step by step."""
        with self.guard.looking(None):
            return PoseSession(self.guard, self.calibrations, self._attempt(resume, by_hand=True))

    def usable_calibration(self) -> KeptCalibration:
        """Return the active calibration. Refuse if there is none, or if it is damaged or stale."""
        kept, cause = self.calibrations.active(), f"The rig {self.file.name} has not been calibrated."
        if kept is None and self.calibrations.unfinished():
            raise Refusal(cause, "Finish the calibration that was begun.", Action.resume_calibration)
        if kept is None:
            raise Refusal(cause, "Calibrate it first.", Action.calibrate)
        CalibrationSummary.read(kept.file)
        if changes := kept.changes(self.guard.depends_on()):
            cause = f"The calibration is stale: {'; '.join(changes)}."
            raise Refusal(cause, "Change that back, or calibrate again.", Action.calibrate)
        return kept

    def capture_empty(self, progress: Progress | None = None) -> None:
        """Replace the active calibration's empty scene, as after a change of fixtures."""
        with self.guard.using(progress) as progress:
            monitor = self._monitor(self.usable_calibration())
            monitor.replace_reference(scanning.capture_empty(self.photographer, monitor.kept, progress))

    def restore(self, progress: Progress | None = None) -> str:
        """After a bump, find the projector again from a pose or two of the board. Return the outcome in words."""
        with self.guard.using(progress) as progress:
            return restore_with_operator(self, progress).text

    def begin_restore(self, progress: Progress | None = None, kept: KeptCalibration | None = None) -> RestoreSession:
        """Begin the steps of `restore`. `kept` may name a calibration other than the active one."""
        with self.guard.looking(progress) as progress:
            folder = self._calibration_folder()
            return RestoreSession(self.guard, self.calibrations, kept or self._ready_calibration(), folder, progress)

    # Checking and verifying

    def standing(self) -> CalibrationStatus | None:
        """Return whether a check has failed or is due, or None without an active calibration. It uses no device."""
        kept = self.calibrations.active()
        return self._monitor(kept).status() if kept else None

    def check(self, progress: Progress | None = None) -> ReferenceCheck:
        """Compare one capture of the empty bench with the stored one. After a failure, scans refuse to run."""
        with self.guard.using(progress) as progress:
            monitor = self._monitor(self._ready_calibration())
            progress.report("Checking the reference", 0, 1)
            _, drift, problem = take_and_check(self.photographer, monitor, progress, needs_light=False)
            if problem:
                raise problem
            progress.report("Checking the reference", 1, 1)
            return monitor.check(drift)

    def best_artefact(self) -> Artefact:
        """Return the best artefact whose size the profile gives, or else the board."""
        return best_artefact(self.profile)

    def verify(
        self,
        artefact: str | None = None,
        *,
        diameter_mm: float | None = None,
        spacing_mm: float | None = None,
        operator: str = "",
        serial: str = "",
        method: str = "sdf",
        progress: Progress | None = None,
        device: str = "auto",
    ) -> Verification:
        """Scan the artefact that stands in the volume, and judge it. Sizes that are left out come from the profile."""
        certified = Certified.of(self.profile, artefact, diameter_mm, spacing_mm)
        with self.guard.using(progress) as held:
            monitor = self._monitor(self._ready_calibration())
            self.simulate(certified.artefact.instruction)
            try:
                scan = self._capture(monitor, "verifications", held, part=certified.artefact, operator=operator)
            finally:
                self.simulate(OperatorAction.PLACE_OBJECT)
        result = scan.reconstruct(method, progress, device=device)
        return judge(scan, result, certified, self.profile.printed_board, monitor, method, serial)

    # Scanning

    def capture(
        self,
        part: str = "",
        operator: str = "",
        note: str = "",
        progress: Progress | None = None,
        *,
        quick: bool = False,
    ) -> Scan:
        """Photograph the object and save the frames. `quick` leaves out the fine waves of a thorough scan."""
        with self.guard.using(progress) as progress:
            monitor = self._trusted_monitor()
            return self._capture(monitor, "scans", progress, part=part, operator=operator, note=note, quick=quick)

    def scan(
        self,
        part: str = "",
        operator: str = "",
        note: str = "",
        *,
        quick: bool = False,
        method: str = "sdf",
        extrapolate: bool = False,
        progress: Progress | None = None,
        on_preview: Preview | None = None,
        device: str = "auto",
    ) -> Result:
        """Capture and reconstruct."""
        scan = self.capture(part, operator, note, progress, quick=quick)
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
        """Record a moving scene with the analog projector. Return a folder that holds a scan folder for each frame."""
        from nelu3d.scanner.sequence.burst import record_burst, require_strobe

        with self.guard.using(progress) as progress:
            monitor = self._trusted_monitor()
            require_no_drift(require_strobe(self.photographer), monitor, progress)
            folder, empty = self.workspace.unused("bursts", f"_{self.file.key}"), monitor.reference()
            taken = self._record(monitor.kept, part=part, operator=operator, note=note)
            record_burst(self.photographer, folder, frames, progress, rate_hz=rate_hz, taken=taken, empty=empty)
            log.info("Saved %s, under the calibration %s", folder, monitor.kept.name)
            return folder

    # Whole objects

    def scan_views(
        self,
        views: int = 8,
        part: str = "",
        operator: str = "",
        note: str = "",
        *,
        placements: int | None = None,
        quick: bool = False,
        progress: Progress | None = None,
        device: str = "auto",
    ) -> Whole:
        """Turn the table through `views` angles in each placement, and merge. With no `placements`, each is offered."""
        with self.begin_views(views, part, operator, note, placements=placements, quick=quick) as session:
            session.take_placements(progress or Progress())
            return session.merge_placements(progress or Progress(), device)

    def begin_views(
        self,
        views: int = 8,
        part: str = "",
        operator: str = "",
        note: str = "",
        *,
        placements: int | None = None,
        quick: bool = False,
    ) -> ViewSession:
        """Begin the steps of `scan_views`."""
        require_views(views, placements)
        record = self._record(
            self.usable_calibration(), part=part, operator=operator, note=note, views=views, quick=quick
        )
        folder = self.workspace.unused("scans", f"_{self.file.key}")
        return ViewSession(self, KeptViews.begin(folder, record, placements))

    def last_scan(self) -> Scan | None:
        return next((scan for scan in self.workspace.scans() if scan.record.rig == self.file.name), None)

    def unfinished_views(self) -> Scan | None:
        """Return the rig's last scan, if that is a whole object which has not been merged as it stands."""
        scan = self.last_scan()
        return scan if scan and scan.is_whole and not KeptViews.open(scan).plan.merged else None

    def resume_views(self, scan: Scan | None = None) -> ViewSession:
        """Go on with a whole object, by default the unfinished one. If the part has moved, start a new placement."""
        if scan := scan or self.unfinished_views():
            return ViewSession(self, KeptViews.open(scan))
        raise Refusal(
            f"The last scan of the rig {self.file.name} is not an unfinished whole object.", "Start a new one."
        )

    def capture_into(self, folder: Path, record: ScanRecord, progress: Progress) -> Scan:
        """Capture a scan into a folder that the caller chooses."""
        with self.guard.using(progress):
            monitor = self._trusted_monitor()
            return scanning.capture_scan(self.photographer, folder, record, monitor, progress)

    def _ready_calibration(self) -> KeptCalibration:
        kept = self.usable_calibration()
        state = kept.state
        self.photographer.recall(state.lag_frames, state.pulses, state.exposure_us)
        return kept

    def _monitor(self, kept: KeptCalibration) -> DriftMonitor:
        return DriftMonitor(kept, self.profile.accuracy)

    def _trusted_monitor(self) -> DriftMonitor:
        monitor = self._monitor(self._ready_calibration())
        monitor.require_no_failure()
        return monitor

    def _record(self, kept: KeptCalibration, **texts: Any) -> ScanRecord:
        calibration = kept.file.relative_to(self.workspace.home).as_posix()
        return ScanRecord(rig=self.file.name, calibration=calibration, time=datetime.now().astimezone(), **texts)

    def _capture(self, monitor: DriftMonitor, kind: str, progress: Progress, **texts: Any) -> Scan:
        record, folder = self._record(monitor.kept, **texts), self.workspace.unused(kind, f"_{self.file.key}")
        scan = scanning.capture_scan(
            self.photographer, folder, record, monitor, progress, verifying=kind == "verifications"
        )
        log.info("Saved %s", scan.folder)
        return scan

    def _attempt(self, resume: bool, by_hand: bool) -> KeptCalibration:
        if resume:
            kept = resume_attempt(find_unfinished(self.calibrations, self.file.name), self.guard, by_hand)
        else:
            kept = KeptCalibration.begin(self._calibration_folder(), self.guard.depends_on(), by_hand)
        log.info("Calibrating into %s", kept.folder)
        return kept

    def _calibration_folder(self) -> Path:
        return self.workspace.unused(f"calibrations/{self.file.key}")

    def _prompt(self, instruction: str) -> None:
        if not self.operator.do(instruction):
            raise Refusal(
                "The stage or table needs somebody at the rig, and nobody is there.", "Run this from a terminal."
            )
