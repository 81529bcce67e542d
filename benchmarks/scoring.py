"""A system's surface against the true one."""

from dataclasses import dataclass

import cv2
import numpy as np

from benchmarks.recordings import truth_of
from benchmarks.systems import Surface, System, prepare
from benchmarks.trials import Trial
from nelu3d.core.errors import Refusal
from nelu3d.drivers.virtual.optics import true_camera
from nelu3d.reconstruction.image_formation.depth_map import estimate_normals

GHOST_MM = 3.0


@dataclass(frozen=True, eq=False)
class Score:
    """Maps of the whole image. They are NaN except on the measurable pixels that were reported."""

    error_mm: np.ndarray
    error_deg: np.ndarray
    measurable: np.ndarray
    ghosts: float  # share of all reported points that lie on no true surface

    @property
    def coverage(self) -> float:
        return np.isfinite(self.error_mm).sum() / self.measurable.sum()

    @property
    def mean_mm(self) -> float:
        return mean(self.error_mm)


def mean(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else np.nan


def score(system: System, trial: Trial) -> Score:
    """A refusal, of the sweep or of the scan, measures nothing."""
    try:
        surface = prepare(system, trial)()
    except Refusal as refusal:
        print(f"{system} refused {trial}: {refusal}", flush=True)
        surface = Surface(np.full(trial.mask().shape, np.nan, np.float32))
    return compare(surface, trial)


def compare(surface: Surface, trial: Trial) -> Score:
    settings, truth, depth_mm = trial.setup.settings, truth_of(trial.setup, trial.scene), surface.depth_mm
    camera, scored = true_camera(settings), truth.measurable & np.isfinite(depth_mm)
    normals = (
        estimate_normals(depth_mm, camera.rays, 1 / camera.focal_px) if surface.normals is None else surface.normals
    )

    error_mm, error_deg = np.full((2, *scored.shape), np.nan, np.float32)
    error_mm[scored] = np.abs(depth_mm - truth.depth_mm)[scored]
    error_deg[scored] = np.degrees(np.arccos((normals * truth.normals)[scored].sum(1).clip(-1, 1)))

    # A pixel on a silhouette may take the depth of either side, but not one in between.
    around = cv2.copyMakeBorder(truth.everything_mm, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    around = np.lib.stride_tricks.sliding_window_view(around, (3, 3))[np.isfinite(depth_mm)]
    off_mm = np.abs(around - depth_mm[np.isfinite(depth_mm)][:, None, None]).min((1, 2))
    return Score(error_mm, error_deg, truth.measurable, np.count_nonzero(off_mm > GHOST_MM) / max(len(off_mm), 1))
