"""Safe use of the devices: one thread at a time, no motion without consent, and a safe state after any fault."""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from nelu3d.core.errors import Action, Cancelled, DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.devices import DEVICES, DeviceName, Devices
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.acquisition.assembly import photographer_for

log = logging.getLogger(__name__)


class DeviceGuard:
    def __init__(self, devices: Devices, profile: RigProfile) -> None:
        self.devices, self.profile = devices, profile
        self.photographer = photographer_for(devices, profile)
        self.may_move = False
        self._lock = threading.RLock()
        self._running: list[Progress] = []
        self._closed = False

    @contextmanager
    def using(self, progress: Progress | None, *names: DeviceName) -> Iterator[Progress]:
        """Hold the devices against other threads. Whatever goes wrong, the stage stops and the light goes off."""
        progress = progress or Progress()
        with self._lock:
            if self._closed:
                raise Cancelled
            self._running.append(progress)
            try:
                if "stage" in names:
                    self.require_stage()
                self.devices.require(names)
                yield progress
            except BaseException as error:
                if len(self._running) == 1:
                    self._make_safe(error)
                raise
            finally:
                self._running.pop()

    def looking(self, progress: Progress | None) -> AbstractContextManager[Progress]:
        return self.using(progress, "camera", "projector")

    def stop(self) -> None:
        """Cancel whatever is using the devices, and halt them. Safe from any thread."""
        for progress in list(self._running):
            progress.cancel()
        self.devices.halt()

    def close(self) -> None:
        self._closed = True
        if self._running:
            self.stop()
        with self._lock:
            self.devices.disconnect()

    def change(self, devices: Devices, profile: RigProfile) -> None:
        with self.using(None):
            before = self.photographer
            if devices is not self.devices:
                self.devices.disconnect()
                self.may_move = False
            self.devices, self.profile, self.photographer = devices, profile, photographer_for(devices, profile)
            self.photographer.exposure_us = before.exposure_us

    @property
    def device_names(self) -> tuple[DeviceName, ...]:
        """Those that a calibration needs."""
        return tuple(name for name in DEVICES if name != "stage" or self.profile.has_stage)

    def require_stage(self) -> None:
        if not self.profile.has_stage:
            raise Refusal("This rig has no stage.", "Prop the board by hand, or add a [stage] table to the profile.")

    def allow_motion(self) -> None:
        log.info("The stage may move")
        self.may_move = True

    def move_to(self, position_mm: float, progress: Progress | None = None) -> float:
        """Home first if need be. Returns the position read back."""
        self.require_stage()
        if not self.may_move:
            raise Refusal(
                "The stage may not move until you have agreed.",
                "Clear its path, and then allow it to move.",
                Action.allow_motion,
            )
        travel_mm = self.profile.travel_mm
        if not 0 <= position_mm <= travel_mm:
            raise Refusal(
                f"The stage cannot go to {position_mm:g} mm.", f"Choose a position from 0 to {travel_mm:g} mm."
            )
        with self.using(progress, "stage") as progress:
            stage = self.devices.stage
            if not stage.homed:
                log.info("Homing")
                stage.home(progress)
            reached_mm = stage.move_to(position_mm, progress)
            log.info("Stage at %.4f mm", reached_mm)
            return reached_mm

    def depends_on(self) -> dict[str, str]:
        """What a calibration made now would depend on. Exposure and gain are not among these."""
        with self.looking(None):
            return self.photographer.rig_facts()

    def _make_safe(self, error: BaseException) -> None:
        self.devices.halt()
        self.devices.darken()
        self.photographer.forget()
        if isinstance(error, DeviceError):
            self.may_move = False  # a stage that was reset has to home again, which is a new move to agree to
            self.devices.disconnect(["camera", "stage", "turntable"])
        expected = isinstance(error, Refusal | Cancelled | KeyboardInterrupt)
        log.error("Stopped: %s", str(error) or type(error).__name__, exc_info=not expected)
