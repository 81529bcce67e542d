"""An open rig with its profile, and the one door through which its devices are used."""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from nelu3d.drivers.rig import DeviceName, Prompt, Rig, open_rig
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.patterns import PatternSet, make_patterns

from nelu3d.core.errors import Cancelled, DeviceError, Refusal
from nelu3d.core.progress import Progress

# What a virtual rig's calibration depends on. Its faults are left out: a real rig does not announce a bump either.
_VIRTUAL_BUILD = ("kind", "seed", "scale", "baseline_mm", "baseline_deg", "camera_distortion")

log = logging.getLogger(__name__)


def virtual_film(profile: RigProfile) -> PatternSet | None:
    """What is on a virtual analog projector's slide. A real one's is whatever was printed."""
    if not (profile.virtual and profile.is_strobe):
        return None
    film = make_patterns(profile.patterns, profile.virtual.projector_width, profile.virtual.projector_height)
    if len(film.images) != 1:
        raise Refusal('An analog projector holds one film. Set patterns.family = "spiral", or patterns.count = 1.')
    return film


def rig_for(profile: RigProfile, prompt: Prompt) -> Rig:
    film = virtual_film(profile)
    return open_rig(profile, prompt, film.images[0] if film else None)


class Station:
    def __init__(self, rig: Rig, profile: RigProfile) -> None:
        self.rig, self.profile = rig, profile
        self.photographer = Photographer(rig, profile)
        self.may_move = False
        self._lock = threading.RLock()
        self._running: list[Progress] = []
        self._closed = False

    @contextmanager
    def using(self, progress: Progress | None, *devices: DeviceName) -> Iterator[Progress]:
        """Hold the devices against other threads. Whatever goes wrong, the stage stops and the light goes off."""
        progress = progress or Progress()
        with self._lock:
            if self._closed:
                raise Cancelled
            self._running.append(progress)
            try:
                self.rig.require(devices)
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
        self.rig.halt()

    def close(self) -> None:
        self._closed = True
        if self._running:
            self.stop()
        with self._lock:
            self.rig.disconnect()

    def change(self, rig: Rig, profile: RigProfile) -> None:
        with self.using(None):
            before = self.photographer
            if rig is not self.rig:
                self.rig.disconnect()
                self.may_move = False
            self.rig, self.profile, self.photographer = rig, profile, Photographer(rig, profile)
            self.photographer.exposure_us = before.exposure_us

    def move_to(self, position_mm: float, progress: Progress | None = None) -> float:
        """Home first if need be. Returns the position read back."""
        if not self.may_move:
            raise Refusal("The stage may not move until you have agreed. Clear its path, and then allow it to move.")
        travel_mm = self.profile.travel_mm
        if not 0 <= position_mm <= travel_mm:
            raise Refusal(f"The stage cannot go to {position_mm:g} mm. Choose a position from 0 to {travel_mm:g} mm.")
        with self.using(progress, "stage") as progress:
            stage = self.rig.stage
            if not stage.homed:
                log.info("Homing")
                stage.home(progress)
            reached_mm = stage.move_to(position_mm, progress)
            log.info("Stage at %.4f mm", reached_mm)
            return reached_mm

    def depends_on(self) -> dict[str, str]:
        """What a calibration made now would depend on. Exposure and gain are not among these."""
        with self.looking(None):
            camera = self.rig.camera.info
            left, top, width, height = camera.region
            facts = {
                "camera": f"{camera.model} {camera.serial}",
                "camera's region": f"{width} x {height} at {left}, {top}",
                "pixel format": camera.pixel_format,
                "projector": "a strobe",
            }
            if not self.profile.is_strobe:
                slides = self.photographer.slides
                facts["projector"] = f"{slides.mode.width} x {slides.mode.height} at {slides.mode.refresh_hz:.0f} Hz"
                facts["pattern set"] = f"{slides.patterns.name} ({slides.patterns.fingerprint})"
            elif film := virtual_film(self.profile):
                facts["film"] = f"{film.name} ({film.fingerprint})"
            if virtual := self.profile.virtual:
                facts |= {f"virtual {key}": str(getattr(virtual, key)) for key in _VIRTUAL_BUILD}
            return facts

    def _make_safe(self, error: BaseException) -> None:
        self.rig.halt()
        self.rig.darken()
        self.photographer.forget()
        if isinstance(error, DeviceError):
            self.may_move = False  # a stage that was reset has to home again, which is a new move to agree to
            self.rig.disconnect(["camera", "stage"])
        expected = isinstance(error, Refusal | Cancelled | KeyboardInterrupt)
        log.error("Stopped: %s", str(error) or type(error).__name__, exc_info=not expected)
