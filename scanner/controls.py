"""One open rig in one workspace: its lock, log and profile, and looking and moving by hand."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from filelock import FileLock, Timeout
from nelu3d.drivers.rig import DEVICES, DeviceName, DeviceState, Rig
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.acquisition.exposure import Exposure
from nelu3d.scanner.acquisition.live import LiveView
from nelu3d.scanner.acquisition.station import Station, rig_for
from nelu3d.scanner.acquisition.warm_up import wait_until_steady
from nelu3d.scanner.operators import Operator, OperatorAction, Terminal, Unattended
from nelu3d.scanner.workspace.run_log import logging_to
from nelu3d.scanner.workspace.workspace import RigFile, Workspace

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress

if TYPE_CHECKING:
    from nelu3d.drivers.virtual.rig import VirtualRig

log = logging.getLogger(__name__)


class RigControls:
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

    def simulate(self, chore: OperatorAction) -> bool:
        """Do a chore on a virtual bench. On a real rig this does nothing, and returns False."""
        with self.station.using(None):
            if bench := self.bench:
                if chore is OperatorAction.HOLD_BOARD:
                    bench.hold_board(next(self._held_views))
                else:
                    {OperatorAction.CLEAR_BENCH: bench.clear, OperatorAction.PLACE_OBJECT: bench.place}.get(
                        chore, bench.mount_board
                    )()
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
