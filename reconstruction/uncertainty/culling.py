"""Points are left out here if they are too uncertain, or if full resolution shows them to be unsound."""

import math

import cv2
import numpy as np

from nelu3d.reconstruction.image_formation.depth_map import label_pieces, link_pixels
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.observations.neighbourhoods import dilate, local_mean
from nelu3d.reconstruction.observations.status import PixelStatus, mark_dropped
from nelu3d.reconstruction.settings import ScreeningSettings
from nelu3d.reconstruction.stereo.screening import measure_misfit, runs_backwards
from nelu3d.reconstruction.uncertainty.sigma import Uncertainty

_HIGHLIGHT_PX = 15  # the side of a square around a clipped pixel
_MAX_BLIND = 0.7  # share of that square that may be too clipped to tell any depth
_AROUND_PX = 11  # the side of a square around any pixel
_MAX_UNCERTAIN = 0.55  # share of that square; beside a straight border it is under a half
_USUAL_RADIAN_W = 5.0  # of the default three waves
_RIM_PX = 2
_MIN_RIM_BRIGHTNESS = 0.4  # over that of the brightest pixel nearby


def screen_surface(
    estimate: Estimate,
    depth_mm: np.ndarray,
    normals: np.ndarray,
    uncertainty: Uncertainty,
    status: np.ndarray,
    settings: ScreeningSettings,
) -> np.ndarray:
    """Return the status, with the pixels dropped that full resolution shows to be unsound."""
    view, misfit = estimate.view, measure_misfit(estimate, settings)
    present = np.isfinite(misfit)
    misfit = local_mean(np.minimum(misfit, 4 * settings.worst_misfit), present, 3)
    # A small highlight is held in place by the surface around it. A broad one is not.
    blind = view.observations.clipped_to_fewer_than(2)
    blind &= local_mean(blind.astype(np.float32), present, _HIGHLIGHT_PX) > _MAX_BLIND
    misfits = ~present | (misfit > 2 * settings.worst_misfit)
    # The finer the waves, the smaller the error that is a sign of trouble.
    max_sigma = settings.most_sigma * min(math.sqrt(view.radian_w / _USUAL_RADIAN_W), 2)
    uncertain = ~(uncertainty.rejection_sigma < max_sigma)
    if view.table.phase_stepped:  # where no stripes show, the surface has only been carried on from around
        uncertain |= uncertainty.terms["noise"] > settings.most_phase_noise * view.radian_w
    # An island among uncertain points has passed by luck.
    uncertain |= local_mean(uncertain.astype(np.float32), present, _AROUND_PX) > _MAX_UNCERTAIN
    overexposed = (blind | misfits | uncertain) & view.observations.white_clipped()
    status = mark_dropped(status, overexposed, PixelStatus.clipped)
    status = mark_dropped(status, misfits, PixelStatus.no_match)
    status = mark_dropped(status, runs_backwards(estimate), PixelStatus.too_steep)

    # A pixel on a silhouette mixes two surfaces, or lies beyond its own.
    right, below = link_pixels(depth_mm, view.pixel_angle)
    whole = np.zeros(status.shape, bool)
    whole[1:-1, 1:-1] = right[1:-1, 1:] & right[1:-1, :-1] & below[1:, 1:-1] & below[:-1, 1:-1]
    if view.table.phase_stepped:  # they are found even in the faint light that the lens spreads past a silhouette
        surface = (status == PixelStatus.measured) & whole
        whole &= ~past_silhouettes(surface, view.observations.signal * estimate.linearised().contrast)
    status = mark_dropped(status, ~whole | np.isnan(normals[..., 0]), PixelStatus.on_an_edge)
    status = mark_dropped(status, uncertain, PixelStatus.too_uncertain)
    if view.table.phase_stepped:  # sharpening and compression leave threads of stripes beside an edge
        broad = cv2.morphologyEx((status == PixelStatus.measured).view(np.uint8), cv2.MORPH_OPEN, None)
        status = mark_dropped(status, broad == 0, PixelStatus.on_an_edge)
    return drop_specks(status, depth_mm, view.pixel_angle, settings)


def past_silhouettes(present: np.ndarray, direct: np.ndarray) -> np.ndarray:
    """Mark the pixels that only the lens's blur has lit. They continue the surface past its edge."""
    rim = dilate(~present, _RIM_PX)
    return rim & (direct < _MIN_RIM_BRIGHTNESS * cv2.dilate(direct, None, iterations=_RIM_PX))


def drop_specks(
    status: np.ndarray, depth_mm: np.ndarray, pixel_angle: float, settings: ScreeningSettings
) -> np.ndarray:
    """Drop the pieces of measured surface that are too small to be told from false matches."""
    labels = label_pieces(np.where(status == PixelStatus.measured, depth_mm, np.nan), pixel_angle)
    specks = (np.bincount(labels.ravel()) < settings.least_piece_px)[labels] & (labels > 0)
    return mark_dropped(status, specks, PixelStatus.ambiguous)
