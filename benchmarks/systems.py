"""Every system behind one call. Preparing one does its calibration and loading, and what comes back does the scan."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from benchmarks import baselines
from benchmarks.projector_model import ProjectorModel, gray_codes
from benchmarks.recordings import calibration_of, images_of
from benchmarks.trials import Trial
from nelu3d.core.capture import Capture
from nelu3d.core.progress import Progress
from nelu3d.drivers.virtual.optics import true_camera
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.observations.normalised import Window
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus
from nelu3d.reconstruction.observations.view import enlarge
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.reconstruction.sdf.paper import Schedule, train_from_cold
from nelu3d.reconstruction.stereo.matching import match

System = str | Schedule  # a schedule is the paper's method


@dataclass(frozen=True, eq=False)
class Surface:
    depth_mm: np.ndarray  # of the whole image
    normals: np.ndarray | None = None  # left out, those of the depth map


def prepare(system: System, trial: Trial) -> Callable[[], Surface]:
    if system == "dense":
        trial = replace(trial, setup=gray_codes(trial.setup))
    setup, capture = trial.setup, trial.capture()
    images = images_of(setup)
    if system in ("dense", "zncc"):
        if system == "dense":  # the level stripes run along the baseline, and serve only to calibrate
            images = images[: len(images) // 2]
            capture = replace(capture, patterns=capture.patterns[: len(images)])
        model, rays = ProjectorModel.of(setup), true_camera(setup.settings).rays
        return lambda: Surface(baselines.zncc(capture, rays, model, model.codes(images)))
    if system == "lookup3d":
        table = baselines.dense_table(trial)
        return lambda: Surface(baselines.lookup3d(capture, table))

    calibration = calibration_of(setup)
    if system in ("pinhole", "pinhole with distortion"):
        model = ProjectorModel.of(setup, distorted=system != "pinhole")
        calibration, system = baselines.with_projector_model(calibration, model, images), "default"
    _ = calibration.table, calibration.camera.rays
    if isinstance(system, Schedule):
        return lambda: _from_cold(capture, calibration, system)
    return lambda: _OURS[system](capture, calibration)


def _whole(values: np.ndarray, window: Window, capture: Capture) -> np.ndarray:
    image = np.full((*capture.white.shape[:2], *values.shape[2:]), np.nan, np.float32)
    image[window] = values
    return image


def _from_cold(capture: Capture, calibration: Calibration, schedule: Schedule) -> Surface:
    """Unscreened, as the paper scores it."""
    cold = train_from_cold(Scene.of(capture, calibration), torch.device("cpu"), Progress(), schedule)
    depth_mm = calibration.light_rays.depth_mm(cold.view.rays, cold.w)
    return Surface(*(_whole(part, cold.view.window, capture) for part in (depth_mm, cold.normals)))


def _searched(capture: Capture, calibration: Calibration) -> Surface:
    scene = Scene.of(capture, calibration)
    window, view = scene.to_search()
    depth_mm = calibration.light_rays.depth_mm(
        view.rays, match(view, scene.status[window] == PixelStatus.measured, scene.settings.search)[0]
    )
    return Surface(_whole(enlarge(depth_mm, view.binning, cv2.INTER_LINEAR), view.window, capture))


def _product(**options: object) -> Callable[[Capture, Calibration], Surface]:
    def scan(capture: Capture, calibration: Calibration) -> Surface:
        result = reconstruct(capture, calibration, device="cpu", **options)
        return Surface(result.depth_mm, result.normals)

    return scan


_OURS = {
    "search": _searched,
    "preview": _product(method="preview"),
    "refined": _product(method="refined"),
    "default": _product(),
    "extrapolated": _product(extrapolate=True),
}
