"""Where the light disagrees with the corners: a projector that moved, or a hand in front of the board."""

from dataclasses import replace

import cv2
import numpy as np

from nelu3d.calibration.camera.adjustment import Adjusted, adjust
from nelu3d.calibration.camera.bundle import Bundle
from nelu3d.calibration.camera.priors import Priors
from nelu3d.calibration.light.agreement import Agreement
from nelu3d.calibration.light.photographs import Photographs
from nelu3d.calibration.poses.sightings import MIN_STOPS
from nelu3d.core.errors import Action, Refusal

_CELLS = 24, 18  # across and down the image
_MIN_HIDDEN_MISFIT = 0.1  # of colour
_MAX_HIDDEN = 0.3  # a stop that is wrong over more than this has some other fault


def find_moved_stops(agreement: Agreement, fit: Adjusted, min_shift_px: float) -> set[int]:
    """Find the stops at which the light is not where the other stops' light and its own corners put it."""
    held = replace(fit.problem, priors=Priors(fit.bundle.shared, {}), light=None)
    by_corners, beam = adjust(held, fit.bundle, 2), agreement.beam_of(fit.bundle)
    (shifts_px, light_sigma_px), stops = agreement.shifts_px(by_corners.bundle), np.array(agreement.stops)
    known = np.isfinite(shifts_px)
    if known.sum() < 4:
        return set()
    shifts_px, stops = shifts_px[known], stops[known]
    # The light's centre has taken up a part of any shift, which leaves a trend through the depth.
    depths = beam.coordinates(fit.bundle.centres_mm[stops])[:, 2]
    gaps = depths[:, None] - depths
    apart = np.abs(gaps) > 0.2 * np.ptp(depths)
    shifts_px -= np.median((shifts_px[:, None] - shifts_px)[apart] / gaps[apart]) * depths
    sigma_px = np.sqrt(by_corners.pose_covariance[stops, 5, 5]) * beam.parallax / fit.bundle.pixel_mm
    min_limit_px = max(2 * by_corners.reprojection_px, min_shift_px)
    limit_px = np.maximum(5 * np.maximum(sigma_px, light_sigma_px[known]), min_limit_px)
    return set(stops[np.abs(shifts_px - np.median(shifts_px)) > limit_px].tolist())


def require_still_projector(moved: set[int], photographs: Photographs) -> None:
    """A board that moved spoils one stop. A projector that moved spoils all that follow, and every later scan."""
    count, ordered = len(photographs.stops), sorted(moved)
    if count - 1 in moved or 1 in np.diff(ordered) or len(moved) > min(1 + count // 12, count - MIN_STOPS):
        raise Refusal(
            f"The light is not where it should be at stop {', '.join(map(photographs.name, ordered[:8]))}. The "
            "projector or the camera moved during the sweep, or the board moved while it was photographed.",
            "Fasten them, let the projector warm up, and sweep again.",
            Action.calibrate,
        )


def find_hidden_parts(agreement: Agreement, bundle: Bundle) -> dict[int, np.ndarray]:
    """Map coarsely where in the image something hid or shaded the board, for each stop at which anything did."""
    plain = agreement.catch(bundle)
    sizes, sound = np.linalg.norm(plain.downweight_outliers().residuals(), axis=-1), plain.weight > 0.3
    if not sound.any():
        return {}
    wrong, hidden = sizes > max(8 * np.median(sizes[sound]), _MIN_HIDDEN_MISFIT), {}
    limits = (0, bundle.camera.height), (0, bundle.camera.width)
    for stop, pixels, here, off in zip(agreement.stops, plain.pixels, sound, wrong, strict=True):
        every, bad = (np.histogramdd(pixels[chosen, ::-1], _CELLS[::-1], limits)[0] for chosen in (here, here & off))
        cells = (bad > every / 2) & (bad > 1)
        if 0 < cells.sum() < _MAX_HIDDEN * np.count_nonzero(every):
            hidden[stop] = cv2.dilate(cells.view(np.uint8), None).view(np.bool_)
    return hidden
