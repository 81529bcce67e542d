"""The colours of each view, and the legend that explains them."""

from dataclasses import dataclass

import numpy as np
from nelu3d.scanner.inspection.inspection import Inspection

from nelu3d.core.mesh import Mesh

VIEWS = ("Shaded", "Photo", "Normals", "Depth", "Confidence")
DEVIATION = "Deviation"

_CLAY = np.array([0.86, 0.87, 0.90], np.float32)
_AMBER = np.array([0.94, 0.66, 0.24], np.float32)
_LAMPS = np.array([[-0.38, -0.42, -0.45], [0.2, 0.05, -0.16]], np.float32)  # direction times strength


@dataclass(frozen=True, eq=False)
class Legend:
    caption: str
    ramp: np.ndarray | None = None  # (1, 256, 3) uint8
    ticks: tuple[str, ...] = ()  # low, middle, high


@dataclass(frozen=True, eq=False)
class Colouring:
    colours: np.ndarray  # (vertices, 3) float32, from 0 to 1
    legend: Legend


def colouring(inspection: Inspection, view: str) -> Colouring:
    mesh = inspection.mesh
    if view == "Photo":
        return Colouring(mesh.colours / np.float32(255), Legend("The photograph under white light."))
    if view == "Normals":
        legend = Legend("Which way the surface faces: redder to the right, greener upwards, bluer to the camera.")
        return Colouring(mesh.normals * np.array([0.5, -0.5, -0.5], np.float32) + 0.5, legend)
    if view == "Depth":
        depth_mm = mesh.vertices_mm[:, 2]
        near, far = np.quantile(depth_mm, [0.002, 0.998])
        return _scaled(mesh, depth_mm, near, max(far, near + 0.2), "turbo", "Depth from the camera, mm", "{:.1f}")
    if view == "Confidence":
        return _scaled(mesh, inspection.confidence, 0, 1, "viridis", "Confidence: 1 is sure", "{:.1f}")
    if view == DEVIATION and inspection.deviation:
        return _signed(mesh, inspection.deviation.deviation_mm, "Deviation from CAD, mm: red is extra material")
    if inspection.extrapolated is not None:
        tints = np.where(inspection.extrapolated[:, None], _AMBER, _CLAY)
        return Colouring(_light(mesh) * tints, Legend("Amber is extrapolated: it lies past the calibrated volume."))
    return Colouring(_light(mesh) * _CLAY, Legend("Drag to turn, roll the wheel to zoom, right-drag to slide."))


def residuals(mesh: Mesh, vertices: np.ndarray, residuals_mm: np.ndarray, shape: str) -> Colouring:
    """Colours the vertices that a fit used, and leaves the others grey."""
    patch = Mesh(mesh.vertices_mm[vertices], mesh.normals[vertices], mesh.colours[vertices], mesh.triangles[:0])
    fitted = _signed(patch, residuals_mm, f"Height above the {shape}, mm. Grey was not used")
    colours = _light(mesh) * _CLAY * 0.55
    colours[vertices] = fitted.colours
    return Colouring(colours, fitted.legend)


def _signed(mesh: Mesh, values_mm: np.ndarray, caption: str) -> Colouring:
    needed = float(np.quantile(np.abs(values_mm), 0.99))
    limits = [step * 10.0**power for power in range(-3, 4) for step in (1, 2, 5)]
    limit = next((limit for limit in limits if limit >= needed), needed)
    return _scaled(mesh, values_mm, -limit, limit, "coolwarm", caption, "{:+g}")


def _scaled(mesh: Mesh, values: np.ndarray, low: float, high: float, name: str, caption: str, tick: str) -> Colouring:
    from matplotlib import colormaps

    ramp = colormaps[name](np.arange(256))[:, :3].astype(np.float32)
    colours = ramp[np.clip((values - low) / (high - low) * 255, 0, 255).astype(np.uint8)]
    ticks = tuple(tick.format(value) if value else "0" for value in (low, (low + high) / 2, high))
    # A little shading keeps the shape readable and leaves the hue to the legend.
    return Colouring(colours * (0.7 + 0.3 * _light(mesh)), Legend(caption, (ramp[None] * 255).astype(np.uint8), ticks))


def _light(mesh: Mesh) -> np.ndarray:
    return np.minimum(0.16 + np.maximum(mesh.normals @ _LAMPS.T, 0) @ np.ones((2, 1), np.float32), 1) * np.float32(1.1)
