"""Screening decides which pixels were really measured. A hole is always better than a plausible wrong surface."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from nelu3d.reconstruction.image_formation.ambient import Ambient
from nelu3d.reconstruction.image_formation.depth_map import label_pieces
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.observations.empty_scene import MIN_SIGNAL_TO_NOISE, is_as_bright
from nelu3d.reconstruction.observations.neighbourhoods import dilate, local_mean
from nelu3d.reconstruction.observations.normalised import Observations
from nelu3d.reconstruction.observations.status import PixelStatus, mark_dropped
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.settings import BackgroundSettings, ScreeningSettings
from nelu3d.reconstruction.stereo.match_kernels import SAME_SURFACE
from nelu3d.threads import run_together

_MAX_CHI2_SCALE = 3.0  # a whole scan may misfit by this factor, as a real camera's does, before it counts against it
SURE_UNIQUENESS = 0.5  # a match with half of the largest possible margin needs no help from its neighbours
_MIN_CLEAR_SHARE = 0.15  # of a piece's pixels that must match clearly; its broad parts vouch for its thin ones
_MAX_CLEAR_MISFIT = 1.5  # with grey stray light only, since that of any colour could explain any match
_MAX_TINT = 0.04  # RMS residual colour that neighbours share, past which an aliased match is dropped
_MAX_ALIASED_SHARE = 0.9  # of a narrow piece
_NARROW_SPAN = 0.04  # of the field's width; no false match keeps up for longer
_MIN_EXPLAINED_SHARE = 0.3  # of the lit pixels
_CERTAIN_UNIQUENESS = 0.6  # the mean of a piece that is believed even where little else is explained
_COST_OF_BOUNCE, _COST_OF_TINT = 4.0, 20.0  # in misfit; of two matches, the one that needs less stray light wins
_RAY_WIDTH = 2.0  # of a ray of the projector, in binned pixels
_ALIAS_PERIODS = 1.25  # periods to each side of a match at which the field must be known
_MIN_CONTRAST = 0.5  # of the empty scene's waves, against the scan's
_SAME_SURFACE_W = 0.8  # for each camera pixel of a binned pixel's width
_MAX_BOUNCED = 0.5  # share of the background's light that is allowed to have come from the object
_BOUNCE_ALLOWANCE = 1.5  # times the brightening, as a logarithm, that this light explains
_CREEP = 3  # binned pixels by which the background may grow towards the object
_BACKWARDS_COSINE = -0.5  # not 0, since the stripes need not be square to the baseline


def screen_matches(
    estimate: Estimate, uniqueness: np.ndarray, lit: np.ndarray, settings: ScreeningSettings
) -> np.ndarray:
    """Return the status of each lit binned pixel of the search, wherever in space it was matched."""
    view, w = estimate.view, estimate.w
    grey_light = replace(estimate, ambient=estimate.ambient.without_offsets())
    tint, aliased, misfit, grey_misfit = run_together(
        partial(_measure_tint, grey_light),
        partial(alias_outside_field, view, w),
        *(partial(measure_misfit, each, settings) for each in (estimate, grey_light)),
    )
    present = np.isfinite(misfit)
    misfit, grey_misfit = (
        local_mean(np.minimum(m, 3 * settings.worst_misfit), present, 5) for m in (misfit, grey_misfit)
    )
    status = np.zeros(w.shape, np.uint8)
    status[local_mean(uniqueness, present, 3) < settings.least_uniqueness] = PixelStatus.ambiguous
    status[~present | (misfit > settings.worst_misfit)] = PixelStatus.no_match

    tinted = tint > max(_MAX_TINT, 2 * np.percentile(tint[present], 15)) if present.any() else present
    status = mark_dropped(status, tinted & aliased, PixelStatus.ambiguous)

    clear = (uniqueness > SURE_UNIQUENESS) & (grey_misfit < _MAX_CLEAR_MISFIT)
    false = _find_false_pieces(estimate, np.where(status, np.nan, w), clear, aliased, uniqueness, int(lit.sum()))
    status = mark_dropped(status, false, PixelStatus.ambiguous)

    cost = grey_misfit + _COST_OF_BOUNCE * estimate.ambient.bounced + _COST_OF_TINT * tint
    contested = violates_uniqueness(view, np.where(status, np.nan, w), cost, margin=1)
    status = mark_dropped(status, contested, PixelStatus.ambiguous)
    status[(status != PixelStatus.measured) & view.observations.white_clipped()] = PixelStatus.clipped
    return status


def measure_misfit(estimate: Estimate, settings: ScreeningSettings) -> np.ndarray:
    """Return the surface's misfit in squared sigmas per channel, relative to the scan's usual level."""
    linearisation = Linearisation.of(estimate.view, estimate.w, estimate.ambient, settings.model_sigma)
    step_w = linearisation.w - estimate.w
    misfit = (linearisation.misfit + linearisation.information * step_w**2) / len(estimate.ambient.gains)
    sample = misfit[::3, ::3][np.isfinite(misfit[::3, ::3])]
    return misfit / np.float32(np.clip(np.median(sample) / 0.6 if len(sample) else 1, 1, _MAX_CHI2_SCALE))


def _find_false_pieces(
    estimate: Estimate, w: np.ndarray, clear: np.ndarray, aliased: np.ndarray, uniqueness: np.ndarray, lit_pixels: int
) -> np.ndarray:
    """Mark the pixels of each connected piece of surface that is, as a whole, too weak to believe."""
    view = estimate.view
    labels = label_pieces(view.table.light_rays.depth_mm(view.rays, w), view.pixel_angle)
    area = np.maximum(np.bincount(labels.ravel()), 1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels.ravel(), values.ravel()) / area

    u = np.nan_to_num(view.texels(w)[0]).astype(float) / view.table.known.shape[1]
    narrow = 12 * (mean(u**2) - mean(u) ** 2) < _NARROW_SPAN**2
    # A wall whose own light is off the field matches in slivers along the field's edge.
    false = (mean(clear) < _MIN_CLEAR_SHARE) | (narrow & (mean(aliased) > _MAX_ALIASED_SHARE))
    false |= mean(runs_backwards(estimate)) > 0.5
    false[0] = True
    # Among the many false pieces of a scan that matches nothing, a few always pass by luck.
    certain = ~false & ~narrow & (mean(uniqueness) > _CERTAIN_UNIQUENESS)
    false |= area[~false].sum() < _MIN_EXPLAINED_SHARE * lit_pixels and not certain.any()
    return false[labels]


def _measure_tint(estimate: Estimate) -> np.ndarray:
    """Measure the residual colour that neighbours share. Unlike a misfit, it shows even where each is mostly noise."""
    view, ambient, shape = estimate.view, estimate.ambient, estimate.w.shape
    direct, _, known = view.table.sample(view.lines.reshape(-1, 4), estimate.w.ravel())
    expected = ambient.mix(direct.reshape(ambient.tint.shape), view.table.mean)
    residuals = (view.observations.colour / ambient.gains - expected).clip(-0.5, 0.5)
    usable = known.reshape(shape) & ~view.observations.white_clipped()
    return np.sqrt(np.mean([local_mean(residual, usable, 7) ** 2 for residual in np.moveaxis(residuals, -1, 0)], 0))


def violates_uniqueness(view: View, w: np.ndarray, cost: np.ndarray, margin: float) -> np.ndarray:
    """Mark where another surface claims the same light at a cost that is lower by the margin. NaN claims nothing.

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
    lost[present] = (np.abs(claims - claims[best]) > SAME_SURFACE * view.binning) & (costs > costs[best] + margin)
    return present & (local_mean(lost, present, 3) > 0.6)


def alias_outside_field(view: View, w: np.ndarray) -> np.ndarray:
    """Mark where the finest pattern's next period lies off the field, so that a better match would go unseen."""
    table = view.table
    period_texels = 2 * np.pi * np.sqrt(table.variances / table.squared_slopes)[table.squared_slopes.argmax()]
    lines = view.lines.reshape(-1, 4)
    reach = np.float32(_ALIAS_PERIODS * period_texels) / lines[:, 2]
    nearer, further = (table.sample(lines, w.ravel() + sense * reach)[2] for sense in (-1, 1))
    return ~(nearer & further).reshape(w.shape)


def was_there_before(
    surface: Estimate, now: Observations, before: View, known: np.ndarray, settings: BackgroundSettings
) -> np.ndarray:
    """Mark where the empty scene fits the surface. This catches background that the object throws light on.

    `known` is the background so far, from which it may also creep up to the object's foot.
    """
    view, w, then = surface.view, surface.w, before.observations
    linearisation = Linearisation.of(before, w, Ambient.none(before), 2 * settings.model_sigma)
    agrees = linearisation.misfit < 2 * then.colour.shape[2]
    if before.table.phase_stepped:  # a grey fits such waves at any depth, so they must show as well as they do now
        agrees &= linearisation.contrast > _MIN_CONTRAST * (1 - surface.ambient.share)
    else:
        agrees &= then.signal_to_noise > MIN_SIGNAL_TO_NOISE
    max_squared_step = (_SAME_SURFACE_W * view.binning) ** 2 + 1 / (linearisation.information + 1e-6)
    agrees &= (linearisation.w - w) ** 2 < max_squared_step
    bounced = cv2.dilate(surface.ambient.bounced, None, iterations=2).clip(0, _MAX_BOUNCED)
    agrees &= is_as_bright(now, then, known, settings, -_BOUNCE_ALLOWANCE * np.log(1 - bounced))
    present = np.isfinite(linearisation.w)
    votes, voters = (cv2.blur(part.astype(np.float32), (7, 7)) for part in (agrees, present))
    background = known | (present & (votes > 0.75 * voters))
    for _ in range(_CREEP):
        background |= agrees & dilate(background)
    return background


def runs_backwards(estimate: Estimate) -> np.ndarray:
    """Mark where the pattern runs backwards across the image, as it could only on a face that gets no light.

    Such a match has read a nearly symmetric pattern in mirror image.
    """
    facing = estimate.view.texel_steps[0]
    across, down = (facing[axis] + estimate.view.lines[..., 2] * estimate.gradient[..., axis] for axis in (0, 1))
    return across * facing[0] + down * facing[1] < _BACKWARDS_COSINE * cv2.magnitude(across, down) * np.hypot(*facing)
