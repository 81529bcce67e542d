"""Which scans the paper's tables are made from."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.recordings import Setup, scan_folder, truth_of
from nelu3d.core.capture import Capture


@dataclass(frozen=True)
class Trial:
    setup: Setup
    scene: str
    masked: bool = True

    def capture(self) -> Capture:
        capture = Capture.read(scan_folder(self.setup, self.scene))
        return replace(capture, mask=self.mask()) if self.masked else capture

    def mask(self) -> np.ndarray:
        return np.isfinite(truth_of(self.setup, self.scene).depth_mm)


def families(width: int) -> list[Trial]:
    """The paper's six rows on the nearest virtual objects, after our default set and the one that its ablations use."""
    rows = (
        ("pawn", "waves-3"),
        ("pawn", "mixed-3"),
        ("sphere", "hilbert-3"),
        ("flat", "random-3"),
        ("figure", "random-3"),
        ("bowl", "optimised-3"),
        ("pawn", "micro-phase-4"),
        ("steps", "gray-11"),
    )
    return [Trial(Setup("dlp", patterns, width), scene) for scene, patterns in rows]


def counts(width: int) -> list[Trial]:
    return [Trial(Setup("dlp", f"mixed-{count}", width), "pawn") for count in (3, 6, 11)]


def cheap_lcd(width: int) -> list[Trial]:
    return [Trial(Setup("lcd", f"mixed-{count}", width), "figure") for count in (3, 11)]


def on_the_same_rig(trial: Trial) -> list[Trial]:
    """Their dense tables are rendered together, since tracing the board costs more than lighting it."""
    width = trial.setup.width
    listed = dict.fromkeys([*families(width), *counts(width), *cheap_lcd(width)])
    return [other for other in listed if other.setup.kind == trial.setup.kind] if trial in listed else [trial]
