"""One view of a whole object, solved alone. It is small, and needs nothing of the other views."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nelu3d.core.capture import Capture, CaptureInfo
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.vectors import dot, unit
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.light.interreflection import correct_interreflection
from nelu3d.reconstruction.meshing.lens_blur import without_lens_blur
from nelu3d.reconstruction.meshing.measuring import measure
from nelu3d.reconstruction.meshing.surface import facing_of
from nelu3d.reconstruction.meshing.uncertainty import Uncertainty
from nelu3d.reconstruction.observations.status import PixelStatus
from nelu3d.reconstruction.observations.view import View
from nelu3d.reconstruction.pipeline import prepared
from nelu3d.reconstruction.registration.depth_view import DepthView
from nelu3d.reconstruction.sdf.photographs import Photographs
from nelu3d.reconstruction.settings import DEFAULTS, Settings
from nelu3d.reconstruction.stereo.fast_solve import fast_solve

_SURE_SIGMAS = 3
_LENIENCE = 1.6  # on the sigma at which a point is left out, since fusion weighs each by its sigma
_OF_GRAZING = 0.65  # in w: where the projector grazes a face, ambient light draws it towards the camera
_BARELY_LIT, _UNLIT_W = 0.2, 1.5  # below that cosine the stripes are smeared, and the sigma rises to this
_DROWNED_SHARES, _OF_DROWNED = (0.4, 0.55), 1.4  # where stray light outweighs the direct, some matches are false
_RIM_PX, _DIM = 2, 0.4  # the second against the brightest pixel nearby
_MOST_POINTS = 250_000  # a larger camera's pixels are averaged by the solve, and then thinned


@dataclass(frozen=True, eq=False)
class SolvedView:
    """It can be pickled, to keep it or to send it."""

    depth: DepthView
    photographs: Photographs  # a row for each of its points
    tint: np.ndarray  # (points, bands), the flash's colour over its mean
    had_background: bool  # whether an empty scene or a mask set the table aside
    info: CaptureInfo
    drift: dict | None  # its report
    of_another_calibration: bool
    shared_sigma_mm: float = 0.0  # of an error that every view has alike, as that of the depth to which light sinks

    def only(self, kept: np.ndarray) -> "SolvedView":
        return replace(self, depth=self.depth.only(kept), photographs=self.photographs[kept], tint=self.tint[kept])


def solve_view(
    capture: Capture,
    calibration: Calibration,
    progress: Progress | None = None,
    settings: Settings = DEFAULTS,
) -> SolvedView:
    """Several threads may call this at once. It refuses whatever `reconstruct` would."""
    progress = progress or Progress()
    capture = capture.without_finer()  # the views are optimised together, on the same patterns
    screening = replace(settings.screening, most_sigma=_LENIENCE * settings.screening.most_sigma)
    scene = prepared(capture, calibration, progress, settings=replace(settings, screening=screening))
    scene, estimate = fast_solve(scene, progress)
    estimate = correct_interreflection(scene, estimate, progress)
    measured, view = measure(scene, without_lens_blur(estimate, calibration.blur_variance_px)), estimate.view
    rows, columns = np.nonzero(_within_silhouettes(measured.depth_mm, view))
    top, left = (part.start for part in view.window)
    stride = math.ceil(math.sqrt(len(rows) / _MOST_POINTS))
    kept = ((rows + top) % stride == 0) & ((columns + left) % stride == 0)
    at = rows[kept], columns[kept]

    rays, normals = view.rays[at], measured.normals[at]
    uncertainty, facing = Uncertainty.of(estimate, validation_mm=0), np.maximum(facing_of(normals, rays), 0.1)
    towards = unit(
        calibration.light_rays.source_mm(rays[0] * measured.depth_mm[at][0])[0] - rays * measured.depth_mm[at][:, None]
    )
    lit = dot(normals, towards.astype(np.float32))
    grazed_w = _OF_GRAZING * estimate.ambient.share[at] ** 2 / np.maximum(lit, 0.1)
    grazed_w = np.hypot(grazed_w, _UNLIT_W * np.clip(1 - lit / _BARELY_LIT, 0, 1))
    mm_per_w = calibration.light_rays.mm_per_w(rays, estimate.w[at])
    drowned = np.interp(estimate.ambient.share[at], _DROWNED_SHARES, (1, _OF_DROWNED)).astype(np.float32)
    depth_sigma_mm = drowned * np.hypot(uncertainty.decisive[at], grazed_w) * mm_per_w
    depth_mm, sigma_mm, pixels = measured.depth_mm[at], depth_sigma_mm * facing, (at[0] + top, at[1] + left)
    background = measured.status == PixelStatus.in_the_empty_scene
    free_mm = np.where(background[::stride, ::stride], np.float32(np.inf), np.float32(0))
    free_mm[pixels[0] // stride, pixels[1] // stride] = depth_mm - _SURE_SIGMAS * depth_sigma_mm
    depth = DepthView.of(calibration.camera, pixels, (rays * depth_mm[:, None], normals, sigma_mm), free_mm, stride)
    white = (np.atleast_3d(capture.white)[pixels] + np.float32(1)) ** np.float32(calibration.summary.camera_gamma)
    photographs = Photographs.of(estimate, at, capture.info.exposure_us, stride)
    drift, of_another = (scene.drift.report, scene.drift.of_another_calibration) if scene.drift else (None, False)
    tint, shared_mm = white / white.mean(1, keepdims=True), float(np.median(uncertainty.shared[at] * mm_per_w * facing))
    return SolvedView(depth, photographs, tint, scene.object_only, capture.info, drift, of_another, shared_mm)


def _within_silhouettes(depth_mm: np.ndarray, view: View) -> np.ndarray:
    """The measured pixels, less those that only the lens's blur has lit. They continue the surface past its edge."""
    present, signal = np.isfinite(depth_mm), view.observations.signal
    rim = cv2.dilate(np.uint8(~present), None, iterations=_RIM_PX) > 0
    return present & ~(rim & (signal < _DIM * cv2.dilate(signal, None, iterations=_RIM_PX)))


def solved_or_refused(
    capture: Capture, calibration: Calibration, settings: Settings = DEFAULTS
) -> SolvedView | Refusal:
    """What `merge_views` takes for each view. One view that gives no surface need not stop the rest."""
    try:
        return solve_view(capture, calibration, settings=settings)
    except Refusal as refusal:
        return refusal.with_traceback(None)  # which would keep the photographs in memory
