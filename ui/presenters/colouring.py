"""The colours of each view, and the legend that explains them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nelu3d.core.mesh import Mesh
from nelu3d.core.result import Result
from nelu3d.core.whole import Whole

if TYPE_CHECKING:
    from nelu3d.metrology.inspection.features import Feature
    from nelu3d.metrology.inspection.inspection import Inspection

DEVIATION, MODEL, UNSEEN = "Deviation", "Model", "Unseen"

_CLAY, _AMBER, _VIOLET, _GREY = (228, 230, 238), (240, 168, 61), (184, 148, 217), (84, 86, 94)
_MAP_SHADING = 0.35  # keeps the shape readable, and leaves the hue to the legend


@dataclass(frozen=True, eq=False)
class Painting:
    mesh: Mesh  # with the colours to draw
    shading: float  # from 0, for exactly those colours, to 1


@dataclass(frozen=True, eq=False)
class Legend:
    caption: str
    ramp: np.ndarray | None = None  # (1, 256, 3) uint8
    ticks: tuple[str, ...] = ()  # low, middle, high


@dataclass(frozen=True, eq=False)
class Colouring:
    painting: Painting
    legend: Legend

    @classmethod
    def of(cls, mesh: Mesh, colours: np.ndarray, shading: float, legend: Legend) -> Colouring:
        return cls(Painting(replace(mesh, colours=colours.astype(np.uint8)), shading), legend)


def round_up(value: float) -> float:
    """Round up to the next of 1, 2, 5, 10, 20 and so on."""
    power = 10.0 ** np.floor(np.log10(value := max(value, 1e-4)))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value * (1 - 1e-9))


def views_of(inspection: Inspection) -> list[str]:
    if inspection.model:
        return [MODEL]
    result = inspection.result
    own = ["Depth", "Confidence"] if isinstance(result, Result) else [UNSEEN] if result else ["Depth"]
    return ["Shaded", "Photo", "Normals", *own, *[DEVIATION, MODEL] * bool(inspection.deviation)]


def colour_view(inspection: Inspection, view: str, range_mm: float) -> Colouring:
    mesh = inspection.mesh
    if view == "Photo":
        return Colouring.of(mesh, mesh.colours, 0, Legend("The photograph under white light."))
    if view == "Normals":
        legend = Legend("Which way the surface faces: redder to the right, greener upwards, bluer to the camera.")
        return Colouring.of(mesh, mesh.normals * [127, -127, -127] + 128, 0, legend)
    if view == "Depth":
        depth_mm = mesh.vertices_mm[:, 2]
        near, far = np.quantile(depth_mm, [0.002, 0.998])
        return _colour_by_scale(
            mesh, depth_mm, near, max(far, near + 0.2), "turbo", "Depth from the camera, mm", "{:.1f}"
        )
    if view == "Confidence" and inspection.confidence is not None:
        return _colour_by_scale(mesh, inspection.confidence, 0, 1, "viridis", "Confidence: 1 is sure", "{:.1f}")
    if view == DEVIATION and (found := inspection.coverage):
        caption = "Deviation from CAD, mm: red is extra material, and dark grey is not judged"
        return _colour_signed(mesh, found.values_mm, caption, range_mm or found.range_mm)
    if view == MODEL and (found := inspection.coverage):
        caption = "The CAD model. Violet faces are too little covered by the scan to be judged."
        return _mark(inspection.model_mesh, found.unjudged_triangles.repeat(3), caption, _VIOLET)
    if view == UNSEEN and isinstance(whole := inspection.result, Whole):
        return _mark(whole.solid, whole.made_up, "Amber has not been seen yet. Its shape is a guess.")
    if inspection.extrapolated is not None:
        return _mark(mesh, inspection.extrapolated, "Amber is extrapolated: it lies past the calibrated volume.")
    return _mark(mesh, np.zeros(len(mesh.normals), bool), "Drag to turn, scroll to zoom, right-drag to slide.")


def _mark(mesh: Mesh, marked: np.ndarray, caption: str, colour: tuple[int, int, int] = _AMBER) -> Colouring:
    return Colouring.of(mesh, np.array([_CLAY, colour], np.uint8)[marked.astype(int)], 1, Legend(caption))


def colour_feature(inspection: Inspection, feature: Feature, on_model: bool) -> Colouring:
    """Mark its face on the model, or else colour the vertices that measure it."""
    if on_model and feature.face:
        return _mark(inspection.model_mesh, feature.face.triangles.repeat(3), f"Amber is the {feature.kind}.")
    values_mm = np.full(len(inspection.mesh.normals), np.nan)
    values_mm[feature.vertices] = feature.residuals_mm
    caption = f"Height above the {feature.kind}, mm. Dark grey is not part of it"
    return _colour_signed(inspection.mesh, values_mm, caption)


def _colour_signed(mesh: Mesh, values_mm: np.ndarray, caption: str, limit_mm: float = 0) -> Colouring:
    limit_mm = limit_mm or round_up(float(np.nanquantile(np.abs(values_mm), 0.99)))
    return _colour_by_scale(mesh, values_mm, -limit_mm, limit_mm, "coolwarm", caption, "{:+g}")


def _colour_by_scale(
    mesh: Mesh, values: np.ndarray, low: float, high: float, name: str, caption: str, tick: str
) -> Colouring:
    """NaN is grey."""
    from matplotlib import colormaps

    ramp = colormaps[name](np.arange(256), bytes=True)[:, :3]
    levels = np.nan_to_num(np.clip((values - low) / (high - low) * 255, 0, 255), nan=256).astype(int)
    ticks = tuple(tick.format(value) if value else "0" for value in (low, (low + high) / 2, high))
    return Colouring.of(mesh, np.vstack([ramp, _GREY])[levels], _MAP_SHADING, Legend(caption, ramp[None], ticks))
