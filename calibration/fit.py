"""From a recorded sweep to a checked calibration."""

import uuid
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from calibration.checking import UnseenStop
from calibration.denoising import denoise
from calibration.gathering import gather
from calibration.layout import lay_out
from calibration.lens import find_lens
from calibration.stops import Stops
from calibration.tracking import track_sweep
from calibration.training import train_field
from core.calibration_summary import CalibrationSummary
from core.errors import Refusal
from core.progress import Progress
from core.sweep import Sweep
from core.version import VERSION
from reconstruction.calibration import Calibration
from reconstruction.colour_table import ColourTable
from reconstruction.devices import choose_device

_LEAST_STOPS = 4
_WORST_REPEATABILITY_PX = 2


def fit_sweep(folder: Path, progress: Progress | None = None, device: str = "auto") -> Calibration:
    progress, trained_on = progress or Progress(), choose_device(device)
    track = track_sweep(Sweep.open(folder), progress)
    if len(track.stops) < _LEAST_STOPS:
        raise Refusal(f"The sweep has {len(track.stops)} usable stops. Record at least {_LEAST_STOPS}; 12 is better.")
    stops = Stops(track)
    progress.report("Finding the light's source", 0, 2)
    lens = find_lens(stops)
    progress.report("Finding the light's source", 1, 2)
    layout = lay_out(stops, lens)
    progress.report("Finding the light's source", 2, 2)
    gathered = gather(stops, layout, progress)
    evidence, size = gathered.evidence, (layout.rows, layout.columns)
    coefficients = evidence.solve().reshape(*size, *evidence.moments.shape[1:])
    denoise(coefficients, evidence.gram[:, 0, 0].reshape(size), list(gathered.unseen.values()))
    field = train_field(coefficients, evidence.gram, trained_on, progress)
    table = ColourTable(field.bake(), evidence.known().reshape(size), layout.light_rays(stops))

    checks, blurs = [], []
    for index in progress.track("Checking on unseen stops", sorted(gathered.unseen)):
        unseen = UnseenStop.of(stops, index)
        checks.append(unseen.error(table))
        blurs.append(unseen.blur_variance_px(table))
    repeatability_mm = float(np.mean([check.error_mm for check in checks]))
    if not repeatability_mm <= _WORST_REPEATABILITY_PX * stops.pixel_mm:
        raise Refusal(
            f"The calibration misplaces stops that it has not seen by {repeatability_mm:.2f} mm; the limit is "
            f"{_WORST_REPEATABILITY_PX * stops.pixel_mm:.2f} mm, two camera pixels. Check that the camera, projector "
            "and board are rigid, that the patterns are in focus, and that their stripes cross the line from camera "
            "to projector. Then sweep again."
        )
    volume = stops.volume()
    summary = CalibrationSummary(
        id=uuid.uuid4().hex[:12],
        created=datetime.now(UTC),
        version=VERSION,
        camera=track.camera.to_json(),
        patterns=len(stops.first.patterns),
        channels=field.shape.channels,
        pattern_set=stops.first.info.pattern_set,
        stops=len(stops) - len(gathered.left_out),
        stops_left_out=track.left_out | gathered.left_out,
        reprojection_px=track.motion.reprojection_px,
        scale_verified=track.motion.scale_verified,
        pixel_mm=stops.pixel_mm,
        repeatability_mm=repeatability_mm,
        checked_stops=checks,
        volume_corners_mm=volume.corners_mm.tolist(),
    )
    return Calibration(summary, field, table.known, table.light_rays, volume, float(np.median(blurs)))
