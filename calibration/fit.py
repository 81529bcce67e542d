"""From a recorded sweep to a checked calibration."""

import math
import uuid
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import torch
from nelu3d.calibration.field.denoising import denoise
from nelu3d.calibration.field.gathering import Unexplained, gather
from nelu3d.calibration.field.layout import lay_out, w_per_mm
from nelu3d.calibration.field.learnt import Learnt
from nelu3d.calibration.field.plain import learn_plainly
from nelu3d.calibration.field.projector_centre import find_lens
from nelu3d.calibration.field.stops import Stops
from nelu3d.calibration.field.training import train_field
from nelu3d.calibration.field.validation import UnseenStop
from nelu3d.calibration.poses.tracking import track_sweep
from nelu3d.reconstruction.compute.devices import choose_device
from nelu3d.reconstruction.field.calibration import Calibration, baked
from nelu3d.reconstruction.methods import Coordinates

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Sweep
from nelu3d.core.version import VERSION

_LEAST_STOPS = 4
_WORST_REPEATABILITY_PX = 2
_DENSE_STEP_PX = 3  # the most that the light may move between stops on plain coordinates


def fit_sweep(
    folder: Path, progress: Progress | None = None, device: str = "auto", coordinates: Coordinates | None = None
) -> Calibration:
    """By default the field is learnt on light-ray coordinates and, if those fail on a dense sweep, on plain ones."""
    progress, trained_on = progress or Progress(), choose_device(device)
    track = track_sweep(Sweep.open(folder), progress)
    if len(track.stops) < _LEAST_STOPS:
        raise Refusal(f"The sweep has {len(track.stops)} usable stops. Record at least {_LEAST_STOPS}; 12 is better.")
    stops = Stops(track)
    lens = find_lens(stops, progress)
    scale = w_per_mm(stops, lens)
    dense = math.ceil(np.ptp(stops.centres_mm[:, 2]) * scale / _DENSE_STEP_PX)
    if coordinates != Coordinates.plain:
        try:
            return _checked(stops, _learn_along_light_rays(stops, lens, trained_on, progress), progress)
        except Unexplained as failure:
            if coordinates or len(stops) < dense:
                raise Unexplained(
                    f"{failure} If the light does not spread from one lens, record {dense} stops or more."
                ) from failure
    try:
        return _checked(stops, learn_plainly(stops, scale, trained_on, progress), progress)
    except Unexplained as failure:
        raise Unexplained(f"{failure} Plain coordinates need {dense} stops or more.") from failure


def _learn_along_light_rays(stops: Stops, lens: np.ndarray, device: torch.device, progress: Progress) -> Learnt:
    layout = lay_out(stops, lens, w_per_mm(stops, lens))
    gathered = gather(stops, layout, progress)
    evidence, size = gathered.evidence, (layout.rows, layout.columns)
    coefficients = evidence.solve().reshape(*size, *evidence.moments.shape[1:])
    denoise(coefficients, evidence.gram[:, 0, 0].reshape(size), list(gathered.unseen.values()))
    return Learnt(
        train_field(coefficients, evidence.gram, device, progress),
        evidence.known().reshape(size),
        layout.light_rays(stops),
        sorted(gathered.unseen),
        gathered.left_out,
        float(np.std(gathered.gains)),
    )


def _checked(stops: Stops, learnt: Learnt, progress: Progress) -> Calibration:
    table, track, volume = baked(learnt.field, learnt.known, learnt.light_rays), stops.track, stops.volume()
    checks, blurs = [], []
    for index in progress.track("Checking on unseen stops", learnt.unseen):
        unseen = UnseenStop.of(stops, index)
        checks.append(unseen.error(table))
        blurs.append(unseen.blur_variance_px(table))
    repeatability_mm = float(np.mean([check.error_mm for check in checks]))
    if not repeatability_mm <= _WORST_REPEATABILITY_PX * stops.pixel_mm:
        raise Unexplained(
            f"The calibration misplaces stops that it has not seen by {repeatability_mm:.2f} mm; the limit is "
            f"{_WORST_REPEATABILITY_PX * stops.pixel_mm:.2f} mm, two camera pixels. Check that the camera, projector "
            "and board are rigid, that the patterns are in focus, and that their stripes cross the line from camera "
            "to projector. Then sweep again."
        )
    summary = CalibrationSummary(
        id=uuid.uuid4().hex[:12],
        created=datetime.now(UTC),
        version=VERSION,
        camera=track.camera.to_json(),
        patterns=len(stops.first.patterns),
        channels=learnt.field.shape.channels,
        pattern_set=stops.first.info.pattern_set,
        rig=stops.first.info.rig,
        stops=len(stops) - len(learnt.left_out),
        stops_left_out=track.left_out | learnt.left_out,
        reprojection_px=track.motion.reprojection_px,
        scale_verified=track.motion.scale_verified,
        pixel_mm=stops.pixel_mm,
        repeatability_mm=repeatability_mm,
        checked_stops=checks,
        volume_corners_mm=volume.corners_mm.tolist(),
        coordinates=Coordinates.light_ray if table.open_ended else Coordinates.plain,
        board_bow_mm=stops.bow_mm(),
        stage_pitch_deg=math.degrees(np.linalg.norm(np.ptp(track.motion.tip, axis=0))),
        lamp_variation=learnt.lamp_variation,
    )
    return Calibration(summary, learnt.field, learnt.known, learnt.light_rays, volume, float(np.median(blurs)))
