"""The scanner: one open rig in one workspace. The command line and the window both work through it."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from filelock import FileLock, Timeout

from core.calibration_summary import CalibrationSummary
from core.capture import CaptureInfo
from core.errors import Refusal
from core.progress import Progress
from core.result import Result
from drivers.rig import DEVICES, DeviceName, DeviceState, Rig
from profiles.rig import RigProfile
from scanner.accuracy.choices import Artefact
from scanner.accuracy.verification import Certified, Verification, judge, known_sizes_mm
from scanner.accuracy.watch import ReferenceCheck, Standing, Watch
from scanner.acquisition import scanning
from scanner.acquisition.exposure import Exposure
from scanner.acquisition.live import LiveView
from scanner.acquisition.station import Station, rig_for
from scanner.acquisition.warm_up import wait_until_steady
from scanner.calibrations import KeptCalibration
from scanner.history import Scan, ScanRecord
from scanner.operators import Chore, Operator, Terminal, Unattended
from scanner.procedure import Procedure
from scanner.recordings import Preview
from scanner.run_log import logging_to
from scanner.session import CalibrationSession, require_resumable
from scanner.workspace import RigFile, Workspace

if TYPE_CHECKING:
    from drivers.virtual.rig import VirtualRig

log = logging.getLogger(__name__)


class Scanner:
    """Methods may be called from any thread, and take turns at the devices. Only `stop` and `close` cut in."""

    def __init__(self, file: RigFile, workspace: Workspace, operator: Operator | None, devices: Rig | None) -> None:
        self.file, self.workspace = file, workspace
        self.calibrations = workspace.calibrations(file.path)
        profile = file.read()
        self.operator = operator or (Unattended() if profile.virtual else Terminal())
        self._held_views = count()
        with ExitStack() as stack:
            self._hold_rig(stack)
            log.info("Rig %s: %s", file.path, profile.model_dump_json(exclude_none=True))
            self.station = Station(devices or rig_for(profile, self._prompt), profile)
            stack.callback(self.station.close)
            self._held = stack.pop_all()

    @classmethod
    def open(
        cls,
        rig: str | Path,
        workspace: Workspace | Path | str | None = None,
        *,
        operator: Operator | None = None,
        devices: Rig | None = None,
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
        self.station.stop()

    # The rig

    @property
    def profile(self) -> RigProfile:
        return self.station.profile

    def edit_profile(self, changes: Mapping[str, Any]) -> None:
        """Save and apply changes such as {"exposure.gain_db": 6}. The file keeps its comments."""
        self.file = self.workspace.edit_rig(self.file.path, changes)
        before, after, rig = self.profile, self.file.read(), self.station.rig
        tables = ["virtual", *(["board"] if after.virtual else DEVICES), *(["patterns"] if after.is_strobe else [])]
        if any(getattr(before, table) != getattr(after, table) for table in tables):
            rig = rig_for(after, self._prompt)
        self.station.change(rig, after)
        log.info("Profile edited: %s", dict(changes))

    def connect(self, devices: Iterable[DeviceName] = DEVICES) -> list[DeviceState]:
        """The state of each device. Nothing moves, and a device that fails raises nothing."""
        with self.station.using(None):
            self.station.photographer.forget()
            return self.station.rig.connect(devices)

    def require_devices(self) -> None:
        """Raise one error that lists every device that cannot be opened."""
        with self.station.using(None, *DEVICES):
            pass

    @property
    def is_virtual(self) -> bool:
        return self.bench is not None

    @property
    def bench(self) -> "VirtualRig | None":
        return self.station.rig.virtual

    def simulate(self, chore: Chore) -> bool:
        """Do a chore on a virtual bench. On a real rig this does nothing, and returns False."""
        with self.station.using(None):
            if bench := self.bench:
                if chore is Chore.HOLD_BOARD:
                    bench.hold_board(next(self._held_views))
                else:
                    {Chore.CLEAR_BENCH: bench.clear, Chore.PLACE_OBJECT: bench.place}.get(chore, bench.mount_board)()
        return self.is_virtual

    # Looking

    def live(self, progress: Progress | None = None, find_board: bool = True) -> LiveView:
        with self.station.looking(progress) as progress:
            frame, camera = self.station.photographer.white(progress), self.station.rig.camera.info
        return LiveView.of(frame, camera, self.profile.printed_board if find_board else None)

    def auto_expose(self, progress: Progress | None = None) -> Exposure:
        with self.station.looking(progress) as progress:
            return self.station.photographer.expose(progress)

    def warm_up(self, progress: Progress | None = None) -> float:
        """Wait until the projector has stopped drifting, and return the seconds that it took."""
        with self.station.looking(progress) as progress:
            return wait_until_steady(self.station.photographer, progress)

    # Moving

    def allow_motion(self) -> None:
        """The user agrees that the stage may home and move. This lapses at a device's fault or a calibration's end."""
        log.info("The stage may move")
        self.station.may_move = True

    def move_to(self, position_mm: float, progress: Progress | None = None) -> float:
        return self.station.move_to(position_mm, progress)

    def jog(self, distance_mm: float, progress: Progress | None = None) -> float:
        """Move by this much, or as far as the travel goes. A stage that has not been homed starts from 0."""
        with self.station.using(progress, "stage") as progress:
            return self.move_to(min(max((self.position_mm() or 0) + distance_mm, 0), self.profile.travel_mm), progress)

    def position_mm(self) -> float | None:
        """None until the stage has been homed."""
        with self.station.using(None, "stage"):
            stage = self.station.rig.stage
            return stage.position_mm() if stage.homed else None

    def set_end(self, end: Literal["near", "far"], position_mm: float | None = None) -> None:
        """Save one end of the sweep in the profile: by default, where the stage stands."""
        position_mm = self.position_mm() if position_mm is None else position_mm
        if position_mm is None:
            raise Refusal(f"The stage does not know where it is. Move it to the {end} end first.")
        self.edit_profile({f"sweep.{end}_mm": min(max(round(position_mm, 3), 0), self.profile.travel_mm)})

    def park(self, progress: Progress | None = None) -> float:
        profile = self.profile
        near_mm, far_mm = profile.ends_mm
        beyond_far_mm = profile.travel_mm if (far_mm or 0) >= (near_mm or 0) else 0
        return self.move_to(beyond_far_mm if profile.sweep.park_mm is None else profile.sweep.park_mm, progress)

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
                self.simulate(Chore.PLACE_OBJECT)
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
        progress: Progress | None = None,
        on_preview: Preview | None = None,
        device: str = "auto",
    ) -> Result:
        """Capture and reconstruct."""
        return self.capture(part, operator, note, progress).reconstruct(method, progress, on_preview, device)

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
        from scanner.burst import record_burst

        with self.station.using(progress) as progress:
            watch, photographer = self._watch(self._ready_calibration()), self.station.photographer
            watch.require_sound()
            if self.profile.is_strobe:
                watch.compare(photographer.take(progress, adapt=True).capture)
                watch.require_sound()
            folder = self.workspace.unused("bursts", f"_{self.file.key}")
            labels, empty = CaptureInfo(part=part, operator=operator, note=note), watch.kept.empty()
            record_burst(photographer, folder, frames, progress, rate_hz=rate_hz, labels=labels, empty=empty)
            log.info("Saved %s, under the calibration %s", folder, watch.kept.name)
            return folder

    def _ready_calibration(self) -> KeptCalibration:
        kept, photographer = self.usable_calibration(), self.station.photographer
        photographer.lag_frames = max(photographer.lag_frames, kept.state.lag_frames)
        return kept

    def _watch(self, kept: KeptCalibration) -> Watch:
        return Watch(kept, self.profile.accuracy, self.file.argument)

    def _capture(self, kept: KeptCalibration, kind: str, progress: Progress, watch: Watch | None, **texts: Any) -> Scan:
        calibration = kept.file.relative_to(self.workspace.home).as_posix()
        record = ScanRecord(rig=self.file.name, calibration=calibration, time=datetime.now().astimezone(), **texts)
        folder = self.workspace.unused(kind, f"_{self.file.key}")
        scan = scanning.capture_scan(self.station.photographer, folder, record, kept, progress, watch)
        log.info("Saved %s", scan.folder)
        return scan

    def _unfinished(self) -> KeptCalibration:
        if kept := self.calibrations.unfinished():
            return kept
        raise Refusal(f"The rig {self.file.name} has no unfinished calibration to resume. Calibrate without --resume.")

    def _prompt(self, instruction: str) -> None:
        if not self.operator.do(instruction):
            raise Refusal("The stage is moved by hand, and nobody is there to move it. Calibrate from a terminal.")

    def _hold_rig(self, stack: ExitStack) -> None:
        home = self.workspace.home
        try:
            (home / "locks").mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(home / "locks" / f"{self.file.key}.lock", timeout=0, thread_local=False))
            self.log_file = self.workspace.unused("logs", f"_{self.file.key}.log")
            stack.enter_context(logging_to(self.log_file))
        except Timeout:
            raise Refusal(f"Another program is using the rig {self.file.name}. Close it, or let it finish.") from None
        except OSError as error:
            raise Refusal(
                f"Cannot write in the workspace {home}: {error.strerror}. Check the disk and its permissions, or "
                "choose another folder with NELU3D_HOME."
            ) from error
