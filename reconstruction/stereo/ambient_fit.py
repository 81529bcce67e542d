"""The ambient light is estimated from the scan itself. Under fine waves, `measure_ambient` reads it off each pixel.

`fit_ambient` is for patterns that are too few for that. The fit has two parts: a few sources
whose amounts hold for the whole picture, and a smooth remainder that is fitted cell by cell. Both leave each pixel's
depth free, so an error in depth does not pass for ambient light.
"""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from nelu3d.reconstruction.compute.nuisances import normal_equations, project_onto_nuisances
from nelu3d.reconstruction.image_formation.ambient import (
    CELL,
    MAX_SHARE,
    Ambient,
    Bounce,
    Source,
)
from nelu3d.reconstruction.image_formation.linearisation import Linearisation
from nelu3d.reconstruction.observations.contrast import measure_contrast
from nelu3d.reconstruction.observations.neighbourhoods import sample_pixels, smooth_mean
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.observations.view import View, enlarge
from nelu3d.reconstruction.settings import LightSettings
from nelu3d.reconstruction.stereo.ambient_cells import Pixels, fit_cells
from nelu3d.threads import run_together

# The model's own error in a colour, which the fit would chase where a large or quiet camera leaves almost no noise.
_OVERALL_SIGMA, _CELL_SIGMA = 0.004, 0.005  # in the fit of the sources, and in that of the cells
_JACOBIAN_SIGMA = 0.15  # added in the first, as a share of the colour's change over the depth's freedom
_FLICKER_SIGMA, _PEDESTAL_SIGMA = 0.004, 0.03  # priors, as tight as that of a `Source`
_SAMPLED_COLOURS = 36_000
_DEPTH_FREEDOM = 1.5  # in w, for each camera pixel of a binned pixel's width
_TRACED_DEPTH_FREEDOM = 0.13  # in radians of the stripes; once stray light is traced, it must not pass for depth
_SHARP_JACOBIAN = 0.1  # of colour, for each unit of w
# The colour error that is left, for each unit of bounced light and of offset.
_SIGMA_PER_BOUNCED, _SIGMA_PER_OFFSET = 0.04, 3.0
_WARNING_OFFSET = 0.015  # the most that a gentle pattern's offset counts for
# A share steps at every crease and shadow, so each pixel has its own.
_SHARE_SIGMA = 0.2  # of the bounced light; for the overall fit it is all of it
_SMOOTH_PX = 1.0  # the sigma of the Gaussian that smooths the measured share


def measure_ambient(view: View, seen: Linearisation, previous: Ambient) -> Ambient:
    """Read the ambient light off the waves' contrast. `seen` linearises the surface under the `previous` light."""
    weight = seen.robust_weight * view.observations.signal
    share = np.minimum(1 - smooth_mean(seen.contrast, weight, _SMOOTH_PX), np.float32(MAX_SHARE))
    ambient = replace(previous, share=share, bounced=share)

    at = sample_pixels(seen.robust_weight > 0.5, max_count=20_000)
    direct = view.table.sample(view.lines[at], seen.w[at])[0]
    precision = view.observations.precision[at].min(1, initial=np.inf)
    shown, expected = (
        precision @ part + 1e-6 for part in (view.observations.colour[at], ambient.mix(direct, view.table.mean, at))
    )
    return replace(ambient, gains=(shown / expected * expected.sum() / shown.sum()).astype(np.float32))


def fit_ambient(
    view: View,
    w: np.ndarray,
    robust_weight: np.ndarray,
    sure: np.ndarray,
    previous: Ambient,
    settings: LightSettings,
    bounce: Bounce | None = None,
) -> Ambient:
    """Fit the ambient light. `robust_weight` runs from 0 to 1, and only `sure` pixels count towards the sources."""
    table, observations, shape = view.table, view.observations, view.observations.colour.shape
    direct, jacobian, known = table.sample(view.lines.reshape(-1, 4), w.ravel())
    direct, jacobian = direct.reshape(shape), jacobian.reshape(shape)
    robust_weight, even = robust_weight * known.reshape(w.shape), np.ones_like(w)
    glows, response = run_together(
        partial(_glows, direct, observations.signal * (robust_weight > 0), settings.glow_sigmas_px),
        partial(gamma_direction, direct, jacobian),
    )
    jacobian *= np.float32(_TRACED_DEPTH_FREEDOM * view.radian_w if bounce else _DEPTH_FREEDOM * view.binning)
    distant = [Source(even, np.broadcast_to(table.mean, shape)), *(bounce.sources if bounce else ())]
    sources = [*distant, *glows, Source(even, response)]
    typical = 0.0
    if not view.has_black:
        typical = float((observations.signal * robust_weight).sum() / (robust_weight.sum() + 1e-6)) + 1e-6
        sources.insert(-1, _pedestal(view, typical))
    precision = with_added_variance(observations.precision, _OVERALL_SIGMA**2 + (_JACOBIAN_SIGMA * jacobian) ** 2)
    mirrored = np.float32(0) if not bounce or bounce.mirrored is None else bounce.mirrored
    if previous.cells.any():
        lost = previous.share_sigma / _SHARE_SIGMA
    else:
        lost = (1 - measure_contrast(view, robust_weight > 0)).clip(0)
    amounts, offsets, gains = _fit_overall(
        view, observations.colour - mirrored, precision, direct, jacobian, robust_weight * sure, sources, previous, lost
    )
    shares = [amount * source.share for amount, source in zip(amounts, sources, strict=True)]
    added = np.broadcast_to(offsets, shape) + mirrored
    for part, source in zip(shares, sources, strict=True):
        added += part[..., None] * source.colour
    stripes = np.zeros_like(w)
    if bounce:
        matte = sum(
            part[..., None] * (source.colour - table.mean)
            for part, source in zip(shares[1:], bounce.sources, strict=False)
        )
        stripes = np.sqrt(np.abs(cv2.blur(np.square(matte + mirrored) @ table.depth_weights, (7, 7))))
    share, bounced = np.sum(shares, 0), np.sum(shares[: len(distant)], 0)

    left = observations.colour / gains - (1 - share[..., None]) * direct - added
    cell_sigma = _CELL_SIGMA if table.open_ended else 0  # the cells also correct the rougher field of plain coordinates
    precision, share_sigma = with_added_variance(observations.precision, cell_sigma**2), np.float32(_SHARE_SIGMA) * lost
    pixels = Pixels(
        direct, jacobian, left, precision, observations.gain_variance, robust_weight, previous.bounced, share_sigma
    )
    cells = fit_cells(pixels, table.mean, bounced, stripes, previous.cells)
    # An offset in any channel warns of others that pass for depth, but a gentle pattern's may be large and harmless.
    squared_offsets = np.square(cells[..., 1:])
    squared_offset = np.maximum(
        squared_offsets @ table.depth_weights, squared_offsets.mean(2).clip(0, _WARNING_OFFSET**2)
    )
    local_share, local_added, squared_offset = (
        enlarge(part, CELL)[: shape[0], : shape[1]]
        for part in (cells[..., 0].copy(), cells[..., :1] * table.mean + cells[..., 1:], squared_offset)
    )
    bounced += local_share
    model_sigma = np.sqrt((_SIGMA_PER_BOUNCED * bounced) ** 2 + _SIGMA_PER_OFFSET**2 * squared_offset)
    # The paper's bound: under no pattern can the ambient light exceed the flash.
    share = np.minimum(share + local_share, np.float32(MAX_SHARE))
    return Ambient(
        share,
        np.minimum(added + local_added, 1) - share[..., None] * table.mean,
        gains,
        bounced,
        model_sigma,
        _SHARE_SIGMA * cv2.dilate(np.abs(bounced), None, iterations=2),
        stripes,
        enlarge(np.sqrt(squared_offsets @ table.depth_weights), CELL)[: shape[0], : shape[1]],
        cells,
        float(amounts[-1]),
        float(amounts[-2]) * typical,
    )


def gamma_direction(direct: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """Return the colour under a larger gamma, to first order.

    A steep colour is blurred, and shows only the pattern's mean change: none if it is black and white.
    """
    change = direct * np.log(np.maximum(direct, 1e-3))
    sample = change.reshape(-1, change.shape[-1])[::7]
    mean = sample.sum(0) / np.maximum(np.count_nonzero(sample, 0), 1).astype(np.float32)
    return direct + mean + (change - mean) / (1 + (jacobian / _SHARP_JACOBIAN) ** 2)


def _pedestal(view: View, typical: float) -> Source:
    """Model a missing black frame as the same counts in every photograph: the room's light and the black level."""
    share = typical / np.maximum(view.observations.signal, typical / 20)
    return Source(share, np.broadcast_to(np.float32(1), view.observations.colour.shape), _PEDESTAL_SIGMA)


def _glows(direct: np.ndarray, signal: np.ndarray, sigmas_px: tuple[float, ...]) -> list[Source]:
    """Model light that spreads under the surface, or in the lens, as blurred copies of the direct light."""
    if signal.any():  # a highlight is bright, but none of its light goes in
        signal = np.minimum(signal, np.median(signal[signal > 0][::5]))
    weighted, glows = direct * signal[..., None], []
    for sigma in sigmas_px:
        total = cv2.GaussianBlur(signal, (0, 0), sigma)[..., None] + np.float32(1e-6)
        colour = cv2.GaussianBlur(weighted, (0, 0), sigma).reshape(direct.shape) / total
        glows.append(Source(np.ones_like(signal), colour))
    return glows


def _fit_overall(
    view: View,
    seen: np.ndarray,
    precision: np.ndarray,
    direct: np.ndarray,
    jacobian: np.ndarray,
    robust_weight: np.ndarray,
    sources: list[Source],
    previous: Ambient,
    share_sigma: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit the amount of each source, and each channel's offset and gain."""
    channels, observations = direct.shape[2], view.observations
    at = sample_pixels(robust_weight > 0.05, _SAMPLED_COLOURS // channels)
    colour, cells = direct[at], previous.cells[at[0] // CELL, at[1] // CELL]
    left = seen[at] - colour - cells[:, :1] * (view.table.mean - colour) - cells[:, 1:]
    mixed = np.stack([source.share[at][:, None] * (source.colour[at] - colour) for source in sources], -1)
    each = np.broadcast_to(np.eye(channels, dtype=np.float32), (len(colour), channels, channels))
    root = np.sqrt(precision[at] * robust_weight[at][:, None])[..., None]
    design = np.concatenate([mixed, each, each * colour[..., None], left[..., None]], -1) * root
    by_gain, by_depth = colour * np.sqrt(observations.gain_variance[at])[:, None], jacobian[at]
    by_share = (view.table.mean - colour) * share_sigma[at][:, None]
    explained = project_onto_nuisances(design, *(part * root[..., 0] for part in (by_gain, by_depth, by_share)))
    normal = normal_equations(design, explained, np.ones(len(design), np.float32))
    prior_sigmas = np.array([source.prior_sigma for source in sources] + [_FLICKER_SIGMA] * 2 * channels)
    fitted = np.linalg.solve(normal[:-1, :-1] + np.diag(prior_sigmas**-2), normal[:-1, -1]).astype(np.float32)
    amounts, offsets, gains = np.split(fitted, [len(sources), -channels])
    return amounts, offsets, 1 + gains
