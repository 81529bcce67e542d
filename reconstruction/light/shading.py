"""Detail from the flash's shading, taken only where the patterns bear it out.

A faint print looks just like shading. So half of the pixels, in a chequerboard, find a surface and its relief without
the others, and those others then say how much of that relief is real.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
from nelu3d.reconstruction.light.interreflection import FINE_DEGREE, FINE_SIZES
from nelu3d.reconstruction.light.shape_from_shading import relief
from nelu3d.reconstruction.meshing.measuring import measure
from nelu3d.reconstruction.meshing.surface import dot, normals_of, unit
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.refinement.gauss_newton import COLOUR_ERROR, Estimate, weight_of
from nelu3d.reconstruction.refinement.linearisation import Linearisation
from nelu3d.reconstruction.refinement.patches import smooth

_PAIRS, _PAIR_GAP_PX, _PAIR_SPREAD = 2000, 4, 0.03
_REGION_PX = 25
_LEAST_EVIDENCE = 10.0  # squared sigmas, below which a region follows the whole surface
_BOLDNESS, _MOST_SHARE = 1.5, 1.2  # the trial is blind to errors that neighbours share, which the relief mends too


def with_shading(scene: Scene, relit: Estimate) -> Estimate:
    if not relit.view.table.open_ended:  # then the light has no one source
        return relit
    start = replace(relit, w=np.where(np.isfinite(measure(scene, relit).depth_mm), relit.w, np.nan))
    if (lamp_mm := _lamp_mm(start)) is None:
        return relit
    opinions = Linearisation.of(start.view, start.w, start.ambient, COLOUR_ERROR)
    weight, chequer = weight_of(opinions, start.w), np.zeros(start.w.shape, bool)
    chequer[::2, ::2] = chequer[1::2, 1::2] = True
    half = Estimate(start.view, start.ambient, *smooth(opinions.w, weight * chequer, FINE_DEGREE, FINE_SIZES))
    with ThreadPoolExecutor(2) as pool:
        proposed, tried = pool.map(lambda surface: relief(surface, opinions.information, lamp_mm), (start, half))
    wanted, judges = np.nan_to_num(opinions.w - half.w), weight_of(opinions, half.w) * ~chequer
    agreement, evidence = judges * tried * wanted, judges * tried**2
    overall = agreement.sum() / (evidence.sum() + _LEAST_EVIDENCE)
    share = (_regional(agreement) + _LEAST_EVIDENCE * overall) / (_regional(evidence) + _LEAST_EVIDENCE)
    return replace(relit, w=relit.w + np.clip(_BOLDNESS * share, 0, _MOST_SHARE) * proposed)


def _regional(values: np.ndarray) -> np.ndarray:
    """Sums over a bell that is about 45 pixels wide."""
    box = (_REGION_PX, _REGION_PX)
    return cv2.blur(cv2.blur(cv2.blur(values, box), box), box) * np.float32(np.pi * _REGION_PX**2)


def _lamp_mm(surface: Estimate) -> np.ndarray | None:
    """The calibration's source of light. Stripes leave it free along them, so there close pairs of pixels place it."""
    view, depth_mm = surface.view, surface.depth_mm()
    normals = normals_of(depth_mm, view.rays, view.pixel_angle)
    usable, gap = np.isfinite(normals[..., 0]) & (view.readings.signal > 0), _PAIR_GAP_PX
    rows, columns = np.nonzero(usable[:-gap, :-gap] & usable[gap:, gap:])
    if len(rows) < _PAIRS:
        return None
    rows, columns = (part[:: len(part) // _PAIRS] + np.array([[0], [gap]]) for part in (rows, columns))
    points_mm, normals = view.rays[rows, columns] * depth_mm[rows, columns][..., None], normals[rows, columns]
    middle_mm, brightness = points_mm.mean((0, 1)), np.log(view.readings.signal[rows, columns])

    source_mm, along_stripes = view.table.light_rays.source_mm(middle_mm)
    span_mm = along_stripes * np.linalg.norm(source_mm - middle_mm)

    def cost(lamp_mm: np.ndarray) -> float:
        albedo = brightness - np.log(np.maximum(dot(normals, unit(lamp_mm - points_mm)), 0.05))
        return float(np.log1p(((albedo[1] - albedo[0]) / _PAIR_SPREAD) ** 2).sum())

    return min((source_mm + np.linspace(-0.6, 0.6, 49)[:, None] * span_mm).astype(np.float32), key=cost)
