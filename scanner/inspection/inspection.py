"""A result as it is being measured: what is left of it after cropping, and how that compares with CAD."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy
from nelu3d.scanner.inspection.cad import CadModel
from nelu3d.scanner.inspection.crop import crop
from nelu3d.scanner.inspection.deviation import Deviation, compare
from nelu3d.scanner.inspection.surface import Surface

from nelu3d.core.mesh import Mesh
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result


@dataclass(frozen=True, eq=False)
class Inspection:
    result: Result
    mesh: Mesh
    before_crop: "Inspection | None" = None
    deviation: Deviation | None = None

    @classmethod
    def of(cls, result: Result) -> "Inspection":
        return cls(result, result.mesh)

    @cached_property
    def bounds_mm(self) -> np.ndarray:
        """(2, 3): the lowest and the highest corner."""
        return np.array([[axis.min(), axis.max()] for axis in self.mesh.vertices_mm.T], float).T

    @cached_property
    def confidence(self) -> np.ndarray:
        return self._at_vertices(self.result.confidence)

    @cached_property
    def extrapolated(self) -> np.ndarray | None:
        """Which vertices lie past the swept volume, if any do."""
        beyond = None if self.result.extrapolated is None else self._at_vertices(self.result.extrapolated)
        return beyond if beyond is not None and beyond.any() else None

    def _at_vertices(self, image: np.ndarray) -> np.ndarray:
        """For each vertex, the value of the nearest measured pixel."""
        points = scipy.spatial.KDTree(self.result.points.vertices_mm, balanced_tree=False)
        return image[np.isfinite(self.result.depth_mm)][points.query(self.mesh.vertices_mm)[1]]

    @cached_property
    def _surface(self) -> Surface:
        return Surface(self.mesh.vertices_mm, self.mesh.triangles)

    def pick(self, origin_mm: np.ndarray, direction: np.ndarray) -> np.ndarray | None:
        """Where a line of sight first meets the surface."""
        points, triangles = self._surface.cast(origin_mm, direction[None])
        return points[0] if triangles[0] >= 0 else None

    def cropped(self, keep: np.ndarray) -> "Inspection":
        """The alignment is dropped with the part of the surface that it was made on."""
        return Inspection(self.result, crop(self.mesh, keep), self)

    def compared(self, cad_file: Path, progress: Progress) -> "Inspection":
        return replace(self, deviation=compare(self.mesh, CadModel.read(cad_file), progress))
