"""Open a rig's devices and use them safely: one thread at a time, no motion without consent, and safe after a fault."""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from nelu3d.core.errors import Action, Cancelled, DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.devices import DEVICES, DeviceName, Devices, Prompt, open_devices
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.screen_photographer import ScreenPhotographer
from nelu3d.scanner.acquisition.strobe_photographer import StrobePhotographer
from nelu3d.scanner.patterns import PatternSet, make_patterns

log = logging.getLogger(__name__)
# What a virtual rig's calibration depends on. Its faults are left out: a real rig does not announce a bump either.
_VIRTUAL_BUILD = ("kind", "seed", "scale", "baseline_mm", "baseline_deg", "camera_distortion")


class DeviceGuard:
    def __init__(self, devices: Devices, profile: RigProfile) -> None:
        self.devices, self.profile = devices, profile
        self.photographer = create_photographer(devices, profile)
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
        """Cancel whatever is using the devices, and halt them. Any thread may call it."""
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
            self.devices, self.profile, self.photographer = devices, profile, create_photographer(devices, profile)
            self.photographer.exposure_us = before.exposure_us
            if (profile.projector, profile.virtual) == (before.profile.projector, before.profile.virtual):
                self.photographer.pulses = before.pulses

    @property
    def device_names(self) -> tuple[DeviceName, ...]:
        """Return the devices that a calibration needs."""
        return tuple(name for name in DEVICES if name != "stage" or self.profile.has_stage)

    def require_stage(self) -> None:
        if not self.profile.has_stage:
            raise Refusal("This rig has no stage.", "Prop the board by hand, or add a [stage] table to the profile.")

    def allow_motion(self) -> None:
        log.info("The stage may move")
        self.may_move = True

    def move_to(self, position_mm: float, progress: Progress | None = None) -> float:
        """Home first if need be, and return the position read back."""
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
        """Return what a calibration made now would depend on. Exposure and gain are not among these."""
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


def create_devices(profile: RigProfile, prompt: Prompt) -> Devices:
    film = _make_virtual_film(profile)
    return open_devices(profile, prompt, film.images[0] if film else None)


def create_photographer(devices: Devices, profile: RigProfile) -> Photographer:
    return (StrobePhotographer if profile.is_strobe else ScreenPhotographer)(
        devices, profile, describe_virtual_build(profile)
    )


def needs_other_devices(before: RigProfile, after: RigProfile) -> bool:
    """Return whether an edit of the profile touches what the devices were opened with."""
    tables = [
        "virtual",
        *(["board"] if after.virtual else [*DEVICES, "turntable"]),
        *(["patterns"] if after.is_strobe else []),
    ]
    return any(getattr(before, table) != getattr(after, table) for table in tables)


def describe_virtual_build(profile: RigProfile) -> dict[str, str]:
    """Return what a calibration depends on that only a virtual rig can tell."""
    if not profile.virtual:
        return {}
    facts = {"film": f"{film.name} ({film.fingerprint})"} if (film := _make_virtual_film(profile)) else {}
    return facts | {f"virtual {key}": str(getattr(profile.virtual, key)) for key in _VIRTUAL_BUILD}


def _make_virtual_film(profile: RigProfile) -> PatternSet | None:
    """Return what is on a virtual analog projector's slide. A real one's is whatever was printed."""
    if not (profile.virtual and profile.is_strobe):
        return None
    film = make_patterns(profile.patterns, profile.virtual.projector_width, profile.virtual.projector_height)
    if len(film.images) != 1:
        raise Refusal("An analog projector holds one film.", 'Set patterns.family = "spiral", or patterns.count = 1.')
    return film
