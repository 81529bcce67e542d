"""From a capture and a calibration to a result, by any of the methods."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.limits import require_memory
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.reconstruction.compute.devices import load_torch_ahead, on_device, require_device
from nelu3d.reconstruction.drift.following import drift_of
from nelu3d.reconstruction.drift.verdict import Drift
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.light.interreflection import correct_interreflection
from nelu3d.reconstruction.meshing.finishing import finish
from nelu3d.reconstruction.meshing.measuring import measure, measure_by_lookup
from nelu3d.reconstruction.methods import Method
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.settings import DEFAULTS, Settings
from nelu3d.reconstruction.stereo.fast_solve import fast_solve, require_unblended, with_room_light

_BYTES_PER_PIXEL = {Method.refined: 400, Method.sdf: 600}  # of the surface; a little under what has been measured


def reconstruct(
    capture: Capture,
    calibration: Calibration,
    method: Method | str = Method.sdf,
    progress: Progress | None = None,
    on_preview: Callable[[Result], None] | None = None,
    device: str = "auto",
    extrapolate: bool = False,
    settings: Settings = DEFAULTS,
    drift: Drift | None = None,
) -> Result:
    """`on_preview` gets the fast solve's result while the slower stages are still to come.

    `extrapolate` also measures a quarter of the sweep's travel past each of its ends.
    """
    method, progress = Method(method), progress or Progress()
    require_device(device)
    if method is Method.sdf:
        load_torch_ahead()
    scene = prepared(capture, calibration, progress, extrapolate, settings, drift)
    if method is Method.paper:
        from nelu3d.reconstruction.sdf.paper import PUBLISHED, optimise_from_cold

        size = PUBLISHED.steps, PUBLISHED.samples_a_step
        return finish(scene, on_device(device, lambda on: optimise_from_cold(scene, on, progress), *size), method)
    scene, estimate = fast_solve(scene, progress)
    if method is Method.preview:
        return finish(scene, measure(scene, estimate), method)
    if method is Method.lookup:
        return finish(scene, measure_by_lookup(scene, estimate), method)
    if on_preview:
        on_preview(finish(scene, measure(scene, estimate), Method.preview))
    require_memory(_BYTES_PER_PIXEL[method] * int(np.isfinite(estimate.w).sum()), "Going beyond a preview")
    estimate = correct_interreflection(scene, estimate, progress)
    if method is Method.sdf:
        from nelu3d.reconstruction.sdf.single_view import optimise_view  # only this loads torch

        estimate = optimise_view(estimate, scene.solved[1], settings.sdf, device, progress)
    return finish(scene, measure(scene, estimate), method)


def prepared(
    capture: Capture,
    calibration: Calibration,
    progress: Progress,
    extrapolate: bool = False,
    settings: Settings = DEFAULTS,
    drift: Drift | None = None,
) -> Scene:
    """The scene that every method starts from. Its calibration follows the projector's drift.

    `drift` is given if it has been measured already, and `calibration` has been corrected for it.
    """
    if calibration.fingerprint:
        calibration.fingerprint.require_unflipped(capture.white)
    if drift is None:
        try:
            drift = drift_of(capture, calibration)
        except Refusal:
            require_unblended(capture, calibration, progress, settings)  # which looks like drift on the background
            raise
        calibration = drift.corrected(calibration)
    capture = drift.relit(capture)
    scene = Scene.of(capture, calibration, extrapolate, settings)
    if capture.black is None and capture.info.black_level is None and not capture.brackets:
        scene = Scene.of(with_room_light(scene, progress), calibration, extrapolate, settings)
    return replace(scene, drift=drift)
