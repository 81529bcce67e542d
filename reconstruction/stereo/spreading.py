"""These fits say what has blurred a region's stripes: a translucent body, a lens that is out of focus, or flare.

A lens blurs across the image, and a body along its surface. A body also takes contrast from coarse waves that a lens
would spare, and flare blurs only a little of the light. So each is tried at many lengths.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nelu3d.geometry.robust import cauchy_by_median
from nelu3d.geometry.vectors import dot
from nelu3d.reconstruction.image_formation.translucency import Medium
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.observations.view import View
from nelu3d.threads import parallel_map

_LENGTHS_PX = np.geomspace(0.1, 8, 48, dtype=np.float32)  # that are tried for a body and for a blur
_FLARE_SHARES = 0.04, 0.07, 0.1  # of the light, that are tried for flare
_MODEL_SIGMA, _SHARE_SIGMA = 0.004, 0.1  # of a colour, and of a pixel's share of grey light


class BlurFit(NamedTuple):
    length_px: float  # a body's scattering length, or the sigma of a blur
    explained: float  # the share of the misfit that it removes


class StripeGeometry(NamedTuple):
    """This is how some pixels' surface lies in the light. A rate is the change of u over one pixel's width."""

    image_rate: np.ndarray
    surface_rate: np.ndarray
    cosines: np.ndarray  # (2, n), to the camera and to the projector


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A spectrum holds some pixels under every pattern. Each array is (n, k), and divided by its noise."""

    seen: np.ndarray  # less the grey
    stripes: np.ndarray  # the field's, likewise
    ripples: np.ndarray  # the part of those that a blur takes first; for a pure wave, all
    frequencies: np.ndarray  # (k,), in radians for each texel
    geometry: StripeGeometry

    @classmethod
    def of(
        cls, views: Sequence[tuple[View, np.ndarray]], at: tuple, w: np.ndarray, geometry: StripeGeometry
    ) -> "Spectrum":
        """Sample the pixels `at` from each view, which comes with its lamp's gains."""
        parts = [_sample(view, gains, at, w, geometry) for view, gains in views]
        seen, stripes, ripples, frequencies = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        return cls(seen, stripes, ripples, frequencies, geometry)

    def fit(self, medium: Medium) -> tuple[BlurFit, BlurFit, BlurFit]:
        """Return the best fit of a body, of a lens and of flare."""
        rates = self.geometry.surface_rate, self.geometry.image_rate
        on_surface, in_image = (np.outer(self.frequencies, rate).astype(np.float32) for rate in rates)
        # Each pixel's agreement and energy are a line and a parabola in the share of the light that is blurred.
        agreement, energy = (_overlap(self.stripes, other) for other in (self.seen, self.stripes))
        by_seen, by_stripes, by_itself = (
            (self.ripples * to).T.copy() for to in (self.seen, self.stripes, self.ripples)
        )

        def score(loss: np.ndarray, shares: Sequence[float]) -> list[np.ndarray]:
            """`loss` is of each pattern's contrast, (lengths, k, n)."""
            line, slope, bend = (part.sum(1) for part in (loss * by_seen, 2 * loss * by_stripes, loss**2 * by_itself))
            return [
                self._misfits(agreement - share * line, energy - share * (slope - share * bend)) for share in shares
            ]

        def score_models(lengths: np.ndarray) -> np.ndarray:
            body = 1 - medium.contrast(on_surface * lengths, *self.geometry.cosines)
            lens = 1 - np.exp(in_image**2 * (lengths**2 / -2))
            return np.array(score(body, [1]) + score(lens, [1, *_FLARE_SHARES]))

        tried = np.hstack(parallel_map(score_models, np.split(_LENGTHS_PX[:, None, None], 6)))
        misfits = np.vstack([self._misfits(agreement[None], energy[None]), *tried])
        # Silhouettes and false matches must not decide. They are the pixels that fit no model.
        totals = misfits @ cauchy_by_median(misfits.min(0))
        explained = (1 - totals[1:] / (totals[0] + 1e-9)).reshape(-1, len(_LENGTHS_PX))
        of_body, of_lens, *of_flares = (
            BlurFit(float(_LENGTHS_PX[row.argmax()]), float(row.max())) for row in explained
        )
        return of_body, of_lens, max(of_flares, key=lambda fit: fit.explained)

    def _misfits(self, agreement: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """Return the misfits (models, pixels). Grey light may take a common share of the contrast, varying a little."""
        held = 1 / (1 + energy * np.float32(_SHARE_SIGMA**2))
        contrast = np.minimum(_overlap(held, agreement) / (_overlap(held, energy) + 1e-9), 1)[:, None]
        left = agreement - contrast * energy
        return _overlap(self.seen, self.seen) - contrast * (agreement + left) - left**2 * held * _SHARE_SIGMA**2


def _overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("nk,nk->n", first, second)


def measure_geometry(
    view: View, at: tuple, gradient: np.ndarray, points_mm: np.ndarray, normals: np.ndarray
) -> StripeGeometry:
    """Measure the geometry of the pixels `at`. `gradient`, `points_mm` and `normals` are those of the same pixels."""
    light_rays = view.table.light_rays
    u, _, _, one = light_rays.field_from_camera.astype(np.float32)
    scale = dot(points_mm, one[:3]) + one[3]
    slope = (u[:3] - ((dot(points_mm, u[:3]) + u[3]) / scale)[:, None] * one[:3]) / scale[:, None]
    on_surface = np.sqrt(np.abs(dot(slope, slope) - dot(slope, normals) ** 2)) * points_mm[:, 2] * view.pixel_angle
    in_image = np.hypot(*(view.texel_steps[0] + view.lines[at][:, 2:3] * gradient).T)
    ways = -points_mm, light_rays.projector_mm - points_mm
    return StripeGeometry(in_image, on_surface, np.stack([dot(normals, way) / np.sqrt(dot(way, way)) for way in ways]))


def _sample(
    view: View, gains: np.ndarray, at: tuple, w: np.ndarray, geometry: StripeGeometry
) -> tuple[np.ndarray, ...]:
    table, lines = view.table, view.lines[at]
    step = 1 / table.frequencies.max()  # in texels
    (before, _, known), (here, _, _), (after, _, also) = (
        table.sample(lines, w + np.float32(sense * step) / lines[:, 2]) for sense in (-1, 0, 1)
    )
    ripples = (2 * here - before - after) / (2 - 2 * np.cos(table.frequencies * step))
    # The table holds the camera's blur on a surface that faces it. On a slope the stripes crowd, and lose more.
    crowding = geometry.image_rate[:, None] ** 2 - np.square(view.texel_steps[0]).sum()
    kept = np.exp(-view.blur_variance_px * crowding * table.frequencies**2 / 2)
    root = np.sqrt(with_added_variance(view.observations.precision[at], _MODEL_SIGMA**2) * (known & also)[:, None])
    seen, stripes = view.observations.colour[at] / gains - table.mean, here - table.mean - (1 - kept) * ripples
    return root * seen, root * stripes, root * kept * ripples, table.frequencies
