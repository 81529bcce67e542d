"""Recording a burst with the analog projector: a folder of scan folders, each of one pattern and one flash."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.files import atomic
from nelu3d.core.json_files import write_json
from nelu3d.core.limits import MAX_FRAMES, require_count, require_disk
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.contract import Camera, RawCamera, RawFrame
from nelu3d.drivers.projector.strobe import MIN_FLASH_US, RISE_US
from nelu3d.profiles.projector import StrobeSettings
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.strobe_photographer import StrobePhotographer
from nelu3d.scanner.sequence.folder import EMPTY, TAKEN, Burst
from nelu3d.scanner.sequence.spool import UNPACKED_AT_ONCE, Packing, Spool, finish_burst, holding, pack
from nelu3d.scanner.workspace.history import ScanRecord

USUAL_RATE_HZ = 200.0
LED_DUTY = 0.25  # of the bundled sketch
VIRTUAL_GAP_US = 50


class IncompleteBurst(DeviceError):
    """Frames were lost. The sound ones are kept, and `burst` says how many."""

    def __init__(self, cause: str, remedy: str, burst: Burst) -> None:
        super().__init__(cause, remedy)
        self.burst = burst


def record_burst(
    photographer: Photographer,
    folder: Path,
    frames: int,
    progress: Progress,
    *,
    rate_hz: float | None = None,
    taken: ScanRecord | None = None,
    empty: Capture | None = None,
) -> Burst:
    """Record into a new folder, as 00000/, 00001/, ... Call it while holding the devices.

    `rate_hz` is in pairs a second: by default 200, or what the camera's readout allows. `taken` names the calibration
    and the part. The folder fills in place, so that an interruption loses nothing: `finish_burst` goes on.
    """
    photographer = require_strobe(photographer)
    profile, camera = photographer.profile, photographer.devices.camera
    _require_possible(profile, frames, rate_hz)
    if folder.exists():
        raise Refusal(f"{folder} already exists.", "Choose another name for the burst.")
    period_us = _expose(photographer, rate_hz, progress)
    strobe = photographer.strobe
    trial = list(_grab_triggered(camera, 2, lambda: strobe.fire(1, photographer.exposure_us)))
    packing = Packing.of(trial[0])
    pattern, flash = (packing.unpack(pack(image)) for image in trial)
    require_disk(folder, 2.05 * (frames + 1 + UNPACKED_AT_ONCE) * flash.nbytes, f"A burst of {frames:,} frames")
    info = photographer.capture_info(datetime.now().astimezone()).model_copy(update=taken.labels if taken else {})
    delay_us = max(math.ceil(photographer.exposure_us), MIN_FLASH_US) + _gap_us(profile)
    asked = Burst(asked=frames, period_us=period_us, flash_delay_us=delay_us)
    with atomic(folder, only_copy=True) as draft:
        Spool.create(draft, asked, info, packing, pattern, flash)
        if taken:
            write_json(draft / TAKEN, taken.model_dump(mode="json"))
        if empty:
            empty.write(draft / EMPTY)
    with holding(folder):
        fault = _record(photographer, Spool(folder), progress)
        burst = finish_burst(folder, progress)
    if fault or burst.kept < frames:
        cause = fault or "Triggers were lost and others were added. Check the trigger cable's ground and shielding."
        raise IncompleteBurst(
            cause, f"{burst.kept:,} of {frames:,} frames are usable, and are kept in {folder}.", burst
        )
    return burst


def require_strobe(photographer: Photographer) -> StrobePhotographer:
    if isinstance(photographer, StrobePhotographer):
        return photographer
    raise Refusal("A burst needs the analog projector, which lights a frame with one pattern.", "Take a single scan.")


def _require_possible(profile: RigProfile, frames: int, rate_hz: float | None) -> None:
    if frames < 1:
        raise Refusal(f"A burst cannot have {frames} frames.", "Ask for 1 or more.")
    require_count(frames, MAX_FRAMES, "frames", "The burst")
    fastest_hz = 1e6 / _min_period_us(profile, profile.exposure.exposure_us or MIN_FLASH_US)
    if rate_hz is not None and not 1 / 60 <= rate_hz <= fastest_hz:
        raise Refusal(
            f"This rig records from one frame a minute to {math.floor(fastest_hz)} a second, not {rate_hz:g}.",
            "Choose such a rate, or lower projector.readout_us or exposure.exposure_us in the profile.",
        )


def _gap_us(profile: RigProfile) -> float:
    """Return the dark time between two flashes."""
    settings = profile.projector
    return RISE_US + settings.readout_us if isinstance(settings, StrobeSettings) else VIRTUAL_GAP_US


def _min_period_us(profile: RigProfile, exposure_us: float) -> float:
    flash_us = max(math.ceil(exposure_us), MIN_FLASH_US)
    return max(2 * (flash_us + _gap_us(profile)), flash_us / LED_DUTY)


def _expose(photographer: Photographer, rate_hz: float | None, progress: Progress) -> int:
    """Set the best exposure that fits the rate, and return the period. Darkness is no fault: a part may yet fall in."""
    profile = photographer.profile
    exposure = photographer.expose(progress)
    if exposure.brightness.clips:
        exposure.require_usable()
    period_us = math.ceil(1e6 / (rate_hz or USUAL_RATE_HZ))
    if _min_period_us(profile, photographer.exposure_us) > period_us:
        fitting_us = 0.99 * min(period_us / 2 - _gap_us(profile), period_us * LED_DUTY)  # cameras round up, too
        if not profile.exposure.exposure_us and (rate_hz or fitting_us >= MIN_FLASH_US):
            photographer.set_exposure(math.floor(fitting_us))
    return period_us if rate_hz else max(period_us, math.ceil(_min_period_us(profile, photographer.exposure_us)))


def _grab_triggered(camera: Camera, count: int, fire: Callable[[], None]) -> Iterator[RawFrame | np.ndarray]:
    return camera.grab_raw(count, fire) if isinstance(camera, RawCamera) else camera.grab_triggered(count, fire)


def _record(photographer: StrobePhotographer, spool: Spool, progress: Progress) -> str:
    """Return what went wrong with the devices, if anything did."""
    strobe, burst = photographer.strobe, spool.header.burst
    started: list[datetime] = []

    def fire() -> None:
        strobe.fire(burst.asked, photographer.exposure_us, burst.period_us)
        started.append(datetime.now().astimezone())

    try:
        with spool.writing() as write:
            try:
                for index, image in enumerate(_grab_triggered(photographer.devices.camera, 2 * burst.asked, fire)):
                    write(pack(image))
                    if index % 2:
                        progress.report("Recording", index // 2 + 1, burst.asked)
            finally:
                with suppress(DeviceError):  # a strobe that does not answer turns itself off
                    strobe.off()
    except DeviceError as error:
        spool.close(started[0] if started else None, counted=False)
        return error.text
    spool.close(started[0], counted=True)
    return ""
