"""From a recorded sweep to a checked calibration."""

import math
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from nelu3d.calibration.camera.bundle import STAGE_PITCH
from nelu3d.calibration.field.gathering import Unexplained
from nelu3d.calibration.field.training import Learnt, learn_along_light_rays
from nelu3d.calibration.field.volume import bound_volume, describe_thin_places
from nelu3d.calibration.light.disturbances import require_still_projector
from nelu3d.calibration.light.joint import adjust_with_light
from nelu3d.calibration.light.stops import Stops
from nelu3d.calibration.poses.known_board import shape_of
from nelu3d.calibration.poses.tracking import Track, require_sure_lengths, track_sweep
from nelu3d.calibration.settings import DEFAULTS, FitSettings
from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.light_faults import blaming_the_light
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Sweep
from nelu3d.core.version import VERSION
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.field.colour_field import ColourField
from nelu3d.reconstruction.settings import Coordinates

_DENSE_STEP_PX = 3  # the most that the light may move between stops on plain coordinates
_STOPS_TO_BLAME = 6  # that are searched for a fault of the light
_AMPLE = 2  # times as many stops are advised, since the fewest leave holes in scans


def fit_sweep(
    folder: Path,
    progress: Progress | None = None,
    device: str = "auto",
    coordinates: Coordinates | None = None,
    settings: FitSettings = DEFAULTS,
) -> Calibration:
    """By default the field is learnt on light-ray coordinates and, if those fail on a dense sweep, on plain ones.

    Only plain coordinates use the `device`.
    """
    progress, sweep = progress or Progress(), Sweep.open(folder)
    some = sweep.stops[:: len(sweep.stops) // _STOPS_TO_BLAME + 1]
    with blaming_the_light(Capture.read(stop.folder) for stop in some):
        return _fit(sweep, progress, device, coordinates, settings)


def _fit(
    sweep: Sweep, progress: Progress, device: str, coordinates: Coordinates | None, settings: FitSettings
) -> Calibration:
    track = track_sweep(sweep, progress)
    stage = track.fit.problem.stage
    if coordinates == Coordinates.plain and not stage:
        raise Refusal("Plain coordinates need a sweep on a stage.", "Use light-ray coordinates for poses set by hand.")
    stops = adjust_with_light(track, settings, progress)
    dense = math.ceil(np.ptp(stops.bundle.centres_mm[: len(track.stops), 2]) * stops.w_per_mm / _DENSE_STEP_PX)
    if coordinates != Coordinates.plain:
        require_still_projector(stops.moved, stops.photographs)
        require_sure_lengths(stops.track.fit, sweep.camera is not None, settings.worst_length_uncertainty)
        try:
            return _make_calibration(stops, learn_along_light_rays(stops, progress))
        except Unexplained as failure:
            if not stage:
                raise
            if coordinates or len(track.stops) < dense:
                advice = f"If the light does not spread from one lens, record {_AMPLE * dense} stops or more."
                raise failure.within(after=advice) from failure
    try:
        return _fit_plain_field(stops, track, device, progress)
    except Unexplained as failure:
        raise failure.within(after=f"Plain coordinates need {_AMPLE * dense} stops or more.") from failure


def _fit_plain_field(stops: Stops, by_corners: Track, device: str, progress: Progress) -> Calibration:
    from nelu3d.calibration.field.plain import assume_light_along_stage, learn_plain_field

    stops = assume_light_along_stage(stops, by_corners)
    return _make_calibration(stops, learn_plain_field(stops, device, progress))


def _make_calibration(stops: Stops, learnt: Learnt) -> Calibration:
    track, bundle, typical, validation = stops.track, stops.bundle, stops.photographs.typical, learnt.validation
    stage, volume, left_out = track.fit.problem.stage, bound_volume(stops), track.left_out | learnt.left_out
    travel_mm = np.ptp(stage.travel_mm(bundle)) if stage else 0
    response = replace(stops.photographs.response, noise_gain=validation.noise_gain)
    summary = CalibrationSummary(
        id=uuid.uuid4().hex[:12],
        created=datetime.now(UTC),
        version=VERSION,
        camera=bundle.camera.to_json(),
        patterns=stops.photographs.patterns,
        channels=learnt.field.shape.channels,
        pattern_set=typical.info.pattern_set,
        rig=typical.info.rig,
        stops=len(track.stops) - len(learnt.left_out),
        stops_left_out=left_out,
        reprojection_px=track.fit.reprojection_px,
        scale_verified=track.scale_verified,
        pixel_mm=bundle.pixel_mm,
        repeatability_mm=validation.error_mm,
        checked_stops=validation.stops,
        volume_corners_mm=volume.corners_mm.tolist(),
        thin=describe_thin_places(stops, volume),
        coordinates=Coordinates.light_ray if isinstance(learnt.field, ColourField) else Coordinates.plain,
        camera_gamma=response.exponent,
        board_bow_mm=bundle.bow_mm,
        stage_pitch_deg=math.degrees(np.linalg.norm(bundle.shared[STAGE_PITCH]) * travel_mm),
        lamp_variation=learnt.lamp_variation,
        finer_patterns=stops.photographs.patterns - stops.usual_patterns,
        board_shape=shape_of(bundle),
        simulated=typical.info.simulated,
    )
    return Calibration(
        summary,
        learnt.field,
        learnt.known,
        learnt.light_rays,
        volume,
        validation.blur_variance_px,
        response,
        stops.photographs.fingerprint(),
    )
