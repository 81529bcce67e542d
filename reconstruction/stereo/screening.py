"""Deciding which pixels were really measured. A hole is always better than a plausible wrong surface."""

import functools
from dataclasses import replace

import cv2
import numpy as np

from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.image_formation.depth_map import label_pieces
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.observations.contrast import local_mean
from nelu3d.reconstruction.observations.empty_scene import MIN_SIGNAL_TO_NOISE, is_as_bright
from nelu3d.reconstruction.observations.normalised import Observations
from nelu3d.reconstruction.observations.status import PixelStatus, mark_dropped
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.settings import BackgroundSettings, ScreeningSettings

_MAX_CHI2_SCALE = 3.0  # a whole scan may misfit by this factor, as a real camera's does, before it counts against it
_CLEAR_UNIQUENESS, _MIN_CLEAR_SHARE = 0.5, 0.15  # of a piece, whose thin parts are held by its broad ones
_CLEAR_MISFIT, _CLEAR_TINT = 1.5, 0.04  # with grey stray light only, since that of any colour could explain any match
_SURE_UNIQUENESS, _MIN_EXPLAINED = 0.6, 0.3
_COST_OF_BOUNCE, _COST_OF_TINT, _COST_MARGIN = 4.0, 20.0, 1.0  # in units of misfit
_MAX_SEAMLESS = 0.2  # share of a piece's outline
_BREAK = 3.0  # times the sharper of the stripes' usual bends
_MAX_BACKWARDS, _MAX_UNOPPOSED = 0.5, 0.9  # shares of a piece
_BACKWARDS_COSINE = -0.5  # not 0, since the stripes need not be square to the baseline
_TELLING_SPAN = 0.2  # of the field's width; no false match keeps up for so long
_SHADOW_COLOUR = 0.6
_RAY_WIDTH = 2.0  # binned pixels
_PERIODS = 1.25
_APART = 6.0  # steps of the search
_MIN_CONTRAST = 0.5
_SAME_SURFACE = 0.8  # in w, for each camera pixel of a binned pixel's width
_MAX_BOUNCED, _BOUNCE_ALLOWANCE = 0.5, 1.5
_CREEP = 3  # binned pixels


def measure_misfit(estimate: Estimate, settings: ScreeningSettings) -> np.ndarray:
    """Squared sigmas for each channel between the photographs and the surface, relative to the scan's usual level."""
    linearisation = Linearisation.of(estimate.view, estimate.w, estimate.ambient, settings.model_sigma)
    misfit = (linearisation.misfit + linearisation.information * (linearisation.w - estimate.w) ** 2) / len(
        estimate.ambient.gains
    )
    sample = misfit[::3, ::3][np.isfinite(misfit[::3, ::3])]
    return misfit / np.float32(np.clip(np.median(sample) / 0.6 if len(sample) else 1, 1, _MAX_CHI2_SCALE))


def screen_matches(
    estimate: Estimate, uniqueness: np.ndarray, lit: np.ndarray, settings: ScreeningSettings
) -> np.ndarray:
    """The status of each lit binned pixel of the search, wherever in space it was matched."""
    view, w = estimate.view, estimate.w
    status = np.zeros(w.shape, np.uint8)
    misfit, lit = measure_misfit(estimate, settings), lit & _is_unshadowed(view)
    present = np.isfinite(misfit)
    status[local_mean(uniqueness, present, 3) < settings.least_uniqueness] = PixelStatus.ambiguous
    status[
        ~present | (local_mean(np.minimum(misfit, 3 * settings.worst_misfit), present, 5) > settings.worst_misfit)
    ] = PixelStatus.no_match

    greyed = replace(estimate, ambient=estimate.ambient.without_offsets())
    unaided = local_mean(np.minimum(measure_misfit(greyed, settings), 3 * settings.worst_misfit), present, 5)
    tint = _tint(greyed)
    tinted = tint > max(_CLEAR_TINT, 2 * np.percentile(tint[present], 15)) if present.any() else present
    unopposed = alias_outside_field(view, w)
    status = mark_dropped(status, tinted & unopposed, PixelStatus.ambiguous)

    depth_mm = np.where(status, np.nan, view.table.light_rays.depth_mm(view.rays, w))
    labels = label_pieces(depth_mm, view.pixel_angle)
    count = labels.max() + 1

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels.ravel(), values.ravel(), count)

    area = np.maximum(total(present), 1)
    u = np.nan_to_num(view.texels(w)[0]).astype(float) / view.table.known.shape[1]
    span = np.sqrt(12 * np.maximum(total(u**2) / area - (total(u) / area) ** 2, 0))
    outline, seams = _outlines(labels, view.observations, lit)
    clear = (uniqueness > _CLEAR_UNIQUENESS) & (unaided < _CLEAR_MISFIT) & ~tinted
    rejected = (area < settings.least_piece_px) | (total(clear) < _MIN_CLEAR_SHARE * area)
    rejected |= total(pattern_gradient(estimate)[1]) > _MAX_BACKWARDS * area
    rejected |= (total(seams) > _MAX_SEAMLESS * total(outline)) & (span < _TELLING_SPAN)
    # A wall whose own light is off the field matches in slivers along the field's edge.
    rejected |= (total(unopposed) > _MAX_UNOPPOSED * area) & (span < _TELLING_SPAN / 5)
    # Among the many false pieces of a scan that matches nothing, a few always pass by luck.
    rejected[0] = True
    certain = ~rejected & (total(uniqueness) > _SURE_UNIQUENESS * area) & (span > _TELLING_SPAN / 5)
    if area[~rejected].sum() < _MIN_EXPLAINED * np.count_nonzero(lit) and not certain.any():
        rejected[:] = True
    status[rejected[labels] & (status == PixelStatus.measured)] = PixelStatus.ambiguous
    cost = _COST_OF_BOUNCE * estimate.ambient.bounced + unaided + _COST_OF_TINT * tint
    status[violates_uniqueness(view, np.where(status == PixelStatus.measured, w, np.nan), cost, _COST_MARGIN)] = (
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


def pattern_gradient(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """How fast the pattern runs across the image, against a surface that faces the camera, and where it runs backwards.

    It runs backwards only on a surface that faces away from the projector, which no light can reach. Such a match
    has read a nearly symmetric pattern in mirror image.
    """
    lines, facing = estimate.view.lines, estimate.view.texel_steps[0]
    across, down = (facing[axis] + lines[..., 2] * estimate.gradient[..., axis] for axis in (0, 1))
    speed, usual = cv2.magnitude(across, down), float(np.hypot(facing[0], facing[1]))
    return speed / usual, across * facing[0] + down * facing[1] < _BACKWARDS_COSINE * speed * usual


def _is_unshadowed(view: View) -> np.ndarray:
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
    outline = cv2.morphologyEx(as_image, cv2.MORPH_GRADIENT, None, borderType=cv2.BORDER_CONSTANT, borderValue=0) > 0
    around = np.ones((5, 5), np.uint8)
    kink = cv2.dilate(np.abs(signal - cv2.blur(signal, (5, 5))), None)
    even = kink < signal * (0.03 + 3 / np.maximum(observations.signal_to_noise, 1))
    bend = np.square(cv2.Laplacian(colour, -1)).reshape(colour.shape) @ np.ones(colour.shape[2], np.float32)
    if labels.any():
        even &= cv2.dilate(bend, around) < _BREAK**2 * np.percentile(bend[labels > 0][::3], 80)
    return outline, outline & even & cv2.erode(lit.view(np.uint8), around, borderValue=0).view(np.bool_)


def violates_uniqueness(view: View, w: np.ndarray, cost: np.ndarray, margin: float) -> np.ndarray:
    """Where another surface claims the same light at a cost that is lower by the margin. NaN claims nothing.

    A ray of the projector lights one point only. That gives away a mirror image, and a match that is a period off.
    """
    present = np.isfinite(w) & np.isfinite(cost)
    if not present.any():
        return present
    places = []
    for axis, texel in enumerate(view.texels(w)):
        width = _RAY_WIDTH * np.linalg.norm(view.texel_steps[axis]) + 1e-6
        places.append(((texel[present] - texel[present].min()) / width).astype(np.intp))
    ray, claims, costs = places[1] * (places[0].max() + 1) + places[0], w[present], cost[present]
    order = np.lexsort((costs, ray))
    first = np.diff(ray[order], prepend=-1) > 0
    best = np.empty_like(order)
    best[order] = order[first][np.cumsum(first) - 1]
    lost = np.zeros(w.shape, np.float32)
    lost[present] = (np.abs(claims - claims[best]) > _APART * view.binning) & (costs > costs[best] + margin)
    return present & (local_mean(lost, present, 3) > 0.6)


def alias_outside_field(view: View, w: np.ndarray) -> np.ndarray:
    """Where the next period of the finest pattern lies off the field, so that a better match there would go unseen."""
    table = view.table
    period_texels = 2 * np.pi * np.sqrt(table.variances / table.squared_slopes)[table.squared_slopes.argmax()]
    lines = view.lines.reshape(-1, 4)
    reach = np.float32(_PERIODS * period_texels) / lines[:, 2]
    nearer, further = (table.sample(lines, w.ravel() + sense * reach)[2] for sense in (-1, 1))
    return ~(nearer & further).reshape(w.shape)


def was_there_before(
    surface: Estimate, now: Observations, before: View, known: np.ndarray, settings: BackgroundSettings
) -> np.ndarray:
    """Where the empty scene fits the surface that was found. This catches background that the object throws light on.

    `known` is the background so far, from which it may also creep up to the object's foot.
    """
    view, w, then = surface.view, surface.w, before.observations
    linearisation = Linearisation.of(before, w, Ambient.none(before), 2 * settings.model_sigma)
    agrees = linearisation.misfit < 2 * then.colour.shape[2]
    if before.table.phase_stepped:  # a grey fits such waves at any depth, so they must show as well as they do now
        agrees &= linearisation.contrast > _MIN_CONTRAST * (1 - surface.ambient.share)
    else:
        agrees &= then.signal_to_noise > MIN_SIGNAL_TO_NOISE
    agrees &= (linearisation.w - w) ** 2 < (_SAME_SURFACE * view.binning) ** 2 + 1 / (linearisation.information + 1e-6)
    bounced = cv2.dilate(surface.ambient.bounced, None, iterations=2).clip(0, _MAX_BOUNCED)
    agrees &= is_as_bright(now, then, known, settings, -_BOUNCE_ALLOWANCE * np.log(1 - bounced))
    present = np.isfinite(linearisation.w)
    votes, voters = (cv2.blur(part.astype(np.float32), (7, 7)) for part in (agrees, present))
    background = known | (present & (votes > 0.75 * voters))
    for _ in range(_CREEP):
        background |= agrees & cv2.dilate(background.view(np.uint8), None).view(np.bool_)
    return background
