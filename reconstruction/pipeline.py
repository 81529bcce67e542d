"""A capture and a calibration become a result here. Each step of a scan is one call, and lives in the folder named.

1. `drift/` checks that the projector has not moved, and corrects the calibration if it has.
2. `observations/` normalises the photographs, and sets the dark pixels and the empty scene aside.
3. `stereo/` searches each pixel's ray through the `field/`, screens the matches, and refines them with the stray light.
4. `sdf/` optimises the surface against the photographs. It and `stereo/` render through `image_formation/`.
5. `uncertainty/` gives each point its sigma, and leaves out the unsound ones.
6. `meshing/` makes the points, triangles and report.

`sequence/` starts each frame of a burst from the last. `whole/` takes each view through step 3, joins the views with
`registration/`, and optimises one SDF against them all.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.light_faults import blaming_the_light
from nelu3d.core.limits import require_memory
from nelu3d.core.origin import ANOTHER_CAMERA
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.reconstruction.compute.devices import on_device, require_device
from nelu3d.reconstruction.drift.following import check_drift
from nelu3d.reconstruction.drift.verdict import Drift
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.meshing.measuring import measure, measure_by_lookup, measure_where_agreed
from nelu3d.reconstruction.meshing.scan_result import finish
from nelu3d.reconstruction.observations.same_rig import is_of_another_camera
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.sdf.single_view import optimise_view
from nelu3d.reconstruction.settings import DEFAULTS, Method, Settings
from nelu3d.reconstruction.stereo.fast_solve import fast_solve, fit_black_level, require_unblended
from nelu3d.reconstruction.stereo.interreflection import correct_interreflection

_ANOTHER_CALIBRATION = "The scan was taken under another calibration. It is wrong if the rig has moved between the two."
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
    """Reconstruct one scan. `on_preview` gets the fast solve's result while the slower stages are still to come.

    `extrapolate` also measures a quarter of the sweep's travel past each of its ends.
    """
    method, progress = Method(method), progress or Progress()
    require_device(device)
    with blaming_the_light([capture]):
        scene = prepare_scene(capture, calibration, progress, extrapolate, settings, drift)
        matched, estimate = fast_solve(scene, progress)
        if method is Method.paper:
            from nelu3d.reconstruction.sdf.paper import PUBLISHED, train_from_cold

            size = PUBLISHED.steps, PUBLISHED.samples_a_step
            cold = on_device(device, lambda on: train_from_cold(scene, on, progress, PUBLISHED), *size)
            return finish(scene, measure_where_agreed(matched, estimate, cold), method)
        if method is Method.lookup:
            return finish(matched, measure_by_lookup(matched, estimate), method)
        if method is not Method.preview:
            if on_preview:
                on_preview(finish(matched, measure(matched, estimate), Method.preview))
            estimate = refine_view(matched, estimate, method, progress, device)
        return finish(matched, measure(matched, estimate), method)


def prepare_scene(
    capture: Capture,
    calibration: Calibration,
    progress: Progress,
    extrapolate: bool = False,
    settings: Settings = DEFAULTS,
    drift: Drift | None = None,
) -> Scene:
    """Build the scene that every method starts from. Its calibration follows the projector's drift.

    `drift` is given if the rig has been checked already, and `calibration` has been corrected for it.
    """
    warnings = []
    if drift is None:
        warnings += [ANOTHER_CAMERA] * is_of_another_camera(capture, calibration)
        try:
            drift = check_drift(capture, calibration)
        except Refusal:
            require_unblended(capture, calibration, progress, settings)  # which looks like drift on the background
            raise
        calibration = drift.corrected(calibration)
    capture = drift.relit(capture)
    scene = Scene.of(capture, calibration, extrapolate, settings)
    if capture.black is None and capture.info.black_level is None and not capture.brackets:
        scene = Scene.of(fit_black_level(scene, progress), calibration, extrapolate, settings)
    warnings += [_ANOTHER_CALIBRATION] * drift.of_another_calibration
    return replace(scene, drift_report=drift.report, warnings=tuple(warnings))


def refine_view(scene: Scene, estimate: Estimate, method: Method, progress: Progress, device: str = "cpu") -> Estimate:
    """Take the fast solve's surface on to that of the method `refined` or `sdf`."""
    require_memory(_BYTES_PER_PIXEL[method] * int(np.isfinite(estimate.w).sum()), "Going beyond a preview")
    estimate = correct_interreflection(scene, estimate, progress)
    if method is Method.refined:
        return estimate
    return optimise_view(estimate, scene.solved[1], scene.settings.sdf, device, progress)
