"""Every motor approaches, settles, reads back, keeps deadlines and stops in the same way."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nelu3d.core.errors import Cancelled, DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.serial_link import POLL_S
from nelu3d.drivers.stage.contract import require_homed, require_one_turn, require_within
from nelu3d.drivers.stage.controller import Controller

SPARE_FACTOR = 1.5
SPARE_S = 3.0


class MotorAxis:
    """Positions are in the axis's unit. 0 lies one run-up past home, so that it too can be reached from below."""

    def __init__(self, controller: Controller[Any], prompt: Callable[[str], None]) -> None:
        self._controller, self._prompt = controller, prompt
        self._axis = controller.axis
        self._zero = 0.0  # position 0, as the controller counts
        self._rest: float | None = None  # where the motor was left; None until it is homed
        self._backlash_taken_up = False
        self._talking = threading.RLock()
        self._stopping = threading.RLock()  # keeps a brake from reaching the controller after its move has ended
        self._moving = False
        self._stop_asked = False

    @property
    def homed(self) -> bool:
        return self._rest is not None

    def home(self, progress: Progress) -> None:
        progress.check()
        with self._talking:
            self._rest = None
            with self._motion():
                self._controller.start_homing()
                self._wait("homing", self._controller.homing_s, progress)
                self._zero = self._controller.link.ask_until_stable(self._controller.position) + self._axis.approach
                self._arrive(-self._axis.approach, 0.0, progress)

    def stop(self) -> None:
        """The move that this ends raises `Cancelled`, or a `DeviceError` if the motor could not be stopped."""
        with self._stopping:
            if self._moving:
                self._stop_asked = True
                with suppress(DeviceError):
                    self._controller.brake()
        with self._talking:
            pass  # the moving thread lets go once the motor is at rest

    def close(self) -> None:
        self.stop()
        with self._talking:
            self._rest = None
            self._controller.close()

    def _move(self, position: float, progress: Progress) -> float:
        progress.check()
        with self._talking:
            here = self._position()
            with self._motion():
                run_up = position - self._axis.approach
                onward = self._backlash_taken_up and position >= here
                if here > run_up and not onward:
                    self._run(here, run_up, progress)
                    here = self._read_back(run_up)
                return self._arrive(here, position, progress)

    def _position(self) -> float:
        with self._talking:
            require_homed(self.homed, self._axis.device)
            try:
                # One reading is enough when it is the very one that was agreed before.
                found = self._controller.position() - self._zero
                return found if found == self._rest else self._read_back(self._rest)
            except DeviceError:
                self._rest = None
                raise

    def _arrive(self, start: float, end: float, progress: Progress) -> float:
        self._run(start, end, progress)
        self._settle(progress)
        self._rest, self._backlash_taken_up = self._read_back(end), True
        return self._rest

    def _run(self, start: float, end: float, progress: Progress) -> None:
        self._check(progress)
        self._controller.start_move(self._zero + end)
        seconds = abs(end - start) / self._controller.speed + self._controller.ramp_s
        self._wait(f"its move to {end:g} {self._axis.unit}", seconds, progress)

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
                    f"did not finish {task} in {allowed_s:.0f} s", "Check its motor's power and that nothing blocks it."
                )
            time.sleep(POLL_S)

    def _settle(self, progress: Progress) -> None:
        deadline = time.monotonic() + self._axis.settle_s
        while (left_s := deadline - time.monotonic()) > 0:
            self._check(progress)
            time.sleep(min(left_s, POLL_S))

    def _read_back(self, expected: float | None) -> float:
        found, unit = self._controller.link.ask_until_stable(self._controller.position) - self._zero, self._axis.unit
        if expected is not None and abs(found - expected) > max(self._axis.tolerance, self._controller.step):
            raise self._controller.fault(
                f"is at {found:.3f} {unit}, but should be at {expected:.3f} {unit}. It was blocked, moved or reset",
                "Clear its path and home it again.",
            )
        return found

    def _check(self, progress: Progress) -> None:
        progress.check()
        if self._stop_asked:
            raise Cancelled

    @contextmanager
    def _motion(self) -> Iterator[None]:
        """However the block is left, the motor is then at rest, or the error says that it may not be."""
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
        """The axis stays homed only after a clean stop of a healthy move."""
        trusted = self.homed and not isinstance(cause, DeviceError)
        self._rest, self._backlash_taken_up = None, False
        try:
            self._controller.halt()
        except DeviceError as failure:
            reason = cause if isinstance(cause, DeviceError) else failure
            raise DeviceError(
                f"{reason.cause} It could not be stopped.", f"If it is still moving, cut its power. {reason.remedy}"
            ) from cause
        if trusted:
            with suppress(DeviceError):
                self._rest = self._read_back(None)


class MotorStage(MotorAxis):
    def __init__(self, controller: Controller[Any], prompt: Callable[[str], None]) -> None:
        super().__init__(controller, prompt)
        self.travel_mm = self._axis.travel - self._axis.approach

    def home(self, progress: Progress) -> None:
        progress.check()
        if not self._controller.finds_home:  # No lock is held yet, so a window may call `stop` meanwhile.
            self._prompt("Put the stage's carriage at the start of its travel, against the same mark every time.")
        super().home(progress)

    def move_to(self, position_mm: float, progress: Progress) -> float:
        require_within(position_mm, self.travel_mm)
        return self._move(position_mm, progress)

    def position_mm(self) -> float:
        return self._position()


class MotorTurntable(MotorAxis):
    @property
    def keeps_zero(self) -> bool:
        return self._controller.finds_home

    def home(self, progress: Progress) -> None:
        progress.check()
        if self._controller.is_locked:
            self._prompt(
                "The turntable's controller is locked until its stage is homed. Check that the table can turn freely, "
                "and go on to unlock it. The stage will not move."
            )
        super().home(progress)

    def turn_to(self, angle_deg: float, progress: Progress) -> float:
        require_one_turn(angle_deg)
        return self._move(angle_deg, progress)

    def angle_deg(self) -> float:
        return self._position()
