"""What every motorised stage does alike: limits, approach, settling, read-back, deadlines and stopping."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nelu3d.drivers.serial_link import POLL_S
from nelu3d.drivers.stage.checks import require_homed, require_within
from nelu3d.drivers.stage.controller import Controller
from nelu3d.profiles.stage import MotorStageSettings

from nelu3d.core.errors import Cancelled, DeviceError
from nelu3d.core.progress import Progress

SPARE_FACTOR = 1.5
SPARE_S = 3.0


class MotorStage:
    """Position 0 lies one run-up past home, so that it too can be reached from below."""

    def __init__(self, controller: Controller[Any], settings: MotorStageSettings) -> None:
        self._controller = controller
        self._settings = settings
        self._zero_mm = 0.0  # position 0, as the controller counts
        self._rest_mm: float | None = None  # where the carriage was left; None until it is homed
        self._slack_taken_up = False
        self._talking = threading.RLock()
        self._stopping = threading.RLock()  # keeps a brake from reaching the controller after its move has ended
        self._moving = False
        self._stop_asked = False

    @property
    def travel_mm(self) -> float:
        return self._settings.usable_mm

    @property
    def homed(self) -> bool:
        return self._rest_mm is not None

    def home(self, progress: Progress) -> None:
        progress.check()
        self._controller.before_homing()
        progress.check()
        with self._talking:
            self._rest_mm = None
            with self._motion():
                self._controller.start_homing()
                self._wait("homing", self._controller.homing_s, progress)
                self._zero_mm = self._controller.link.agreed(self._controller.position_mm) + self._settings.approach_mm
                self._arrive(-self._settings.approach_mm, 0.0, progress)

    def move_to(self, position_mm: float, progress: Progress) -> float:
        require_within(position_mm, self.travel_mm)
        progress.check()
        with self._talking:
            here_mm = self.position_mm()
            with self._motion():
                run_up_mm = position_mm - self._settings.approach_mm
                onward = self._slack_taken_up and position_mm >= here_mm
                if here_mm > run_up_mm and not onward:
                    self._run(here_mm, run_up_mm, progress)
                    here_mm = self._read_back(run_up_mm)
                return self._arrive(here_mm, position_mm, progress)

    def position_mm(self) -> float:
        with self._talking:
            require_homed(self.homed)
            try:
                # One reading is enough when it is the very one that was agreed before.
                found_mm = self._controller.position_mm() - self._zero_mm
                return found_mm if found_mm == self._rest_mm else self._read_back(self._rest_mm)
            except DeviceError:
                self._rest_mm = None
                raise

    def stop(self) -> None:
        """The move that this ends raises `Cancelled`, or a `DeviceError` if the stage could not be stopped."""
        with self._stopping:
            if self._moving:
                self._stop_asked = True
                with suppress(DeviceError):
                    self._controller.brake()
        with self._talking:
            pass  # the moving thread lets go once the carriage is at rest

    def close(self) -> None:
        self.stop()
        with self._talking:
            self._rest_mm = None
            self._controller.link.close()

    def _arrive(self, from_mm: float, to_mm: float, progress: Progress) -> float:
        self._run(from_mm, to_mm, progress)
        self._settle(progress)
        self._rest_mm, self._slack_taken_up = self._read_back(to_mm), True
        return self._rest_mm

    def _run(self, from_mm: float, to_mm: float, progress: Progress) -> None:
        self._check(progress)
        self._controller.start_move(self._zero_mm + to_mm)
        seconds = abs(to_mm - from_mm) / self._controller.speed_mm_s + self._controller.ramp_s
        self._wait(f"its move to {to_mm:g} mm", seconds, progress)

    def _wait(self, task: str, expected_s: float, progress: Progress) -> None:
        allowed_s = expected_s * SPARE_FACTOR + SPARE_S
        deadline = time.monotonic() + allowed_s
        while True:
            late = time.monotonic() > deadline
            self._check(progress)
            if not self._controller.busy():
                self._check(progress)
                return
            if late:
                raise self._controller.fault(
                    f"did not finish {task} in {allowed_s:.0f} s. Check its motor's power and that nothing blocks it."
                )
            time.sleep(POLL_S)

    def _settle(self, progress: Progress) -> None:
        deadline = time.monotonic() + self._settings.settle_s
        while (left_s := deadline - time.monotonic()) > 0:
            self._check(progress)
            time.sleep(min(left_s, POLL_S))

    def _read_back(self, expected_mm: float | None) -> float:
        found_mm = self._controller.link.agreed(self._controller.position_mm) - self._zero_mm
        if expected_mm is not None and abs(found_mm - expected_mm) > self._settings.tolerance_mm:
            raise self._controller.fault(
                f"is at {found_mm:.3f} mm, but should be at {expected_mm:.3f} mm. "
                "It was blocked, moved or reset. Clear its path and home it again."
            )
        return found_mm

    def _check(self, progress: Progress) -> None:
        progress.check()
        if self._stop_asked:
            raise Cancelled

    @contextmanager
    def _motion(self) -> Iterator[None]:
        """However the block is left, the carriage is then at rest, or the error says that it may not be."""
        try:
            try:
                with self._stopping:
                    self._stop_asked, self._moving = False, True
                yield
            finally:
                with self._stopping:
                    self._moving = False
            if self._stop_asked:
                raise Cancelled
        except BaseException as cause:
            # A brake from another thread can make the controller complain; that is no fault.
            self._halt(cause)
            if self._stop_asked and isinstance(cause, DeviceError):
                raise Cancelled from cause
            raise

    def _halt(self, cause: BaseException) -> None:
        """The stage stays homed only after a clean stop of a healthy move."""
        trusted = self.homed and not isinstance(cause, DeviceError)
        self._rest_mm, self._slack_taken_up = None, False
        try:
            self._controller.halt()
        except DeviceError as failure:
            reason = cause if isinstance(cause, DeviceError) else failure
            raise DeviceError(f"{reason} It could not be stopped: if it is still moving, cut its power.") from cause
        if trusted:
            with suppress(DeviceError):
                self._rest_mm = self._read_back(None)
