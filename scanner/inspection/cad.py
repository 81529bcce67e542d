"""A CAD model, read from a mesh file in whatever units it was saved."""

from functools import cached_property
from pathlib import Path

import numpy as np
from nelu3d.scanner.inspection.mesh_reading import read_triangles
from nelu3d.scanner.inspection.poses import OrientedPoints
from nelu3d.scanner.inspection.surface import Surface, is_closed, triangle_normals

from nelu3d.core.errors import Refusal
from nelu3d.core.vectors import dot, unit

SUFFIXES = (".stl", ".obj", ".ply", ".glb")
LARGEST_FILE_MB = 1000


class CadModel:
    """Centred on its own bounding box, since parts cut from an assembly lie far from the origin."""

    def __init__(self, name: str, vertices: np.ndarray, triangles: np.ndarray) -> None:
        self.name = name
        vertices, merged = np.unique(vertices, axis=0, return_inverse=True)  # STL repeats every corner
        self.centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
        self.size = float(np.linalg.norm(np.ptp(vertices, axis=0)))
        self._vertices, self._triangles = vertices - self.centre, merged[triangles]
        self.surface = Surface(self._vertices, self._triangles)

    @classmethod
    def read(cls, path: Path | str) -> "CadModel":
        path = Path(path)
        if not path.is_file():
            raise Refusal(f"There is no file at {path}.", "Choose the part's STL, OBJ, PLY or GLB file.")
        if path.suffix.lower() not in SUFFIXES:
            raise Refusal(f"{path.name} is not a mesh file.", "Export the part from your CAD program as a fine STL.")
        if path.stat().st_size > LARGEST_FILE_MB * 1e6:
            raise Refusal(f"{path.name} is larger than {LARGEST_FILE_MB} MB.", "Export the part with a coarser mesh.")
        return cls(path.name, *read_triangles(path))

    @cached_property
    def closed(self) -> bool:
        return is_closed(self._triangles)

    @cached_property
    def outside(self) -> OrientedPoints:
        """Points that can be seen from outside. Rays find them, because a file's own normals may point either way."""
        random = np.random.default_rng(0)
        directions = unit(random.normal(size=(60_000, 3)))
        targets = random.uniform(self._vertices.min(axis=0), self._vertices.max(axis=0), directions.shape)
        points, triangle = self.surface.cast(targets - directions * self.size, directions)
        hit = triangle >= 0
        normals = triangle_normals(self._vertices, self._triangles[triangle[hit]])
        return OrientedPoints(points[hit], -normals * np.sign(dot(normals, directions[hit]))[:, None])
