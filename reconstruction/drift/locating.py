"""A tile's patterns are matched to the calibration to find its depth, even far behind the volume.

Across stripes a tile shows a stretch of the light that its central ray passes through. That stretch is searched for
and then refined, with each channel's gain and offset left free, since a backdrop is out of focus.
"""

from dataclasses import dataclass, fields

import numpy as np

from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.reconstruction.drift.light_geometry import parallax_px_per_mm, rays_through
from nelu3d.reconstruction.drift.tiles import (
    OFFSETS,
    SIDE,
    Tiles,
    gradients,
    mean_product,
    smooth_variance,
    stripe_normals,
    subtract_means,
)
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.threads import parallel_for

_DEPTHS = (0.7, 5.0)  # the searched range, in multiples of the depth of the volume's middle
_SAMPLES_PER_PX = 2  # samples along the ray, for each binned pixel that the light moves
_MAGNIFICATIONS = np.geomspace(0.4, 2.4, 11, dtype=np.float32)  # of the stripes, by the surface's slant
_MARGIN = round(1.5 * SIDE * _SAMPLES_PER_PX * float(_MAGNIFICATIONS[-1]))
_MAX_MISFIT = 0.03  # share of the colours' variance
_MIN_UNIQUENESS = 2.5  # the runner-up's misfit over the best's
_XY = (OFFSETS / (SIDE / 2)).T  # of a tile's pixels, from -1 to 1
_TERMS = np.stack([np.ones(SIDE**2, np.float32), *_XY, _XY[0] * _XY[0], _XY[0] * _XY[1], _XY[1] * _XY[1]], 1)
_CURVATURE_PRIOR = np.diag([0, 0, 0, 1, 1, 1]).astype(np.float32) * 1e-5


@dataclass(frozen=True, eq=False)
class Located:
    which: np.ndarray  # the tiles that were found
    rays: np.ndarray  # (n, 3) through their centres
    w: np.ndarray
    sigma: np.ndarray  # of w
    gradient: np.ndarray  # (n, 2): how far along the ray, in w, the light of the next camera pixel is found
    contrast: np.ndarray  # of the patterns, over the calibration's
    misfit: np.ndarray  # the share of the colours' variance that neither the calibration nor noise explains

    def part(self, chosen: np.ndarray) -> "Located":
        return Located(*(getattr(self, each.name)[chosen] for each in fields(self)))


def locate(
    tiles: Tiles, which: np.ndarray, calibration: Calibration, absolute: bool = False, peaks: int = 3
) -> Located:
    """Find the depth of each tile. Those that match nowhere, or in several places, are left out.

    The light's focus changes along a ray but not across a tile, which shifts the match a little. That cancels between
    two captures of one surface, and `absolute` removes it from a single one.
    """
    rays = rays_through(calibration.camera, tiles.centres_px[which])
    first_w, light, known = _sample_along(rays, calibration, tiles.binning)
    shares = tiles.cut(tiles.weight, which)
    shares /= shares.sum(1, keepdims=True)
    colour = tiles.cut(tiles.colour, which) - calibration.table.mean

    parallax = parallax_px_per_mm(calibration)
    across, down = (tiles.cut(each, which) for each in gradients(tiles.colour))
    normals = stripe_normals(across, down, shares)
    normals *= np.where(normals @ parallax > 0, -_SAMPLES_PER_PX, _SAMPLES_PER_PX)[:, None]
    scores, slants = np.empty((2, len(which), light.shape[2] - 2 * _MARGIN), np.float32)
    some = np.s_[:, ::3]
    searched = [np.ascontiguousarray(each[some]) for each in (normals @ OFFSETS.T, shares, colour)]
    parallel_for(_search, len(which), light, *searched, _MAGNIFICATIONS, scores, slants)

    candidates, every = [], np.arange(len(which))
    for _ in range(peaks):
        best = scores.argmax(1)
        start = np.zeros((len(which), _TERMS.shape[1]), np.float32)
        start[:, 0], start[:, 1:3] = best + _MARGIN, normals * slants[every, best, None] * SIDE / 2
        candidates.append(_refine(start, light, known, colour, shares))
        scores[np.abs(np.arange(scores.shape[1]) - best[:, None]) <= 2 * _SAMPLES_PER_PX] = -1
    terms, sigma, contrast, misfit, all_known = (np.array(each) for each in zip(*candidates, strict=True))
    best = misfit.argmin(0), every
    elsewhere = np.abs(terms[..., 0] - terms[best][:, 0]) > _SAMPLES_PER_PX
    unique = np.where(elsewhere, misfit, 1).min(0) > _MIN_UNIQUENESS * misfit[best]

    step_w = tiles.binning / _SAMPLES_PER_PX
    w, gradient = first_w + terms[best][:, 0] * step_w, terms[best][:, 1:3] / (SIDE / 2 * _SAMPLES_PER_PX)
    if absolute:
        start = np.c_[np.full(len(w), _MARGIN, np.float32), terms[best][:, 1:]]
        across_tile = _sample_across(rays, w, calibration, tiles.binning)
        w += (_refine(start, *across_tile, colour, shares)[0][:, 0] - _MARGIN) * step_w
    found = Located(which, rays, w, sigma[best] * step_w, gradient, contrast[best], misfit[best])
    return found.part(unique & all_known[best] & (misfit[best] < _MAX_MISFIT))


def _sample_along(
    rays: np.ndarray, calibration: Calibration, binning: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample the light along each ray. Returns the first w, the centred colour (rays, k, samples) and its mask."""
    light_rays, step_w = calibration.light_rays, binning / _SAMPLES_PER_PX
    middle_mm = calibration.volume.corners_mm[:, 2].mean()
    near, far = (light_rays.w_at(rays, np.full(len(rays), share * middle_mm)) for share in _DEPTHS)
    count = min(int(np.median(far - near) / step_w), 4000) + 2 * _MARGIN
    first_w = near - _MARGIN * step_w
    lines = np.repeat(light_rays.lines(rays)[:, None], count, 1)
    return first_w, *_sample(lines, first_w[:, None] + step_w * np.arange(count), calibration, binning)


def _sample_across(
    rays: np.ndarray, w: np.ndarray, calibration: Calibration, binning: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sample the stripes around `w` on each ray, all of them focused as they are at `w`."""
    offsets_w = np.arange(-_MARGIN, _MARGIN + 1) * binning / _SAMPLES_PER_PX
    lines = np.repeat(calibration.light_rays.lines(rays)[:, None], len(offsets_w), 1)
    lines[..., :2] += offsets_w[:, None] * lines[..., 2:]
    return _sample(lines, np.broadcast_to(w[:, None], lines.shape[:2]), calibration, binning)


def _sample(lines: np.ndarray, w: np.ndarray, calibration: Calibration, binning: int) -> tuple[np.ndarray, np.ndarray]:
    table = calibration.binned_table(binning)
    colour, _, known = table.sample(lines.reshape(-1, 4).astype(np.float32), w.astype(np.float32).ravel())
    light = ((colour - calibration.table.mean) * known[:, None]).reshape(*w.shape, -1)
    return np.ascontiguousarray(light.swapaxes(1, 2)), known.reshape(w.shape)


def _refine(
    terms: np.ndarray, light: np.ndarray, known: np.ndarray, colour: np.ndarray, shares: np.ndarray, steps: int = 4
) -> tuple[np.ndarray, ...]:
    """Fit, by Gauss-Newton, a quadratic that gives each pixel's place along the ray, in samples."""
    tile, count = np.arange(len(terms))[:, None], light.shape[2]
    by_sample = np.ascontiguousarray(light.swapaxes(1, 2)).reshape(-1, light.shape[1])
    seen = subtract_means(colour, shares)
    for step in range(steps + 1):
        places = np.clip(terms @ _TERMS.T, 0, count - 1.01)
        below = places.astype(int)
        model = by_sample.take(tile * count + below, 0)
        slope = by_sample.take(tile * count + below + 1, 0) - model
        model += (places - below).astype(np.float32)[..., None] * slope
        varying = subtract_means(model, shares)
        gains = (shares[:, None] @ (varying * seen) + 1e-4) / (shares[:, None] @ varying**2 + 1e-4)
        left, slope = seen - gains * varying, gains * slope
        weighted = shares[..., None] * _TERMS
        means = weighted.mT @ slope
        normal = (weighted * np.einsum("tpk,tpk->tp", slope, slope)[..., None]).mT @ _TERMS - means @ means.mT
        inverse = np.linalg.inv(normal + _CURVATURE_PRIOR + np.float32(1e-7) * np.eye(len(normal[0]), dtype=np.float32))
        if step < steps:
            pull = weighted.mT @ np.einsum("tpk,tpk->tp", slope, left)[..., None] - _CURVATURE_PRIOR @ terms[..., None]
            terms = terms + (inverse @ pull)[..., 0].clip(-_SAMPLES_PER_PX, _SAMPLES_PER_PX)
    unexplained = mean_product(left, left, shares)
    sigma = np.sqrt(unexplained * np.abs(inverse[:, 0, 0]) / SIDE**2)
    # To tell candidates apart the offsets are not free, or a coarse pattern would say nothing.
    offsets = shares[:, None] @ (colour - gains.mean(2, keepdims=True) * model)
    misfit = np.maximum(smooth_variance(left, shares), 0) + unexplained / SIDE + offsets.var(2)[:, 0]
    misfit = np.where(gains.min((1, 2)) > 0, misfit / (mean_product(seen, seen, shares) + 1e-6), 1)
    return terms, sigma, gains.mean((1, 2)), misfit, known[tile, below].all(1)


@kernel
def _search(
    start: int,
    stop: int,
    light: np.ndarray,
    across: np.ndarray,
    shares: np.ndarray,
    colour: np.ndarray,
    magnifications: np.ndarray,
    scores: np.ndarray,
    slants: np.ndarray,
) -> None:
    """Write each sample's best normalised correlation over the magnifications, and the magnification that gave it."""
    count = scores.shape[1]
    margin = (light.shape[2] - count) // 2
    products, squares = np.empty(count, np.float32), np.empty(count, np.float32)
    for tile in range(start, stop):
        scores[tile] = -1
        for magnification in magnifications:
            products[:], squares[:] = 0, 1e-6
            for pixel in range(across.shape[1]):
                first, share = margin + round(across[tile, pixel] * magnification), shares[tile, pixel]
                for channel in range(light.shape[1]):
                    line, weighted = light[tile, channel, first : first + count], share * colour[tile, pixel, channel]
                    for at in range(count):
                        products[at] += weighted * line[at]
                        squares[at] += share * line[at] * line[at]
            for at in range(count):
                score = products[at] / np.sqrt(squares[at])
                if score > scores[tile, at] or magnification == magnifications[0]:
                    scores[tile, at], slants[tile, at] = score, magnification
