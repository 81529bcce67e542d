"""Deciding which pixels were really measured. A hole is always better than a plausible wrong surface."""

import functools
import math
from dataclasses import replace

import cv2
import numpy as np

from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.meshing.surface import links, pieces
from nelu3d.reconstruction.observations.contrast import local_mean
from nelu3d.reconstruction.observations.normalised import Observations
from nelu3d.reconstruction.observations.status import PixelStatus, dropped
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate
from nelu3d.reconstruction.settings import ScreeningSettings
from nelu3d.reconstruction.stereo.rivals import beside_the_unknown, outbid
from nelu3d.reconstruction.uncertainty.sigma import Uncertainty

_MOST_EXCUSED = 3.0  # a whole scan may misfit by this factor, as a real camera's does, before it counts against it
_CLEAR_UNIQUENESS, _LEAST_CLEAR_SHARE = 0.5, 0.15  # of a piece, whose thin parts are held by its broad ones
_CLEAR_MISFIT, _CLEAR_TINT = 1.5, 0.04  # with grey stray light only, since that of any colour could explain any match
_SURE_UNIQUENESS, _LEAST_EXPLAINED = 0.6, 0.3
_COST_OF_BOUNCE, _COST_OF_TINT, _COST_MARGIN = 4.0, 20.0, 1.0  # in units of misfit
_MOST_SEAMLESS = 0.2  # share of a piece's outline
_BREAK = 3.0  # times the sharper of the stripes' usual bends
_MOST_BACKWARDS, _MOST_UNOPPOSED = 0.5, 0.9  # shares of a piece
_BACKWARDS_COSINE = -0.5  # not 0, since the stripes need not be square to the baseline
_TELLING_SPAN = 0.2  # of the field's width; no false match keeps up for so long
_LEAST_LIGHT_SLOPE = 0.1  # of the speed at which the pattern runs across a facing surface
_HIGHLIGHT_PX, _MOST_BLIND = 15, 0.7  # a square, and the share of it that may be too clipped to tell any depth
_MOST_OF_USUAL = 5.0
_AROUND_PX, _MOST_UNCERTAIN = (
    11,
    0.55,
)  # a square, and a share of its points; beside a straight border it is under a half
_USUAL_RADIAN_W = 5.0  # of the default three waves
_RIM_PX, _DIM = 2, 0.4  # the second against the brightest pixel nearby
_SHADOW_COLOUR = 0.6
_BOX = np.ones((3, 3), np.uint8)


def misfit_of(estimate: Estimate, settings: ScreeningSettings) -> np.ndarray:
    """Squared sigmas for each channel between the photographs and the surface, relative to the scan's usual level."""
    linearisation = Linearisation.of(estimate.view, estimate.w, estimate.ambient, settings.model_sigma)
    misfit = (linearisation.misfit + linearisation.information * (linearisation.w - estimate.w) ** 2) / len(
        estimate.ambient.gains
    )
    sample = misfit[::3, ::3][np.isfinite(misfit[::3, ::3])]
    return misfit / np.float32(np.clip(np.median(sample) / 0.6 if len(sample) else 1, 1, _MOST_EXCUSED))


def screen_matches(
    estimate: Estimate, uniqueness: np.ndarray, lit: np.ndarray, settings: ScreeningSettings
) -> np.ndarray:
    """The status of each lit binned pixel of the search, wherever in space it was matched."""
    view, w = estimate.view, estimate.w
    status = np.zeros(w.shape, np.uint8)
    misfit, lit = misfit_of(estimate, settings), lit & _projected(view)
    present = np.isfinite(misfit)
    status[local_mean(uniqueness, present, 3) < settings.least_uniqueness] = PixelStatus.ambiguous
    status[
        ~present | (local_mean(np.minimum(misfit, 3 * settings.worst_misfit), present, 5) > settings.worst_misfit)
    ] = PixelStatus.no_match

    greyed = replace(estimate, ambient=estimate.ambient.without_offsets())
    unaided = local_mean(np.minimum(misfit_of(greyed, settings), 3 * settings.worst_misfit), present, 5)
    tint = _tint(greyed)
    tinted = tint > max(_CLEAR_TINT, 2 * np.percentile(tint[present], 15)) if present.any() else present
    unopposed = beside_the_unknown(view, w)
    status = dropped(status, tinted & unopposed, PixelStatus.ambiguous)

    depth_mm = np.where(status, np.nan, view.table.light_rays.depth_mm(view.rays, w))
    labels = pieces(depth_mm, view.pixel_angle)
    count = labels.max() + 1

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels.ravel(), values.ravel(), count)

    area = np.maximum(total(present), 1)
    u = np.nan_to_num(view.texels(w)[0]).astype(float) / view.table.known.shape[1]
    span = np.sqrt(12 * np.maximum(total(u**2) / area - (total(u) / area) ** 2, 0))
    outline, seams = _outlines(labels, view.observations, lit)
    clear = (uniqueness > _CLEAR_UNIQUENESS) & (unaided < _CLEAR_MISFIT) & ~tinted
    rejected = (area < settings.least_piece_px) | (total(clear) < _LEAST_CLEAR_SHARE * area)
    rejected |= total(_pattern_gradient(estimate)[1]) > _MOST_BACKWARDS * area
    rejected |= (total(seams) > _MOST_SEAMLESS * total(outline)) & (span < _TELLING_SPAN)
    # A wall whose own light is off the field matches in slivers along the field's edge.
    rejected |= (total(unopposed) > _MOST_UNOPPOSED * area) & (span < _TELLING_SPAN / 5)
    # Among the many false pieces of a scan that matches nothing, a few always pass by luck.
    rejected[0] = True
    certain = ~rejected & (total(uniqueness) > _SURE_UNIQUENESS * area) & (span > _TELLING_SPAN / 5)
    if area[~rejected].sum() < _LEAST_EXPLAINED * np.count_nonzero(lit) and not certain.any():
        rejected[:] = True
    status[rejected[labels] & (status == PixelStatus.measured)] = PixelStatus.ambiguous
    cost = _COST_OF_BOUNCE * estimate.ambient.bounced + unaided + _COST_OF_TINT * tint
    status[outbid(view, np.where(status == PixelStatus.measured, w, np.nan), cost, _COST_MARGIN)] = (
        PixelStatus.ambiguous
    )
    status[(status != PixelStatus.measured) & view.observations.white_clipped()] = PixelStatus.clipped
    return status


def _tint(estimate: Estimate) -> np.ndarray:
    """The residual colour that the pixels around share. Unlike a misfit, it shows even where each is mostly noise."""
    view, ambient, shape = estimate.view, estimate.ambient, estimate.w.shape
    direct, _, known = view.table.sample(view.lines.reshape(-1, 4), estimate.w.ravel())
    expected = ambient.mix(direct.reshape(ambient.tint.shape), view.table.mean)
    residuals = (view.observations.colour / ambient.gains - expected).clip(-0.5, 0.5)
    usable = known.reshape(shape) & ~view.observations.white_clipped()
    return np.sqrt(np.mean([local_mean(residual, usable, 7) ** 2 for residual in np.moveaxis(residuals, -1, 0)], 0))


def _pattern_gradient(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """How fast the pattern runs across the image, against a surface that faces the camera, and where it runs backwards.

    It runs backwards only on a surface that faces away from the projector, which no light can reach. Such a match
    has read a nearly symmetric pattern in mirror image.
    """
    lines, facing = estimate.view.lines, estimate.view.texel_steps[0]
    across, down = (facing[axis] + lines[..., 2] * estimate.gradient[..., axis] for axis in (0, 1))
    speed, usual = cv2.magnitude(across, down), float(np.hypot(facing[0], facing[1]))
    return speed / usual, across * facing[0] + down * facing[1] < _BACKWARDS_COSINE * speed * usual


def _projected(view: View) -> np.ndarray:
    """Not a shadow. With no black frame, a shadow is lit by the room, and alike in every photograph."""
    darkest = functools.reduce(np.minimum, np.moveaxis(view.observations.colour, -1, 0))
    return np.full(darkest.shape, True) if view.has_black else cv2.blur(darkest, (5, 5)) < _SHADOW_COLOUR


def _outlines(labels: np.ndarray, observations: Observations, lit: np.ndarray) -> tuple:
    """The pixels on each piece's outline, and those of them at which the photographs show nothing at all.

    A real surface ends at a change of shade, a shadow or a break in the stripes. A false match ends in the middle of
    an even wall.
    """
    signal, colour = observations.signal, observations.colour
    as_image = np.float32(labels)
    outline = cv2.morphologyEx(as_image, cv2.MORPH_GRADIENT, _BOX, borderType=cv2.BORDER_CONSTANT, borderValue=0) > 0
    around = np.ones((5, 5), np.uint8)
    kink = cv2.dilate(np.abs(signal - cv2.blur(signal, (5, 5))), _BOX)
    even = kink < signal * (0.03 + 3 / np.maximum(observations.signal_to_noise, 1))
    bend = np.square(cv2.Laplacian(colour, -1)).reshape(colour.shape) @ np.ones(colour.shape[2], np.float32)
    if labels.any():
        even &= cv2.dilate(bend, around) < _BREAK**2 * np.percentile(bend[labels > 0][::3], 80)
    return outline, outline & even & cv2.erode(lit.view(np.uint8), around, borderValue=0).view(np.bool_)


def screen_surface(
    estimate: Estimate,
    depth_mm: np.ndarray,
    normals: np.ndarray,
    uncertainty: Uncertainty,
    status: np.ndarray,
    settings: ScreeningSettings,
) -> np.ndarray:
    """The status without what full resolution shows to be unsound."""
    view, misfit = estimate.view, misfit_of(estimate, settings)
    present = np.isfinite(misfit)
    misfit = local_mean(np.minimum(misfit, 4 * settings.worst_misfit), present, 3)
    # A small highlight is held in place by the surface around it. A broad one is not, nor one beside a jump.
    blind = view.observations.clipped_to_fewer_than(2)
    blind &= local_mean(blind.astype(np.float32), present, _HIGHLIGHT_PX) > _MOST_BLIND
    misfits = ~present | (misfit > 2 * settings.worst_misfit)
    sigma = uncertainty.decisive
    # The finer the waves, the smaller the error that is a sign of trouble. On a noisy rig every point is less certain.
    most_sigma = settings.most_sigma * math.sqrt(view.radian_w / _USUAL_RADIAN_W)
    usual = np.median(estimate.variance[::3, ::3][present[::3, ::3]]) ** 0.5 if present[::3, ::3].any() else 0
    most_sigma = min(np.clip(_MOST_OF_USUAL * usual, most_sigma, 2 * most_sigma), 2 * settings.most_sigma)
    uncertain = ~(sigma < most_sigma)
    if view.table.phase_stepped:  # where no stripes show, the surface has only been carried on from around
        uncertain |= uncertainty.terms["noise"] > settings.most_phase_noise * view.radian_w
    # An island among uncertain points has passed by luck.
    uncertain |= local_mean(uncertain.astype(np.float32), present, _AROUND_PX) > _MOST_UNCERTAIN
    status = dropped(
        status,
        (blind | (uncertainty.terms["jump"] > 0) | misfits | uncertain) & view.observations.white_clipped(),
        PixelStatus.clipped,
    )
    status = dropped(status, misfits, PixelStatus.no_match)

    # A shadow that is lit by reflected light passes for a surface along which the light runs.
    speed, backwards = _pattern_gradient(estimate)
    status = dropped(status, (speed < _LEAST_LIGHT_SLOPE) | backwards, PixelStatus.too_steep)

    # A pixel on a silhouette mixes two surfaces, or lies beyond its own.
    right, below = links(depth_mm, view.pixel_angle)
    whole = np.zeros(status.shape, bool)
    whole[1:-1, 1:-1] = right[1:-1, 1:] & right[1:-1, :-1] & below[1:, 1:-1] & below[:-1, 1:-1]
    if view.table.phase_stepped:  # they are found even in the faint light that the lens spreads past a silhouette
        surface = (status == PixelStatus.measured) & whole
        whole &= ~past_silhouettes(surface, view.observations.signal * estimate.linearised().contrast)
    status = dropped(status, ~whole | np.isnan(normals[..., 0]), PixelStatus.on_an_edge)
    status = dropped(status, uncertain, PixelStatus.too_uncertain)
    if view.table.phase_stepped:  # sharpening and compression leave threads of stripes beside an edge
        broad = cv2.morphologyEx((status == PixelStatus.measured).view(np.uint8), cv2.MORPH_OPEN, _BOX)
        status = dropped(status, broad == 0, PixelStatus.on_an_edge)
    return without_specks(status, depth_mm, view.pixel_angle, settings)


def past_silhouettes(present: np.ndarray, direct: np.ndarray) -> np.ndarray:
    """The pixels that only the lens's blur has lit. They continue the surface past its edge."""
    rim = cv2.dilate(np.uint8(~present), None, iterations=_RIM_PX) > 0
    return rim & (direct < _DIM * cv2.dilate(direct, None, iterations=_RIM_PX))


def without_specks(
    status: np.ndarray, depth_mm: np.ndarray, pixel_angle: float, settings: ScreeningSettings
) -> np.ndarray:
    """The status, less the pieces of measured surface that are too small to be told from false matches."""
    labels = pieces(np.where(status == PixelStatus.measured, depth_mm, np.nan), pixel_angle)
    specks = (np.bincount(labels.ravel()) < settings.least_piece_px)[labels] & (labels > 0)
    return dropped(status, specks, PixelStatus.ambiguous)
