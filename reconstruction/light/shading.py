"""Detail from the flash's shading, taken only where the patterns bear it out.

A faint print looks just like shading. So half of the pixels, in a chequerboard, find a surface and its shape from
shading without the others, and those others then measure how much of that detail is real.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.compute.arithmetic import refusing_breakdown
from nelu3d.reconstruction.light.interreflection import FINE_DEGREE
from nelu3d.reconstruction.light.shape_from_shading import shape_from_shading
from nelu3d.reconstruction.meshing.measuring import measure
from nelu3d.reconstruction.meshing.surface import normals_of
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.refinement.gauss_newton import Estimate, weight_of
from nelu3d.reconstruction.refinement.patches import smooth

_PAIRS, _PAIR_GAP_PX, _PAIR_SIGMA = 2000, 4, 0.03
_REGION_PX = 25
_PRIOR_INFORMATION = 10.0  # squared sigmas, below which a region follows the whole surface
_GAIN, _MOST_SHARE = 1.5, 1.2  # the trial is blind to errors that neighbours share, which shading corrects too


@refusing_breakdown("Reading the shading")
def with_shading(scene: Scene, estimate: Estimate) -> Estimate:
    if not estimate.view.table.open_ended:  # then the light has no one source
        return estimate
    start = replace(estimate, w=np.where(np.isfinite(measure(scene, estimate).depth_mm), estimate.w, np.nan))
    if (projector_mm := _projector_mm(start)) is None:
        return estimate
    linearisation = start.linearised()
    weight, chequer = weight_of(linearisation, start.w), np.zeros(start.w.shape, bool)
    chequer[::2, ::2] = chequer[1::2, 1::2] = True
    w, gradient, variance = smooth(
        linearisation.w, weight * chequer, FINE_DEGREE, scene.settings.refinement.patch_sizes
    )
    half = replace(start, w=w, gradient=gradient, variance=variance)
    with ThreadPoolExecutor(2) as pool:
        proposed, tried = pool.map(
            lambda surface: shape_from_shading(surface, linearisation.information, projector_mm, scene.settings.light),
            (start, half),
        )
    wanted, held_out = np.nan_to_num(linearisation.w - half.w), weight_of(linearisation, half.w) * ~chequer
    agreement, information = held_out * tried * wanted, held_out * tried**2
    overall = agreement.sum() / (information.sum() + _PRIOR_INFORMATION)
    share = (_regional(agreement) + _PRIOR_INFORMATION * overall) / (_regional(information) + _PRIOR_INFORMATION)
    return replace(estimate, w=estimate.w + np.clip(_GAIN * share, 0, _MOST_SHARE) * proposed)


def _regional(values: np.ndarray) -> np.ndarray:
    """Sums over a bell that is about 45 pixels wide."""
    box = (_REGION_PX, _REGION_PX)
    return cv2.blur(cv2.blur(cv2.blur(values, box), box), box) * np.float32(np.pi * _REGION_PX**2)


def _projector_mm(surface: Estimate) -> np.ndarray | None:
    """The calibration's source of light. Stripes leave it free along them, so there close pairs of pixels place it."""
    view, depth_mm = surface.view, surface.depth_mm()
    normals = normals_of(depth_mm, view.rays, view.pixel_angle)
    usable, gap = np.isfinite(normals[..., 0]) & (view.observations.signal > 0), _PAIR_GAP_PX
    rows, columns = np.nonzero(usable[:-gap, :-gap] & usable[gap:, gap:])
    if len(rows) < _PAIRS:
        return None
    rows, columns = (part[:: len(part) // _PAIRS] + np.array([[0], [gap]]) for part in (rows, columns))
    points_mm, normals = view.rays[rows, columns] * depth_mm[rows, columns][..., None], normals[rows, columns]
    middle_mm, brightness = points_mm.mean((0, 1)), np.log(view.observations.signal[rows, columns])

    source_mm, along_stripes = view.table.light_rays.source_mm(middle_mm)
    span_mm = along_stripes * np.linalg.norm(source_mm - middle_mm)

    def cost(projector_mm: np.ndarray) -> float:
        albedo = brightness - np.log(np.maximum(dot(normals, unit(projector_mm - points_mm)), 0.05))
        return float(np.log1p(((albedo[1] - albedo[0]) / _PAIR_SIGMA) ** 2).sum())

    return min((source_mm + np.linspace(-0.6, 0.6, 49)[:, None] * span_mm).astype(np.float32), key=cost)
