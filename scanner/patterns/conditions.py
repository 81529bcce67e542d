"""What a calibrated rig does to a pattern, found by comparing the stripes that it learnt with those that it showed."""

from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import least_squares

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.sweep import Sweep
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.observations.noise import Noise
from nelu3d.reconstruction.observations.normalised import Observations
from nelu3d.scanner.patterns.optimise import Conditions
from nelu3d.scanner.patterns.sets import make_patterns, stripe_index
from nelu3d.scanner.workspace.workspace import Workspace

_SAMPLES, _REACH = 1200, 0.6  # along a line through the middle of the volume, over this share of its width
_SUBSTEPS = 4  # in a projector pixel
_MAX_MISFIT = 0.04  # of white
_CAMERA_PIXELS_PER_PERIOD, _BLURS_PER_PERIOD, _MIN_PERIOD_PX = 7, 14, 8


def measure_rig_conditions(workspace: Workspace, rig: str, width: int, height: int) -> Conditions:
    """Measure them from the rig's active calibration. The size is the projector's."""
    file, kept = workspace.rig(rig), workspace.calibrations(rig).active()
    advice = "Calibrate it, or give the blur, the noise and the depth range yourself."
    if kept is None or not kept.sweep_folder.is_dir():
        raise Refusal(
            f"The rig {file.name} has no calibration with a sweep to measure its blur and noise.",
            advice,
            Action.calibrate,
        )
    settings = file.read().patterns
    shown = make_patterns(settings, width, height)
    if shown.fingerprint not in kept.state.depends_on.get("pattern set", ""):
        raise Refusal(
            f"The rig {file.name} was calibrated with other patterns, or at another size.", advice, Action.calibrate
        )
    return measure_conditions(kept.loaded().without_finer, kept.sweep_folder, shown.images, settings.angle_deg)


def measure_conditions(
    calibration: Calibration, sweep: Path, shown: tuple[np.ndarray, ...], angle_deg: float
) -> Conditions:
    """`shown` are the images with which the sweep was recorded. They must be grey stripes."""
    if any(image.ndim > 2 for image in shown) or calibration.summary.patterns != len(shown):
        raise _unmeasurable()
    index = stripe_index(shown[0].shape[1], shown[0].shape[0], angle_deg).ravel()
    profiles = np.array([np.bincount(index, image.ravel()) / np.bincount(index).clip(1) / 255 for image in shown])
    seen, per_w, length_px = max(
        (_sample_line(calibration, axis) for axis in (0, 1)), key=lambda line: np.diff(line[0]).var()
    )
    along = np.linspace(-1, 1, _SAMPLES)

    def predicted(terms: np.ndarray) -> np.ndarray:
        gamma, blur_px, *place = terms
        light = gaussian_filter1d(np.repeat(profiles ** abs(gamma), _SUBSTEPS, 1), abs(blur_px) * _SUBSTEPS + 0.01)
        at = (np.polynomial.polynomial.polyval(along, place) + 0.5) * _SUBSTEPS - 0.5
        return np.array([np.interp(at, np.arange(len(row)), row) for row in light])

    # From the middle outwards, since perspective and distortion put the ends out of step with any straight guess.
    terms = np.array([2.2, 1, *_locate_roughly(profiles**2.2, seen[:, np.abs(along) < 0.5]), 0, 0])
    for reach in (0.5, 0.75, 1):
        fit = least_squares(
            lambda x, part: (predicted(x) - seen)[:, part].ravel(), terms, args=[np.abs(along) <= reach]
        )
        terms = fit.x
    if not fit.fun.std() < _MAX_MISFIT:
        raise _unmeasurable()

    per_column = np.gradient(seen, np.polynomial.polynomial.polyval(along, terms[2:]), axis=1)
    columns_per_w = abs((per_column * per_w).sum() / (per_column**2).sum())
    blur_px, camera_pixel_px = abs(terms[1]), 2 * abs(terms[3]) / length_px
    period_px = max(_CAMERA_PIXELS_PER_PERIOD * camera_pixel_px, _BLURS_PER_PERIOD * blur_px, _MIN_PERIOD_PX)
    return Conditions(
        blur_px=round(float(blur_px), 2),
        noise=max(round(_measure_noise(sweep), 4), 1e-4),
        gamma=round(abs(float(terms[0])), 2),
        disparity_px=round(columns_per_w * np.ptp(calibration.light_rays.w_range)),
        shortest_period_px=round(period_px),
    )


def _sample_line(calibration: Calibration, axis: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return colours (k, n) along one board axis, their change with w, and the line's length in camera pixels."""
    corners_mm, summary = calibration.volume.corners_mm, calibration.summary
    span_mm = _REACH * (corners_mm[3 if axis else 1] - corners_mm[0])
    points_mm = corners_mm.mean(0) + np.linspace(-0.5, 0.5, _SAMPLES)[:, None] * span_mm
    rays, depth_mm = (points_mm / points_mm[:, 2:]).astype(np.float32), points_mm[:, 2].astype(np.float32)
    light_rays = calibration.light_rays
    sampled = calibration.table.sample(light_rays.lines(rays), light_rays.w_at(rays, depth_mm))
    colour, per_w = (part.reshape(_SAMPLES, summary.patterns, -1).mean(2).T for part in sampled[:2])
    return colour, per_w, float(np.linalg.norm(span_mm)) / summary.pixel_mm


def _locate_roughly(light: np.ndarray, middle: np.ndarray) -> tuple[float, float]:
    """Return the projector column at the line's centre, and the signed columns from there to its end."""
    best, light, middle = (-1.0, 0.0, 0.0), light.astype(np.float32), np.ascontiguousarray(middle, np.float32)
    for width in np.unique(np.geomspace(max(light.shape[1] / 30, 8), light.shape[1] * 0.9, 500).astype(int)):
        piece = cv2.resize(middle, (int(width), len(middle)), interpolation=cv2.INTER_AREA)
        for sense in (1, -1):
            scores = cv2.matchTemplate(light, piece[:, ::sense].copy(), cv2.TM_CCOEFF_NORMED)[0]
            best = max(best, (float(scores.max()), float(scores.argmax() + (width - 1) / 2), float(sense * width)))
    return best[1:]


def _measure_noise(sweep: Path) -> float:
    """Return the noise of one pixel on the white board, as a share of white."""
    stops = Sweep.open(sweep).stops
    capture = Capture.read(stops[len(stops) // 2].folder)
    ratio = Observations.of(capture, Noise.of(capture)).signal_to_noise
    return 1 / float(np.percentile(ratio, 90))


def _unmeasurable() -> Refusal:
    return Refusal(
        "The rig's blur cannot be measured, because it was not calibrated with grey stripes at the profile's angle.",
        'Calibrate with patterns.family = "waves", or give the blur, the noise and the depth range yourself.',
    )
