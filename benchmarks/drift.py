"""Whether a bumped projector can give a wrong scan in silence: python benchmarks/drift.py

A virtual rig is calibrated before each backdrop and scans a pawn, as its commands would. The projector is bumped after
the calibration, or in the course of it. A scan is silently wrong if its mean error of depth, against the true shape and
with nothing aligned, is over twice the undisturbed one while it says that it was checked. The exit status is then 1.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from nelu3d import Progress, Refusal, Scanner, Workspace
from nelu3d.core.progress import Step

Fault = dict[str, Any]

STOPS = 10
BACKDROPS = ("pale", "dark", "wall", "none")
AFTERWARDS: list[Fault] = [
    *({"projector_bump_deg": degrees} for degrees in (0.001, 0.002, 0.005, 0.02, 0.1, -0.5, 2)),
    *({"projector_tilt_deg": degrees} for degrees in (0.1, 0.5)),
    *({"projector_roll_deg": degrees} for degrees in (0.05, 0.5)),
    *({"projector_shift_mm": mm} for mm in (0.03, 0.3, 2)),
    {"projector_lift_mm": 2},
    {"projector_bump_deg": 0.15, "projector_shift_mm": -2},  # which cancel on the wall
    {"projector_bump_deg": 0.1, "brightness": 0.8},
    {"projector_bump_deg": 0.1, "brightness": 1.2},
    {"projector_bump_deg": 0.1, "limited_range": True},
    {"projector_zoom": 1.002},
    *({"refocus_mm": mm} for mm in (50, -200)),
    *({"projector_gamma": gamma} for gamma in (2.0, 1.6)),
    *({"wall_shift_mm": mm} for mm in (0.5, 5)),
]
MEANWHILE: list[Fault] = [{"projector_bump_deg": degrees} for degrees in (0.005, 0.02, 0.1)]
MOMENTS = {  # the report of progress at which the bump comes
    "in mid-sweep": Step("Sweeping", STOPS // 2 - 1, STOPS),
    "before the last stop": Step("Sweeping", STOPS - 2, STOPS),  # a stop is reported once the next has been taken
    "as the board is removed": Step("Capturing the empty scene", 0, 1),
}


@dataclass(frozen=True)
class Outcome:
    word: str
    error_mm: float | None = None  # None if there was no scan
    coverage: float = 0

    def is_silently_wrong(self, undisturbed_mm: float) -> bool:
        return bool(self.error_mm and self.word != "unchecked" and self.error_mm > 2 * undisturbed_mm)

    def __str__(self) -> str:
        return f"{self.word}, {self.error_mm:.3f} mm over {self.coverage:.0%}" if self.error_mm else self.word


def scanned(scanner: Scanner, method: str) -> Outcome:
    assert scanner.bench
    try:
        result = scanner.scan(method=method)
    except Refusal:
        return Outcome("refused")
    drift, truth = result.report["drift"], scanner.bench.truth()
    word = "unchecked" if not drift["checked"] else "corrected" if drift["corrected"] else "steady"
    errors_mm = np.abs(result.depth_mm - truth.depth_mm)[truth.measurable]
    return Outcome(word, float(np.nanmean(errors_mm)), float(np.isfinite(errors_mm).mean()))


def afterwards(scanner: Scanner, fault: Fault, method: str) -> Iterator[Outcome]:
    """The scan, and if that is refused, the scan after restoring."""
    assert scanner.bench
    kept = scanner.usable_calibration()
    notes = (kept.folder / "checks.json").read_bytes()
    scanner.bench.adjust(**fault)
    yield (outcome := scanned(scanner, method))
    if not outcome.error_mm:
        empty = kept.empty()
        try:
            scanner.restore()
            yield scanned(scanner, method)
        except Refusal:
            yield Outcome("needs a new calibration")
        assert empty
        empty.write(kept.empty_folder, force=True)
    scanner.calibrations.adopt(kept)
    (kept.folder / "checks.json").write_bytes(notes)


def meanwhile(scanner: Scanner, fault: Fault, moment: Step, method: str) -> Outcome:
    bench = scanner.bench
    assert bench
    try:
        scanner.calibrate(progress=Progress(lambda step: bench.adjust(**fault) if step == moment else None))
    except Refusal:
        return Outcome("calibration refused")
    return scanned(scanner, method)


def main(home: Path, rig: str, width: int, method: str, backdrops: list[str], when: list[str]) -> int:
    workspace, wrong = Workspace(home), 0
    size = {"virtual.width": width, "virtual.height": width * 3 // 4}
    print(f"{rig}, {width} pixels across, by {method}\n")
    print("| Backdrop | Fault | When | Scan | After restoring |\n" + "|---" * 5 + "|")
    for backdrop in backdrops:
        workspace.edit_rig(rig, size | {"sweep.stops": STOPS, "virtual.backdrop": backdrop})
        with Scanner.open(rig, workspace) as scanner:
            assert scanner.bench
            scanner.calibrate()
            sound, undisturbed = scanner.bench.settings.model_dump(), scanned(scanner, method)
            assert undisturbed.error_mm
            print(f"| {backdrop} | none | | {undisturbed} | |", flush=True)
            trials = [*product(AFTERWARDS, [""])] * ("afterwards" in when)
            for fault, moment in trials + [*product(MEANWHILE, MOMENTS)] * ("meanwhile" in when):
                scanner.bench.adjust(**sound)
                scanner.bench.place()
                outcomes = (
                    [meanwhile(scanner, fault, MOMENTS[moment], method)]
                    if moment
                    else [*afterwards(scanner, fault, method)]
                )
                silent = [each.is_silently_wrong(undisturbed.error_mm) for each in outcomes]
                wrong += any(silent)
                cells = [f"{each}{' SILENTLY WRONG' * bad}" for each, bad in zip(outcomes, silent, strict=True)]
                named = ", ".join(f"`{name}` {value}" for name, value in fault.items())
                print(
                    f"| {backdrop} | {named} | {moment or 'afterwards'} | {' | '.join([*cells, ''][:2])} |", flush=True
                )
    print(f"\nSilently wrong: {wrong}")
    return min(wrong, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rig", default="virtual-dlp")
    parser.add_argument("--width", type=int, default=480)
    parser.add_argument("--method", default="sdf")
    parser.add_argument("--backdrops", nargs="+", choices=BACKDROPS, default=BACKDROPS)
    parser.add_argument("--when", nargs="+", choices=("afterwards", "meanwhile"), default=("afterwards", "meanwhile"))
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder), **vars(parser.parse_args())))
