"""A scanned surface, with how far each of its points can be trusted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nelu3d.core.mesh import Mesh
from nelu3d.geometry.graph import Graph
from nelu3d.geometry.mesh import triangle_areas
from nelu3d.geometry.rigid import OrientedPoints
from nelu3d.geometry.robust import mad_sigma
from nelu3d.geometry.vectors import dot, length

COVERAGE_FACTOR = 2  # standard deviations in a stated uncertainty, for 95%
WEAK = 2  # times the usual uncertainty, as where the surface was seen only at a slant
EDGE_SPACINGS = 3  # the scanner rounds an edge over this many points on each side
_SMOOTH_ERROR = 0.05  # of the spacing: the usual error that neighbours share, and that roughness cannot show
_SMALL_RIM_POINTS, _SCRAP_POINTS = 50, 300
_RIM_RINGS = 4
_BRIDGE_STRETCH = 2.5  # times the usual triangle's length


@dataclass(frozen=True, eq=False)
class Measured:
    mesh: Mesh
    stated_sigma_mm: np.ndarray | None = None  # along each vertex's normal, if the reconstruction gave it
    calibration_sigma_mm: float = 0.0  # common to neighbouring points, so it never averages out
    shared_sigma_mm: np.ndarray | None = None  # the part of the stated sigma that a whole face has in common

    @cached_property
    def cloud(self) -> OrientedPoints:
        return OrientedPoints(self.mesh.vertices_mm.astype(float), self.mesh.normals.astype(float))

    @cached_property
    def graph(self) -> Graph:
        triangles = self.mesh.triangles
        return Graph(triangles.ravel(), np.roll(triangles, 1, axis=1).ravel(), len(self.cloud))

    @cached_property
    def areas_mm2(self) -> np.ndarray:
        """Each vertex has a third of the area of its triangles."""
        return np.bincount(self.mesh.triangles.ravel(), np.repeat(self._triangle_areas / 3, 3), len(self.cloud))

    @cached_property
    def spacing_mm(self) -> float:
        """This is the distance between neighbouring points. A triangle's longest side is the diagonal of their grid."""
        some = slice(None, None, 1 + len(self._longest_sides) // 20_000)
        sides, areas = self._longest_sides[some], self._triangle_areas[some]
        return float(np.quantile(sides, 0.4, weights=areas, method="inverted_cdf") / np.sqrt(2))

    @property
    def edge_mm(self) -> float:
        return EDGE_SPACINGS * self.spacing_mm

    @cached_property
    def reliable(self) -> np.ndarray:
        """It is false on the mesh's rims and on bridges over steps, where a pixel sees two surfaces at once.

        This depends on the mesh alone and never on a deviation, so a defect cannot be taken for an outlier.
        """
        links, suspect = self.graph.links, self.areas_mm2 == 0
        suspect[links.indices[links.data == 1]] = True  # an edge with one triangle
        stretched = np.zeros_like(suspect)
        stretched[self.mesh.triangles[self._longest_sides > _BRIDGE_STRETCH * np.sqrt(2) * self.spacing_mm]] = True
        wide = ~self.graph.around(~stretched | suspect, 2)  # a face seen at a slant is stretched too, but is wide
        suspect |= stretched & ~self.graph.around(wide, 4)
        # A pimple or a pit makes a small rim of its own, with its shadow or its steep side. It is still judged.
        scraps = self.graph.sizes(np.ones_like(suspect)) < _SCRAP_POINTS
        return ~self.graph.around(suspect & ((self.graph.sizes(suspect) > _SMALL_RIM_POINTS) | scraps))

    @cached_property
    def near_rim(self) -> np.ndarray:
        """This marks where the last points before a hole or a silhouette may curl."""
        return self.graph.around(~self.reliable, _RIM_RINGS)

    @cached_property
    def sigma_mm(self) -> np.ndarray:
        """Each vertex's sigma is along its normal, and includes the calibration's share."""
        own_mm = np.full(len(self.cloud), self._roughness_mm) if self.stated_sigma_mm is None else self.stated_sigma_mm
        return np.hypot(own_mm, self.calibration_sigma_mm)

    def bias_sigma_mm(self, vertices: np.ndarray) -> float:
        """Return the sigma of the mean of these vertices, however many they are."""
        shared_mm = 0.0 if self.shared_sigma_mm is None else np.median(self.shared_sigma_mm[vertices])
        # Opposite faces are often wrong in opposite directions, so the errors of a size add, not their variances.
        return float(np.hypot(self.calibration_sigma_mm, np.sqrt(2) * shared_mm))

    @property
    def uncertainty_mm(self) -> np.ndarray:
        return COVERAGE_FACTOR * self.sigma_mm

    def fringe(self, vertices: np.ndarray, uncertain: np.ndarray, near_edge: np.ndarray | bool = False) -> np.ndarray:
        """Mark those of these vertices that are uncertain all the way to their outline or to an edge, as any scan is.

        An uncertain spot in the middle of a face is not among them: a pimple or a pit makes one.
        """
        border, weak = np.ones(len(self.cloud), bool), np.zeros(len(self.cloud), bool)
        border[vertices], weak[vertices] = near_edge, uncertain
        return self.graph.connected(weak, self.graph.around(border))[vertices]

    def sample(self, count: int) -> OrientedPoints:
        """Draw reliable points in random order, evenly spread over the area."""
        among = np.flatnonzero(self.reliable)
        arrival = np.random.default_rng(0).exponential(size=len(among)) / self.areas_mm2[among]
        return self.cloud[among[np.argsort(arrival)[:count]]]

    @cached_property
    def _roughness_mm(self) -> float:
        """Estimate the sigma of a mesh that states none, from how far its points stand out of their neighbours."""
        some = np.flatnonzero(self.reliable)[:: 1 + len(self.cloud) // 20_000]
        links, here = self.graph.links[some], self.cloud[some]
        heights = dot(here.points - links @ self.cloud.points / links.sum(axis=1)[:, None], here.normals)
        noise_mm = mad_sigma(heights) if len(some) else 0.0
        return float(np.hypot(noise_mm, _SMOOTH_ERROR * self.spacing_mm))

    @cached_property
    def _triangle_areas(self) -> np.ndarray:
        return triangle_areas(self.mesh.vertices_mm, self.mesh.triangles)

    @cached_property
    def _longest_sides(self) -> np.ndarray:
        corners = self.mesh.vertices_mm[self.mesh.triangles.T]
        return length(corners - np.roll(corners, 1, axis=0)).max(axis=0)
