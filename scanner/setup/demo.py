"""The demo: the real calibration and scan on a virtual rig, and the error against the shape that was simulated."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.workspace import Workspace

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result

RIG = "virtual-dlp"
SETTINGS = {"sweep.stops": 12}


@dataclass(frozen=True)
class Accuracy:
    mean_mm: float  # depth error, with nothing aligned or trimmed
    median_mm: float
    coverage: float  # of the surface that is lit, swept and not grazed

    @classmethod
    def of(cls, depth_mm: np.ndarray, true_depth_mm: np.ndarray, measurable: np.ndarray) -> "Accuracy":
        errors_mm = np.abs(depth_mm - true_depth_mm)[measurable & np.isfinite(depth_mm)]
        return cls(float(errors_mm.mean()), float(np.median(errors_mm)), errors_mm.size / measurable.sum())


def run_demo(home: Path, progress: Progress, device: str = "auto") -> tuple[CalibrationSummary, Result, Accuracy]:
    workspace = Workspace(home)
    workspace.edit_rig(RIG, SETTINGS)
    with Scanner.open(RIG, workspace) as scanner:
        summary = scanner.calibrate(progress=progress, device=device)
        result = scanner.scan(part="pawn", progress=progress, device=device)
        assert scanner.bench
        truth = scanner.bench.truth()
    return summary, result, Accuracy.of(result.depth_mm, truth.depth_mm, truth.measurable)
