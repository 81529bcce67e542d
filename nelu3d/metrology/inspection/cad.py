"""A CAD model, read from a STEP file or from a mesh."""

from functools import cached_property
from pathlib import Path

import numpy as np
import scipy

from nelu3d.core.mesh_files import STEP_SUFFIXES
from nelu3d.core.mesh_reading import read_model
from nelu3d.core.units import MM_PER_UNIT
from nelu3d.geometry.graph import Graph
from nelu3d.geometry.mesh import find_edges, is_closed, triangle_areas, triangle_normals, weld
from nelu3d.geometry.point_pairs import PairTable
from nelu3d.geometry.rigid import OrientedPoints
from nelu3d.geometry.vectors import dot, length, unit
from nelu3d.metrology.raycasting import Surface

_SMOOTH_COSINE = np.cos(np.radians(32))  # a coarse STL has twelve facets to a circle
COPLANAR_COSINE = np.cos(np.radians(0.2))
_MIN_FLAT_FACETS = 4  # a flat is at least this many times as large as the facets of a round beside it
_MAX_PAIRED_POINTS = 1500


class CadModel:
    """It lies in the part's frame. A mesh file does not state its units, so `units` is None until `in_units`."""

    def __init__(self, name: str, vertices: np.ndarray, triangles: np.ndarray, units: str | None = None) -> None:
        self.name, self.units = name, units
        kept, self.triangles = weld(vertices, triangles)
        self.vertices = vertices[kept].astype(float)
        self.size = float(length(np.ptp(self.vertices, axis=0)))
        self.surface = Surface(self.vertices, self.triangles)
        self.surface.nearest(self.vertices[:1])  # the first query builds the tree, which threads must not do at once
        self._in_units: dict[str, CadModel] = {}
        self._pair_tables: dict[int, PairTable] = {}

    @classmethod
    def read(cls, path: Path | str) -> "CadModel":
        path = Path(path)
        return cls(path.name, *read_model(path), "as stated" if path.suffix.lower() in STEP_SUFFIXES else None)

    def in_units(self, units: str) -> "CadModel":
        """Convert the model to millimetres, given the units of its file."""
        if units not in self._in_units:
            self._in_units[units] = CadModel(self.name, self.vertices * MM_PER_UNIT[units], self.triangles, units)
        return self._in_units[units]

    @cached_property
    def closed(self) -> bool:
        return is_closed(self.triangles)

    @cached_property
    def areas(self) -> np.ndarray:
        return triangle_areas(self.vertices, self.triangles)

    @cached_property
    def normals(self) -> np.ndarray:
        """Normals point out of the material, however the file wound its triangles: rays from outside vote by patch."""
        normals, (_, first, second) = triangle_normals(self.vertices, self.triangles), self._edges
        alike = (second >= 0) & (dot(normals[first], normals[second]) > _SMOOTH_COSINE)
        patches = Graph(first[alike], second[alike], len(normals)).pieces(np.ones(len(normals), bool))
        _, triangle, directions = self._sightings
        votes = np.bincount(patches[triangle], np.sign(dot(normals[triangle], directions)), patches.max() + 1)
        inwards = np.where(np.abs(votes) > 2, votes, votes.sum()) > 0
        return np.where(inwards[patches, None], -normals, normals)

    @cached_property
    def outside(self) -> OrientedPoints:
        """These points can be seen from outside."""
        points, triangle, directions = self._sightings
        normals = self.normals[triangle]
        return OrientedPoints(points, -normals * np.sign(dot(normals, directions))[:, None])

    @cached_property
    def _sightings(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        directions = unit(random.normal(size=(60_000, 3)))
        targets = random.uniform(self.vertices.min(axis=0), self.vertices.max(axis=0), directions.shape)
        points, triangle = self.surface.cast(targets - directions * self.size, directions)
        return points[triangle >= 0], triangle[triangle >= 0], directions[triangle >= 0]

    @cached_property
    def landmarks(self) -> OrientedPoints:
        """These points lie all over the model, with some on each small detail."""
        spread, some = self.sample(500), slice(None, None, 1 + len(self.triangles) // 500)
        centres = self.vertices[self.triangles[some]].mean(axis=1)
        return OrientedPoints(np.vstack([spread.points, centres]), np.vstack([spread.normals, self.normals[some]]))

    def pair_table(self, spacing: float) -> PairTable:
        """Tabulate pairs at about this spacing. Parts of a batch share the table."""
        level = round(4 * np.log2(spacing))
        if level not in self._pair_tables:
            spacing = 2 ** (level / 4)
            while len(points := self.outside.thinned(spacing)) > _MAX_PAIRED_POINTS:
                spacing *= 1.15
            self._pair_tables[level] = PairTable(points, spacing)
        return self._pair_tables[level]

    @cached_property
    def smooth(self) -> Graph:
        """It links the triangles that meet without a sharp edge."""
        _, first, second = self._edges
        joined = (second >= 0) & ~self._sharp
        return Graph(first[joined], second[joined], len(self.triangles))

    @cached_property
    def faces(self) -> np.ndarray:
        """This numbers each triangle's face. A face is a flat, or whatever is curved between flats and sharp edges."""
        _, first, second = self._edges
        first, second = first[~self._sharp], second[~self._sharp]
        every, level = np.ones(len(self.areas), bool), dot(self.normals[first], self.normals[second]) > COPLANAR_COSINE
        facet = Graph(first[level], second[level], len(every)).pieces(every)
        areas, (one, other) = np.bincount(facet, self.areas), facet[np.stack([first, second])[:, ~level]]
        beside, neighbours = (
            np.bincount(np.r_[one, other], each, len(areas)) for each in (areas[np.r_[other, one]], None)
        )
        flat = (areas * neighbours >= _MIN_FLAT_FACETS * beside)[facet]
        joined = level | ~(flat[first] | flat[second])
        return Graph(first[joined], second[joined], len(every)).pieces(every)

    def point_on(self, triangles: np.ndarray) -> np.ndarray:
        """Return the middle of the widest of these triangles, which is away from every edge."""
        corners = self.vertices[self.triangles[triangles]]
        widths = self.areas[triangles] / length(corners - np.roll(corners, 1, axis=1)).sum(axis=1)
        return corners[np.argmax(widths)].mean(axis=0)

    def near_edge(self, points: np.ndarray, reach: float, of: np.ndarray | None = None) -> np.ndarray:
        """Mark the points within reach of a sharp edge, or else of the outline of the triangles `of`."""
        _, first, second = self._edges
        return self._near(points, reach, self._sharp if of is None else of[first] != (of[second] & (second >= 0)))

    def near_inside_corner(self, points: np.ndarray, reach: float) -> np.ndarray:
        ends, first, second = self._edges
        across = self.vertices[self.triangles[second]].mean(axis=1) - self.vertices[ends[:, 0]]
        return self._near(points, reach, self._sharp & (second >= 0) & (dot(across, self.normals[first]) > 0))

    def _near(self, points: np.ndarray, reach: float, edges: np.ndarray) -> np.ndarray:
        starts, stops = self.vertices[self._edges[0][edges].T]
        counts = np.ceil(3 * length(stops - starts) / reach).astype(int) + 1
        edge = np.repeat(np.arange(len(counts)), counts)
        along = (np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]) / (counts[edge] - 1)
        dots = scipy.spatial.KDTree(starts[edge] + along[:, None] * (stops - starts)[edge])
        return np.isfinite(dots.query(points, distance_upper_bound=reach)[0])

    def sample(self, count: int, of: np.ndarray | bool = True) -> OrientedPoints:
        """Spread points evenly over these triangles."""
        random, areas = np.random.default_rng(0), self.areas * of
        triangle = random.choice(len(areas), count, p=areas / areas.sum())
        weights = random.dirichlet(np.ones(3), count)[..., None]
        return OrientedPoints((self.vertices[self.triangles[triangle]] * weights).sum(axis=1), self.normals[triangle])

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return find_edges(self.triangles)

    @cached_property
    def _sharp(self) -> np.ndarray:
        _, first, second = self._edges
        return (second < 0) | (dot(self.normals[first], self.normals[second]) < _SMOOTH_COSINE)
