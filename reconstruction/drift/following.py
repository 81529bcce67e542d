"""Drift is judged here: the calibration holds, can be corrected, is wrong, or could not be checked."""

import logging
from dataclasses import replace

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.geometry.rigid import transform_points
from nelu3d.reconstruction.drift.comparison import PatternShift, TileComparison, find_striped
from nelu3d.reconstruction.drift.landmarks import has_every_edge_moved
from nelu3d.reconstruction.drift.light_geometry import Readings, parallax_px_per_mm, rays_through
from nelu3d.reconstruction.drift.locating import Located, locate
from nelu3d.reconstruction.drift.motion import ProjectorMotion, fit_motion
from nelu3d.reconstruction.drift.relighting import relight, relight_fixtures
from nelu3d.reconstruction.drift.rivals import only_the_projector_explains
from nelu3d.reconstruction.drift.tiles import MIN_TILES, Tiles
from nelu3d.reconstruction.drift.verdict import Drift, Verdict, default_limit_mm
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.observations.same_rig import require_same_rig, with_shared_patterns

_NEGLIGIBLE = 1 / 3  # share of the drift limit below which a shift is not corrected
_HIDDEN_SHARE = 0.5  # the middle share of the volume's width and height, which objects are expected to hide
_MAX_SLANT_CHANGE = 0.06  # relative change in a tile's stripe gradient, within which it shows the same surface
_MIN_SHARE_SEEN = 0.1  # of the reference, before different patterns on it are blamed on the projector

log = logging.getLogger(__name__)


def check_drift(capture: Capture, calibration: Calibration) -> Drift:
    """Measure drift against the capture's own empty scene, and refuse a drift that cannot be corrected."""
    limit_mm = capture.info.drift_limit_mm or default_limit_mm(calibration.summary)
    if capture.empty is None:
        return Drift(Verdict.unseen, limit_mm)
    capture, calibration = with_shared_patterns(capture, calibration)
    assert capture.empty
    drift = measure_drift(capture, capture.empty, calibration, limit_mm)
    if drift.failed:
        raise Refusal(
            f"The scan disagrees with its empty scene. {drift.text}",
            "Restore the calibration or calibrate again, and then scan again. If only the background has moved, remove "
            "the scan's folder named empty.",
            Action.restore,
        )
    if drift.empty and (drift.shift_mm or 0) > calibration.summary.pixel_mm:
        empty = relight_fixtures(drift.empty, capture.empty, calibration, drift.corrected(calibration))
        return replace(drift, empty=empty)
    return drift


def measure_drift(capture: Capture, reference: Capture, calibration: Calibration, limit_mm: float) -> Drift:
    calibration = calibration.without_finer  # the tiles are binned, and cannot resolve the finer patterns
    require_same_rig(capture.without_finer(), calibration)
    require_same_rig(reference.without_finer(), calibration, "empty scene")
    reference = calibration.response.linearise(reference)
    drift = _judge(cut_tiles(capture, calibration), reference, calibration, limit_mm)
    tied = reference.info.reference_for == calibration.summary.id
    return replace(drift, tied=tied, of_another_calibration=bool(reference.info.reference_for) and not tied)


def is_unmoved(capture: Capture, other: Capture, calibration: Calibration, limit_mm: float) -> bool | None:
    """Say whether the patterns lie in the same place on the background that both show, or None if unknown."""
    if capture.white.shape != other.white.shape:  # a colour camera's black or grey frames are read as mono
        return None
    _, shift_mm, sigma_mm = _compare(cut_tiles(capture, calibration), cut_tiles(other, calibration), calibration)
    if shift_mm is None:
        return None
    return True if shift_mm + sigma_mm < limit_mm / 2 else False if shift_mm > 3 * sigma_mm else None


def can_be_reference(empty: Capture, calibration: Calibration) -> bool:
    """Say whether enough of an empty scene is lit away from the middle of the volume, which objects will hide."""
    tiles, corners_mm = cut_tiles(empty, calibration), calibration.volume.corners_mm
    outline = corners_mm[:, :2] / corners_mm[:, 2:]
    places = rays_through(calibration.camera, tiles.centres_px)[find_striped(tiles), :2]
    aside = (np.abs(places - outline.mean(0)) > _HIDDEN_SHARE * np.ptp(outline, axis=0) / 2).any(1)
    return bool(np.count_nonzero(aside) >= 2 * MIN_TILES)


def cut_tiles(capture: Capture, calibration: Calibration) -> Tiles:
    return Tiles.of(calibration.response.linearise(replace(capture, empty=None).without_finer()), calibration.binning)


def _judge(now: Tiles, reference: Capture, calibration: Calibration, limit_mm: float) -> Drift:
    then = cut_tiles(reference, calibration)
    comparison, shift_mm, sigma_mm = _compare(now, then, calibration)
    if shift_mm is not None and shift_mm <= max(_NEGLIGIBLE * limit_mm, 3 * sigma_mm):
        sure = shift_mm + 2 * sigma_mm <= limit_mm
        return Drift(Verdict.steady, limit_mm, shift_mm) if sure else Drift(Verdict.unseen, limit_mm)
    if rough := comparison.rough_shift:  # noise shrinks it, so it can only prove that the patterns have moved
        shift_mm, sigma_mm = _convert_to_depth(rough, calibration)
        return Drift(Verdict.changed if shift_mm > limit_mm + 3 * sigma_mm else Verdict.unseen, limit_mm)
    usable = find_striped(then)
    if len(candidates := np.intersect1d(comparison.even, usable)) < MIN_TILES:
        return Drift(Verdict.unseen, limit_mm)

    before, after = locate(then, candidates, calibration), locate(now, candidates, calibration)
    motion, empty = _follow(before, after, then, reference, calibration, limit_mm)
    if empty and has_every_edge_moved(now.light, then.light):
        empty = None
    # Only the light's place was fitted. The relit reference shows whether its shape is still the same.
    if motion and empty and _compare(now, cut_tiles(empty, calibration), calibration)[1] is not None:
        return Drift(Verdict.corrected, limit_mm, motion.shift_mm, motion=motion, empty=empty)
    if shift_mm is not None:
        if motion:  # a distant backdrop shows less of a slide than the volume suffers
            shift_mm = max(shift_mm, motion.shift_mm)
        return Drift(Verdict.steady if shift_mm <= limit_mm else Verdict.moved, limit_mm, shift_mm)
    backdrop = np.setdiff1d(np.intersect1d(comparison.as_bright, usable), _find_new_objects(before, after, calibration))
    if len(backdrop) < max(MIN_TILES, _MIN_SHARE_SEEN * len(usable)):
        return Drift(Verdict.unseen, limit_mm)
    if motion and not empty and motion.shift_mm > max(limit_mm, 3 * motion.sigma_mm):
        return Drift(Verdict.moved, limit_mm, motion.shift_mm)
    return Drift(Verdict.changed, limit_mm)


def _compare(now: Tiles, then: Tiles, calibration: Calibration) -> tuple[TileComparison, float | None, float]:
    """Return the comparison, and its shift and sigma as errors of depth in the middle of the volume."""
    parallax = parallax_px_per_mm(calibration)
    comparison = TileComparison.of(now, then, parallax / np.linalg.norm(parallax))
    shift = comparison.shift
    log.info("%d tiles look alike in the flash. %s", len(comparison.even), shift)
    return (comparison, *_convert_to_depth(shift, calibration)) if shift else (comparison, None, np.inf)


def _convert_to_depth(shift: PatternShift, calibration: Calibration) -> tuple[float, float]:
    px_per_mm = float(np.linalg.norm(parallax_px_per_mm(calibration)))
    return shift.rms_px / px_per_mm, shift.sigma_px / px_per_mm


def _follow(
    before: Located, after: Located, tiles: Tiles, reference: Capture, calibration: Calibration, limit_mm: float
) -> tuple[ProjectorMotion | None, Capture | None]:
    """Fit the projector's motion. Also return the relit reference if the fit is sure enough to correct a scan."""
    _, first, second = np.intersect1d(before.which, after.which, return_indices=True)
    gradient = before.gradient[first]
    same = np.linalg.norm(after.gradient[second] - gradient, axis=1) < _MAX_SLANT_CHANGE * np.linalg.norm(
        gradient, axis=1
    )
    if np.count_nonzero(same) < MIN_TILES:
        return None, None
    old, new = before.part(first[same]), after.part(second[same])
    then, now = (Readings(calibration, each.rays, each.w) for each in (old, new))
    motion = fit_motion(then.points_mm, now, np.hypot(old.sigma, new.sigma))
    log.info("From %d tiles: %.3f mm, sigma %.3f mm", len(old.w), motion.shift_mm, motion.sigma_mm)
    if 1.5 * motion.sigma_mm > min(limit_mm, motion.shift_mm):
        return motion, None
    if not only_the_projector_explains(motion, then, old.gradient, new.w - old.w):
        return motion, None

    every = Readings(calibration, before.rays, before.w)
    shifts_w = every.offsets_w(transform_points(every.points_mm, motion.calibrated_from_camera))
    sources_px = before.gradient * (shifts_w / np.sum(before.gradient**2, 1))[:, None]
    return motion, relight(reference, tiles.centres_px[before.which], sources_px)


def _find_new_objects(before: Located, after: Located, calibration: Calibration) -> np.ndarray:
    """Find the tiles that show something in the volume now, but did not before."""
    was, now = (
        each.which[calibration.volume.contains(each.rays, calibration.light_rays.depth_mm(each.rays, each.w), 0.2)]
        for each in (before, after)
    )
    return np.setdiff1d(now, was)
