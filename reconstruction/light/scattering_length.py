"""Finding the scattering length of a translucent object.

Fine stripes lose more contrast than coarse ones. A lens does that too, but it blurs across the image where a body blurs
along its surface, and a body blurs nearly all of the light where flare takes only a little. So both are tried.
"""

import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.light.nuisances import normal_equations, robust_weights, taken_up
from nelu3d.reconstruction.light.translucency import Medium
from nelu3d.reconstruction.observations.normalised import with_added_variance
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.refinement.gauss_newton import Estimate

_RADII_PX, _SPOKES = np.array([1, 2, 3.2, 5, 7.5, 11, 16]), 10
_FREQUENCIES = np.geomspace(0.05, 1.6, 60)  # radians a pixel, over which the rings stand in for a blur
_LENGTHS_PX = np.geomspace(0.1, 8, 60)
_MODEL_SIGMA, _SHARE_SIGMA, _DEPTH_SIGMA = 0.004, 0.1, 1.0
_BODY_SHARE = 0.95  # of the light; the rest is the surface's own gloss
_OF_THE_LENS = 0.95  # of what the best lens would explain


def _rings(view: View, points_mm: np.ndarray, axes_mm: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The field's mean colour on circles about each point, less its own, (n, k, radii); and where that is known."""
    light_rays, count = view.table.light_rays, len(points_mm)
    angles = np.float32(np.arange(_SPOKES)[:, None, None] * 2 * np.pi / _SPOKES + np.arange(count)[:, None])
    spokes = np.cos(angles) * axes_mm[0] + np.sin(angles) * axes_mm[1]
    around = (points_mm + np.r_[0, _RADII_PX].astype(np.float32)[:, None, None, None] * spokes).reshape(-1, 3)
    rays = around / around[:, 2:]
    colour, _, known = view.table.sample(light_rays.lines(rays), light_rays.w_at(rays, around[:, 2]))
    means = colour.reshape(-1, _SPOKES, count, colour.shape[1]).mean(1)
    return np.moveaxis(means[1:] - means[0], 0, -1), np.logical_and.reduce(known.reshape(-1, count))


def ring_equations(
    estimate: Estimate, at: tuple[np.ndarray, np.ndarray], points_mm: np.ndarray, normals: np.ndarray, pixel_mm: float
) -> np.ndarray:
    """Normal equations for the weights of rings on the surface, then of rings in the image; the residual comes last."""
    view, observations, rays = estimate.view, estimate.view.observations, estimate.view.rays[at]
    in_image = [
        axis - rays * (dot(normals, axis) / dot(normals, rays))[:, None] for axis in np.eye(3, dtype=np.float32)[:2]
    ]
    on_surface = unit(in_image[0]), np.cross(normals, unit(in_image[0]))
    rings, known = zip(
        *(_rings(view, points_mm, tuple(pixel_mm * axis for axis in axes)) for axes in (on_surface, in_image)),
        strict=True,
    )
    direct, jacobian, _ = view.table.sample(view.lines[at], estimate.w[at])
    root = np.sqrt(with_added_variance(observations.precision[at], _MODEL_SIGMA**2) * np.all(known, 0)[:, None])
    to_grey = view.table.mean - direct
    flicker = np.eye(direct.shape[1], dtype=np.float32) * direct[..., None]
    shared = np.concatenate([flicker, np.stack([to_grey, to_grey * estimate.ambient.bounced[at][:, None]], -1)], -1)
    design = np.concatenate([shared, *rings, (observations.colour[at] - direct)[..., None]], -1) * root[..., None]
    own = direct * np.sqrt(observations.gain_variance[at])[:, None], _SHARE_SIGMA * to_grey, _DEPTH_SIGMA * jacobian
    free = taken_up(design, *(part * root for part in own))
    return normal_equations(design, free, robust_weights(design, free), shared.shape[2])


def scattering_length_px(normal: np.ndarray, medium: Medium, cosines: np.ndarray) -> tuple[float, float]:
    """The best length, and the share of the misfit that such a body explains: 0 if a lens explains more."""
    turns = np.cos(np.linspace(0, np.pi, 32, endpoint=False))
    ring_losses = 1 - np.cos(_FREQUENCIES[:, None, None] * _RADII_PX[:, None] * turns).mean(2)

    def explained(contrasts: np.ndarray, rings: slice, shares: tuple[float, float]) -> np.ndarray:
        """For each length, with its best share of the light between those limits."""
        weights = np.linalg.lstsq(ring_losses / _FREQUENCIES[:, None], (1 - contrasts) / _FREQUENCIES[:, None], 1e-2)[0]
        information, agreement = (
            np.einsum("il,ij,jl->l", weights, normal[rings, rings], weights),
            normal[-1, rings] @ weights,
        )
        share = np.clip(agreement / information, *shares)
        return share * (2 * agreement - share * information) / normal[-1, -1]

    scaled, count = _FREQUENCIES[:, None] * _LENGTHS_PX, len(_RADII_PX)
    body = explained(medium.contrast(scaled, *cosines), slice(0, count), (_BODY_SHARE, _BODY_SHARE))
    lens = explained(np.exp(-(scaled**2) / 2), slice(count, 2 * count), (-1, 1))
    return float(_LENGTHS_PX[body.argmax()]), float(body.max() * (body.max() > _OF_THE_LENS * lens.max()))
