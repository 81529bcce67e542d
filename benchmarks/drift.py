"""What scans do after the projector has changed, and what notices: python benchmarks/drift.py

A virtual rig is calibrated once. Under each fault a pawn is reconstructed as `nelu3d reconstruct` would, with nothing
but the engine to stop it. Beside that stand the reference check's verdicts, on that scan's own background and on the
empty bench. Errors are of depth against the true shape: as they are, and less their median, which a rigid move hides.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from nelu3d.scanner.accuracy.drift_monitor import DriftMonitor

from nelu3d import Scanner, Workspace, reconstruct
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress

SWAPPED = "swapped_patterns"
FAULTS = {
    "projector_shift_mm": (0, 0.03, 0.1, 0.3, 1, 5),
    "projector_lift_mm": (1, 5),
    "projector_bump_deg": (0.003, 0.01, 0.1, 1),
    "projector_tilt_deg": (0.1, 1),
    "projector_roll_deg": (0.05, 0.5),
    "projector_zoom": (1.001, 1.01),
    "refocus_mm": (10, 50, 200),
    "projector_gamma": (2.1, 2.0, 1.8, 1.0),
    SWAPPED: (1,),
}


def photograph(scanner: Scanner, swapped: bool) -> Capture:
    capture = scanner.photographer.steady_take(Progress())[0].capture
    return replace(capture, patterns=capture.patterns[::-1]) if swapped else capture


def verdict(monitor: DriftMonitor, capture: Capture) -> str:
    found = monitor.compare(capture)
    if found is None:
        return "cannot tell"
    return f"{'passes' if found.passed else 'FAILS'} ({found.drift.shift_mm:.2f} mm, {found.drift.change:.1%})"


def outcome(scanner: Scanner, capture: Capture, method: str) -> str:
    kept, truth = scanner.usable_calibration(), scanner.bench.truth()
    try:
        depth_mm = reconstruct(replace(capture, empty=kept.empty()), kept.file, method=method).depth_mm
    except Refusal as refusal:
        return f"refused: {str(refusal)[:40]}... | | "
    errors_mm = (depth_mm - truth.depth_mm)[truth.measurable & np.isfinite(depth_mm)]
    if not errors_mm.size:
        return "only ghosts | | 0%"
    shape_mm = np.abs(errors_mm - np.median(errors_mm)).mean()
    return f"{np.abs(errors_mm).mean():.3f} | {shape_mm:.3f} | {errors_mm.size / truth.measurable.sum():.0%}"


def main(home: Path, rig: str, width: int, method: str) -> None:
    workspace = Workspace(home)
    size = {"virtual.width": width, "virtual.height": width * 3 // 4}
    workspace.edit_rig(rig, size | {"sweep.stops": 10, "patterns.family": "mixed"})
    with Scanner.open(rig, workspace) as scanner:
        summary, bench = scanner.calibrate(), scanner.bench
        monitor, sound = (
            DriftMonitor(scanner.usable_calibration(), scanner.profile.accuracy),
            bench.settings.model_dump(),
        )
        print(f"{rig}, {width} pixels across, each {summary.pixel_mm:.2f} mm wide, by {method}")
        print("| Fault | Mean error, mm | Less the median | Coverage | Scan's background | Empty bench |")
        print("|---" * 6 + "|")
        for name, values in FAULTS.items():
            for value in values:
                swapped = name == SWAPPED
                bench.adjust(**sound | ({} if swapped else {name: value}))
                bench.clear()
                on_empty = verdict(monitor, photograph(scanner, swapped))
                bench.place()
                capture = photograph(scanner, swapped)
                cells = f"`{name}` {value}", outcome(scanner, capture, method), verdict(monitor, capture), on_empty
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rig", default="virtual-dlp")
    parser.add_argument("--width", type=int, default=480)
    parser.add_argument("--method", default="sdf")
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), **vars(parser.parse_args()))
