"""From a capture and a calibration to a result, by any of the methods."""

from collections.abc import Callable

import numpy as np

from core.capture import Capture
from core.progress import Progress
from core.result import Result
from reconstruction.calibration import Calibration
from reconstruction.fast_solve import fast_solve, nothing_measured
from reconstruction.finishing import Measurement, finish
from reconstruction.methods import Method
from reconstruction.polishing import Estimate
from reconstruction.scene import Scene
from reconstruction.screening import Fate, screen_surface
from reconstruction.surface import normals_of


def reconstruct(
    capture: Capture,
    calibration: Calibration,
    method: Method | str = Method.sdf,
    progress: Progress | None = None,
    on_preview: Callable[[Result], None] | None = None,
    device: str = "auto",
) -> Result:
    """`on_preview` is given the fast solve's result while the SDF is still to be optimised."""
    method, progress = Method(method), progress or Progress()
    scene = Scene.of(capture, calibration)
    estimate = fast_solve(scene, progress)
    result = finish(scene, _measure(scene, estimate), Method.preview, {})
    return result


def _measure(scene: Scene, estimate: Estimate) -> Measurement:
    view, fate = estimate.view, scene.pixel_fates()
    local, present = fate[view.window], np.isfinite(estimate.w)
    local[present & (local != Fate.masked)] = Fate.measured
    local[~present & (local == Fate.measured)] = Fate.too_dark
    inside = scene.calibration.volume.contains(view.rays * estimate.depth_mm()[..., None], margin=0.01)
    local[~inside & (local == Fate.measured)] = Fate.outside_the_volume
    depth_mm, misfit = screen_surface(estimate, local)
    normals = normals_of(depth_mm, view.rays, view.pixel_angle)
    lone = np.isfinite(depth_mm) & np.isnan(normals[..., 0])
    depth_mm[lone], local[lone] = np.nan, Fate.on_an_edge
    if not (local == Fate.measured).any():
        raise nothing_measured(local)
    confidence = 1 / ((1 + estimate.variance / 0.3**2) * (1 + (misfit / 3) ** 2))
    return Measurement(view.window, depth_mm, normals, confidence, fate)
