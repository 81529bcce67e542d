"""Rendered views of a whole object on the turntable."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.recordings import Setup, Studio, fingerprint, images_of, kept
from nelu3d.core.views import EMPTY, ViewLabel, write_labels


@dataclass(frozen=True)
class Turned:
    """A shape on the table: half of the views upright, and half on its side. Eight or fewer are all upright."""

    setup: Setup
    shape: str
    views: int = 16

    def labels(self) -> list[ViewLabel]:
        half = self.views // 2 if self.views > 8 else self.views
        return [ViewLabel(f"{view:03d}", str(view // half), view % half * 360 / half) for view in range(self.views)]

    def posed(self, studio: Studio, label: ViewLabel) -> np.ndarray:
        """Put it as in that view. The result is `camera_from_object`."""
        studio.place(self.shape)
        studio.placement, studio.table_deg = int(label.placement), label.angle_deg
        return np.vstack([np.column_stack(studio.object_pose()), [0, 0, 0, 1]])

    def folder(self) -> Path:
        def record(folder: Path) -> None:
            studio = Studio(self.setup.settings)
            folder.mkdir()
            for label in self.labels():
                self.posed(studio, label)
                studio.take(images_of(self.setup)).write(folder / label.name)
            studio.clear()
            studio.take(images_of(self.setup)).write(folder / EMPTY)
            write_labels(folder, self.labels())

        return kept("views", (fingerprint(self.setup), self.shape, self.labels()), record)

    def distances_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """From points in the first view's frame to the true surface."""
        studio = Studio(self.setup.settings)
        self.posed(studio, self.labels()[0])
        return np.abs(studio.true_distance_mm(points_mm))
