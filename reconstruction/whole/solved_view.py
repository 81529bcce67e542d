"""One view of a whole object is solved alone here. The result is small, and needs nothing of the other views."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nelu3d.core.capture import Capture, CaptureInfo
from nelu3d.core.errors import Refusal
from nelu3d.core.images import bin_pixels
from nelu3d.core.light_faults import blaming_the_light
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.image_formation.depth_map import MIN_FACING, facing_cosines
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.meshing.measuring import measure
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import PixelStatus
from nelu3d.reconstruction.pipeline import prepare_scene, refine_view
from nelu3d.reconstruction.registration.depth_view import DepthView
from nelu3d.reconstruction.registration.outline import Outline, find_outline
from nelu3d.reconstruction.sdf.photographs import Photographs
from nelu3d.reconstruction.settings import DEFAULTS, Method, Settings
from nelu3d.reconstruction.stereo.fast_solve import fast_solve
from nelu3d.reconstruction.uncertainty.culling import past_silhouettes

_SURE_SIGMAS = 3  # by which a view's free space stops short of its points
_LENIENCE = 1.6  # on the sigma at which a point is left out, since fusion weighs each by its sigma
_MAX_POINTS = 250_000  # a larger camera's pixels are averaged by the solve, and then thinned


@dataclass(frozen=True, eq=False)
class SolvedView:
    """A solved view can be pickled, to keep it or to send it to another process."""

    depth: DepthView
    outline: Outline
    photographs: Photographs
    flash: np.ndarray  # (points, bands), its direct part, in counts for each microsecond if the exposure is known
    had_background: bool  # whether an empty scene or a mask set the table aside
    info: CaptureInfo
    drift: dict | None  # its report
    warnings: tuple[str, ...]
    shared_sigma_mm: float = 0.0  # of an error that every view has alike, as that of the depth to which light sinks

    def __len__(self) -> int:
        return len(self.flash)

    def only(self, kept: np.ndarray) -> "SolvedView":
        return replace(self, depth=self.depth.only(kept), flash=self.flash[kept])


def solve_view(
    capture: Capture,
    calibration: Calibration,
    progress: Progress | None = None,
    settings: Settings = DEFAULTS,
) -> SolvedView:
    """Solve one view, refusing whatever `reconstruct` would. Several threads may call this at once."""
    progress = progress or Progress()
    screening = replace(settings.screening, most_sigma=_LENIENCE * settings.screening.most_sigma)
    with blaming_the_light([capture]):
        scene = prepare_scene(capture, calibration, progress, settings=replace(settings, screening=screening))
        scene, estimate = fast_solve(scene, progress)
    estimate = refine_view(scene, estimate, Method.refined, progress)
    measured, view = measure(scene, estimate), estimate.view
    present = np.isfinite(measured.depth_mm)
    present &= ~past_silhouettes(present, view.observations.signal)
    outline = find_outline(
        view, np.where(present, measured.depth_mm, np.nan), measured.normals, calibration.light_rays.projector_mm
    )
    rows, columns = np.nonzero(present)
    top, left = (part.start for part in view.window)
    stride = math.ceil(math.sqrt(len(rows) / _MAX_POINTS))
    kept = ((rows + top) % stride == 0) & ((columns + left) % stride == 0)
    at = rows[kept], columns[kept]

    rays, normals, uncertainty = view.rays[at], measured.normals[at], measured.uncertainty
    assert uncertainty
    facing = np.maximum(facing_cosines(normals, rays), MIN_FACING)
    mm_per_w = view.table.light_rays.mm_per_w(rays, estimate.w[at])
    sigma_w = uncertainty.rejection_sigma
    depth_sigma_mm = sigma_w[at] * mm_per_w
    depth_mm, sigma_mm, pixels = measured.depth_mm[at], depth_sigma_mm * facing, (at[0] + top, at[1] + left)
    background = measured.status == PixelStatus.in_the_empty_scene
    free_mm = np.where(background[::stride, ::stride], np.float32(np.inf), np.float32(0))
    free_mm[pixels[0] // stride, pixels[1] // stride] = depth_mm - _SURE_SIGMAS * depth_sigma_mm
    depth = DepthView.of(calibration.camera, pixels, (rays * depth_mm[:, None], normals, sigma_mm), free_mm, stride)
    white = (np.atleast_3d(capture.white)[pixels] + np.float32(1)) ** np.float32(calibration.summary.camera_gamma)
    direct = view.observations.signal[at] * (1 - estimate.ambient.bounced[at].clip(0, 0.9))
    flash = white * (direct / white.mean(1) / np.float32(capture.info.exposure_us or 1))[:, None]
    photographs = _pack_photographs(scene, estimate, sigma_w**2, min(stride, scene.binning))
    drift, warnings = scene.drift_report, scene.warnings
    shared_mm = float(np.median(uncertainty.terms["subsurface"][at] * mm_per_w * facing))
    return SolvedView(depth, outline, photographs, flash, scene.object_only, capture.info, drift, warnings, shared_mm)


def _pack_photographs(scene: Scene, estimate: Estimate, variance_w: np.ndarray, binning: int) -> Photographs:
    if binning > 1:
        estimate = estimate.binned(scene.view_of_pixels(estimate.view.window, binning))
    return Photographs.of(estimate, scene.solved[1], bin_pixels(variance_w, binning))


def try_solve_view(capture: Capture, calibration: Calibration, settings: Settings = DEFAULTS) -> SolvedView | Refusal:
    """Solve a view for `merge_views`, and return any refusal, since one view with no surface need not stop the rest."""
    try:
        return solve_view(capture, calibration, settings=settings)
    except Refusal as refusal:
        return refusal.with_traceback(None)  # which would keep the photographs in memory
