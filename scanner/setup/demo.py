"""The demo: a real calibration and a whole object on a virtual rig, and the error against the simulated shape."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.progress import Progress
from nelu3d.core.whole import Whole
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace.workspace import Workspace

RIG = "virtual-dlp"
SETTINGS = {"sweep.stops": 10, "virtual.width": 640, "virtual.height": 480}
VIEWS, PLACEMENTS = 6, 2


@dataclass(frozen=True)
class Accuracy:
    """These sum up the distances from the mesh's vertices to the true surface, with nothing aligned or trimmed."""

    mean_mm: float
    median_mm: float


def run_demo(home: Path, progress: Progress, device: str = "auto") -> tuple[CalibrationSummary, Whole, Accuracy]:
    workspace = Workspace(home)
    workspace.edit_rig(RIG, SETTINGS)
    with Scanner.open(RIG, workspace) as scanner:
        summary = scanner.calibrate(progress=progress, device=device)
        whole = scanner.scan_views(VIEWS, part="pawn", placements=PLACEMENTS, progress=progress, device=device)
        assert scanner.bench
        scanner.bench.place()  # as in the first view
        errors_mm = np.abs(scanner.bench.true_distance_mm(whole.mesh.vertices_mm))
    return summary, whole, Accuracy(float(errors_mm.mean()), float(np.median(errors_mm)))
