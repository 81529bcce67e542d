"""Recording a burst with the analog projector: a folder of scan folders, each of one pattern and one flash."""

import math
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import cast

from core.capture import Capture, CaptureInfo
from core.errors import DeviceError, Refusal
from core.files import atomic
from core.limits import MAX_FRAMES, require_count, require_disk
from core.progress import Progress
from drivers.projector.contract import StrobeProjector
from drivers.projector.strobe import RISE_US, SHORTEST_FLASH_US
from profiles.rig import RigProfile
from profiles.strobe import StrobeSettings
from scanner.acquisition.photographer import Photographer
from scanner.sequence_folder import EMPTY, Burst
from scanner.sequence_spool import Spool, finish_burst, holding

USUAL_RATE_HZ = 200.0
LED_DUTY = 0.25  # of the bundled sketch
VIRTUAL_GAP_US = 50


class IncompleteBurst(DeviceError):
    """Frames were lost. The sound ones are kept, and `burst` says how many."""

    def __init__(self, message: str, burst: Burst) -> None:
        super().__init__(message)
        self.burst = burst


def record_burst(
    photographer: Photographer,
    folder: Path,
    frames: int,
    progress: Progress,
    *,
    rate_hz: float | None = None,
    labels: CaptureInfo | None = None,
    empty: Capture | None = None,
) -> Burst:
    """Record into a new folder, as 00000/, 00001/, ... Call it while holding the devices.

    `rate_hz` is in pairs a second: by default 200, or what the camera's readout allows. `labels` gives the part, the
    operator and the note. The folder fills in place, so that an interruption loses nothing: `finish_burst` goes on.
    """
    profile, camera = photographer.profile, photographer.rig.camera
    _require_possible(profile, frames, rate_hz)
    if folder.exists():
        raise Refusal(f"{folder} already exists. Choose another name for the burst.")
    period_us = _expose(photographer, rate_hz, progress)
    pattern, flash = photographer.flashes(1, progress)
    require_disk(folder, 2.05 * (frames + 2) * flash.nbytes, f"A burst of {frames:,} frames")
    info = (labels or CaptureInfo()).model_copy(
        update={
            "exposure_us": photographer.exposure_us,
            "gain_db": photographer.gain_db,
            "black_level": camera.info.black_level,
            "clip_level": camera.info.clip_level,
            "pattern_set": "film",
            "time": datetime.now().astimezone(),
        }
    )
    delay_us = max(math.ceil(photographer.exposure_us), SHORTEST_FLASH_US) + _gap_us(profile)
    asked = Burst(asked=frames, period_us=period_us, flash_delay_us=delay_us)
    with atomic(folder) as draft:
        Spool.create(draft, asked, info, camera.info.pixel_format, pattern, flash)
        if empty:
            empty.write(draft / EMPTY)
    with holding(folder):
        fault = _record(photographer, Spool(folder), progress)
        burst = finish_burst(folder, progress)
    if fault or burst.kept < frames:
        cause = fault or "Triggers were lost and others were added. Check the trigger cable's ground and shielding."
        raise IncompleteBurst(
            f"{cause} {burst.kept:,} of {frames:,} frames are sound, and are kept in {folder}.", burst
        )
    return burst


def _require_possible(profile: RigProfile, frames: int, rate_hz: float | None) -> None:
    if not profile.is_strobe:
        raise Refusal("A burst needs the analog projector, which lights a frame with one pattern. Scan without frames.")
    if frames < 1:
        raise Refusal(f"A burst cannot have {frames} frames. Ask for 1 or more.")
    require_count(frames, MAX_FRAMES, "frames", "The burst")
    fastest_hz = 1e6 / _shortest_period_us(profile, profile.exposure.exposure_us or SHORTEST_FLASH_US)
    if rate_hz is not None and not 1 / 60 <= rate_hz <= fastest_hz:
        raise Refusal(
            f"This rig records from one frame a minute to {math.floor(fastest_hz)} a second, not {rate_hz:g}. "
            "Choose such a rate, or lower projector.readout_us or exposure.exposure_us in the profile."
        )


def _gap_us(profile: RigProfile) -> float:
    """The dark time between two flashes."""
    settings = profile.projector
    return RISE_US + settings.readout_us if isinstance(settings, StrobeSettings) else VIRTUAL_GAP_US


def _shortest_period_us(profile: RigProfile, exposure_us: float) -> float:
    flash_us = max(math.ceil(exposure_us), SHORTEST_FLASH_US)
    return max(2 * (flash_us + _gap_us(profile)), flash_us / LED_DUTY)


def _expose(photographer: Photographer, rate_hz: float | None, progress: Progress) -> int:
    """Set the best exposure that fits the rate, and return the period. Darkness is no fault: a part may yet fall in."""
    profile = photographer.profile
    exposure = photographer.expose(progress)
    if exposure.brightness.clips:
        exposure.require_usable()
    period_us = math.ceil(1e6 / (rate_hz or USUAL_RATE_HZ))
    if _shortest_period_us(profile, photographer.exposure_us) > period_us:
        fitting_us = 0.99 * min(period_us / 2 - _gap_us(profile), period_us * LED_DUTY)  # cameras round up, too
        if not profile.exposure.exposure_us and (rate_hz or fitting_us >= SHORTEST_FLASH_US):
            photographer.set_exposure(math.floor(fitting_us))
    return period_us if rate_hz else max(period_us, math.ceil(_shortest_period_us(profile, photographer.exposure_us)))


def _record(photographer: Photographer, spool: Spool, progress: Progress) -> str:
    """Returns what went wrong with the devices, if anything did."""
    strobe, burst = cast(StrobeProjector, photographer.rig.projector), spool.header.burst
    started: list[datetime] = []

    def fire() -> None:
        strobe.fire(burst.asked, photographer.exposure_us, burst.period_us)
        started.append(datetime.now().astimezone())

    try:
        with spool.writing() as write:
            try:
                for index, image in enumerate(photographer.rig.camera.grab_triggered(2 * burst.asked, fire)):
                    write(image)
                    if index % 2:
                        progress.report("Recording", index // 2 + 1, burst.asked)
            finally:
                with suppress(DeviceError):  # a strobe that does not answer turns itself off
                    strobe.off()
    except DeviceError as error:
        spool.close(started[0] if started else None, counted=False)
        return str(error)
    spool.close(started[0], counted=True)
    return ""
