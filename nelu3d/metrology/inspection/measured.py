"""A scanned surface, with how far each of its points can be trusted."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nelu3d.core.mesh import Mesh
from nelu3d.core.origin import Origin
from nelu3d.geometry.graph import Graph
from nelu3d.geometry.mesh import triangle_areas
from nelu3d.geometry.rigid import OrientedPoints
from nelu3d.geometry.robust import mad_sigma
from nelu3d.geometry.vectors import dot, length

COVERAGE_FACTOR = 2  # standard deviations in a stated uncertainty, for 95%
EDGE_SPACINGS = 3  # a scanner rounds an edge over at most this many points on each side
_SMOOTH_ERROR = 0.05  # of the spacing: the usual error that neighbours share, and that roughness cannot show
_SMALL_RIM_POINTS, _SCRAP_POINTS = 50, 300
# By their rings from a rim, points stray by up to so many spacings. A pixel on a silhouette may see two surfaces. A
# merge has left those out, and a small gap has none.
_SILHOUETTE_SPACINGS, _GAP_SPACINGS = (8, 7, 3.5, 0.3), (1.5, 1.2, 1, 0.6, 0.5, 0.3)
_BRIDGE_STRETCH = 2.5  # times the usual triangle's length
# In spacings, for each unit of variance in the normals around. A blur of 0.7 spacings draws a right angle in by 0.4.
_ROUNDING = 2.5


@dataclass(frozen=True, eq=False)
class Measured:
    """Besides its sigma, a point has a slack: a bound on the further error that it may have on a rim or an edge."""

    mesh: Mesh
    origin: Origin = field(default_factory=Origin)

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
    def made_up(self) -> np.ndarray:
        stated_mm = self.origin.sigma_mm
        return np.zeros(len(self.cloud), bool) if stated_mm is None else np.isnan(stated_mm)

    @cached_property
    def rim_slack_mm(self) -> np.ndarray:
        """This is the slack on the mesh's rims and on bridges over steps. It is endless on scraps and made-up surface.

        It depends on the mesh alone and never on a deviation, so a defect cannot be taken for an outlier.
        """
        rims, merged = self._large_rims, self.origin.shared_sigma_mm is not None
        slack_mm = self.slack_beside(rims, _GAP_SPACINGS if merged else _SILHOUETTE_SPACINGS)
        slack_mm = np.maximum(slack_mm, self._span_mm * self.graph.around(rims))
        return np.where(self.graph.sizes(~self.made_up) < _SCRAP_POINTS, np.inf, slack_mm)

    @cached_property
    def small_rims(self) -> np.ndarray:
        """A pimple or a pit makes a small rim of its own, with its shadow or its steep side, and gets no slack."""
        return self._rims & (self.graph.sizes(self._rims) <= _SMALL_RIM_POINTS)

    def slack_beside(self, rims: np.ndarray, by_ring: tuple[float, ...] = _GAP_SPACINGS) -> np.ndarray:
        slack_mm = np.zeros(len(rims))
        for spacings in by_ring if rims.any() else ():
            slack_mm, rims = np.maximum(slack_mm, spacings * self.spacing_mm * rims), self.graph.around(rims)
        return slack_mm

    @cached_property
    def reliable(self) -> np.ndarray:
        """This marks the points that are fit to align the scan, or to fit a shape to."""
        return ~self.graph.around(self._large_rims) & np.isfinite(self.rim_slack_mm)

    @cached_property
    def clear(self) -> np.ndarray:
        """This marks the points that are shown when there is no tolerance to go by."""
        return self.rim_slack_mm <= self.spacing_mm / 2

    @property
    def _large_rims(self) -> np.ndarray:
        return self._rims & ~self.small_rims

    @cached_property
    def _rims(self) -> np.ndarray:
        graph, stretched, rims = self.graph, self._span_mm > 0, (self.areas_mm2 == 0) | self.made_up
        rims[graph.links.indices[graph.links.data == 1]] = True  # an edge with one triangle
        wide = ~graph.around(~stretched | rims, 2)  # a face seen at a slant is stretched too, but is wide
        return rims | (stretched & ~graph.around(wide, 4))

    @cached_property
    def _span_mm(self) -> np.ndarray:
        """This is the length of a vertex's longest triangle if that may bridge a step, and otherwise 0."""
        long = np.flatnonzero(self._longest_sides > _BRIDGE_STRETCH * np.sqrt(2) * self.spacing_mm)
        span_mm = np.zeros(len(self.cloud))
        np.maximum.at(span_mm, self.mesh.triangles[long], self._longest_sides[long, None])
        return span_mm

    @cached_property
    def rounding_mm(self) -> np.ndarray:
        """This is the slack that a point has if it lies on an edge, which the scanner's blur rounds."""
        return _ROUNDING * self.spacing_mm * self.normal_variance(self.cloud.normals)

    def normal_variance(self, normals: np.ndarray) -> np.ndarray:
        """Return how much these normals differ around each vertex: 0 on a plane, and about 0.3 on a right angle."""
        links = self.graph.links
        around = (links @ normals + 2 * normals) / (links.sum(axis=1)[:, None] + 2)
        return np.maximum(1 - dot(around, around), 0)

    @cached_property
    def sigma_mm(self) -> np.ndarray:
        """Each vertex's sigma is along its normal. One that the scan states includes the calibration's share."""
        if (stated_mm := self.origin.sigma_mm) is not None:
            return np.where(self.made_up, self.spacing_mm, stated_mm)
        usual_mm = self.origin.usual_sigma_mm or np.hypot(self._roughness_mm, self._calibration_sigma_mm)
        return np.full(len(self.cloud), usual_mm)

    def bias_sigma_mm(self, vertices: np.ndarray) -> float:
        """Return the sigma of the mean of these vertices, however many they are."""
        shared = self.origin.shared_sigma_mm
        shared_mm = (self.origin.usual_sigma_mm or 0) / 2 if shared is None else np.median(shared[vertices])
        # Opposite faces are often wrong in opposite directions, so the errors of a size add, not their variances.
        return float(np.hypot(self._calibration_sigma_mm, np.sqrt(2) * shared_mm))

    @property
    def _calibration_sigma_mm(self) -> float:
        return self.origin.calibration.get("repeatability_mm") or 0.0

    @cached_property
    def uncertainty_mm(self) -> np.ndarray:
        return COVERAGE_FACTOR * self.sigma_mm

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
