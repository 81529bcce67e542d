"""Which scans the comparisons are made from."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.recordings import Setup, scan_folder, truth_of
from nelu3d.core.capture import Capture


@dataclass(frozen=True)
class Trial:
    setup: Setup
    scene: str
    masked: bool = True

    @property
    def label(self) -> str:
        return f"{self.scene}, {self.setup.kind.upper()}, {self.setup.patterns}"

    def capture(self) -> Capture:
        capture = Capture.read(scan_folder(self.setup, self.scene))
        return replace(capture, mask=self.mask()) if self.masked else capture

    def mask(self) -> np.ndarray:
        return np.isfinite(truth_of(self.setup, self.scene).depth_mm)


def families(width: int) -> list[Trial]:
    """Our default patterns on both rigs, and others like the paper's."""
    rows = (
        ("dlp", "pawn", "waves-3"),
        ("dlp", "bowl", "waves-3"),
        ("dlp", "figure", "random-3"),
        ("dlp", "pawn", "mixed-11"),
        ("lcd", "figure", "waves-3"),
    )
    return [Trial(Setup(kind, patterns, width), scene) for kind, scene, patterns in rows]


def counts(width: int) -> list[Trial]:
    return [Trial(Setup("dlp", f"mixed-{count}", width), "pawn") for count in (3, 6, 11)]
