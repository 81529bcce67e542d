"""The signed deviation of a scan from its CAD model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nelu3d.core.mesh import Mesh
from nelu3d.core.progress import Progress
from nelu3d.geometry.graph import Graph
from nelu3d.geometry.rigid import OrientedPoints, transform_points
from nelu3d.geometry.vectors import dot, length
from nelu3d.metrology.inspection.alignment import BestFit, find_best_fit
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.measured import COVERAGE_FACTOR, Measured
from nelu3d.metrology.inspection.readings import CHANCE_SIGMAS, PointReadings

_THIN_WALL = 0.05  # of the model's size
_CORNER_SPACINGS = 0.3  # of slack in an inside corner, which light from each wall fills in on the other
_MAX_STRAY_POINTS = 30  # in one line or patch
_MIN_BEND = 0.01  # variance of the model's normals around a point, as on a round with a radius of seven points
_SHEET_DEPTHS = 5  # a point lies within a sheet if the sheet is at most this many times as thick as the point is deep


@dataclass(frozen=True, eq=False)
class Deviation:
    """Arrays have a value for each vertex of the scan, and are computed when they are first used."""

    measured: Measured
    fit: BestFit
    cad_from_scan: np.ndarray  # (4, 4), with both in millimetres
    datums: tuple[str, ...] = ()  # the features that set the frame, if the best fit does not
    wobbles: tuple[np.ndarray, ...] = ()  # (4, 4) each: the datums' independent errors, of one standard deviation

    @property
    def cad(self) -> CadModel:
        return self.fit.cad

    @property
    def units(self) -> str:
        """These are the units of the CAD file."""
        return self.cad.units or ""

    @property
    def misfit(self) -> str:
        return self.fit.misfit

    @cached_property
    def placed(self) -> OrientedPoints:
        """This is the scan in the part's frame."""
        return self.measured.cloud.moved(self.cad_from_scan)

    @cached_property
    def deviation_mm(self) -> np.ndarray:
        """A deviation is positive where the part has more material than its model."""
        return self.measured.graph.median(self._from_cad[0], np.arange(len(self.placed)))

    @property
    def triangle(self) -> np.ndarray:
        """This is the model's triangle that each deviation is measured from."""
        return self._from_cad[1]

    @cached_property
    def readings(self) -> PointReadings:
        """Rounding and small gaps give slack only where the model has an edge, so a pimple on a flat has none."""
        measured, scan = self.measured, self.placed
        bends = measured.graph.around(measured.normal_variance(self.cad.normals[self.triangle]) > _MIN_BEND)
        variance = measured.sigma_mm**2
        for wobble in self.wobbles:
            variance = variance + dot(transform_points(scan.points, wobble) - scan.points, scan.normals) ** 2
        gaps = measured.small_rims.copy()
        gaps[gaps] = bends[gaps] | self.cad.near_edge(scan.points[gaps], measured.edge_mm)
        gaps = measured.graph.connected(measured.small_rims, gaps)
        slack_mm = np.maximum(measured.rim_slack_mm, measured.slack_beside(gaps)) + measured.rounding_mm * bends
        cornered = self.cad.near_inside_corner(scan.points, measured.edge_mm)
        slack_mm = np.maximum(slack_mm, _CORNER_SPACINGS * measured.spacing_mm * cornered)
        everywhere = np.arange(len(scan))
        return PointReadings(measured, everywhere, self.deviation_mm, COVERAGE_FACTOR * np.sqrt(variance), slack_mm)

    def find_bad_edge(self, limit_mm: float) -> int | None:
        """Find the worst vertex of a long line of points that read out of tolerance, as along a round or a chamfer.

        Slack is for points that stray here and there. The median also shaves such a ridge, so it is not taken here.
        """
        readings, graph, size_mm = self.readings, self.measured.graph, np.abs(self._from_cad[0])
        by_chance_mm = readings.slack + CHANCE_SIGMAS * readings.uncertainty / COVERAGE_FACTOR
        if not (out := size_mm > np.maximum(limit_mm, by_chance_mm)).any():
            return None
        line = graph.pieces(graph.around(out, 2))[out]
        in_line = np.flatnonzero(out)[np.bincount(line)[line] > _MAX_STRAY_POINTS]
        return int(in_line[np.argmax(size_mm[in_line])]) if len(in_line) else None

    @cached_property
    def rms_mm(self) -> float:
        return float(np.sqrt(np.mean(self.deviation_mm[self.measured.clear] ** 2)))

    @cached_property
    def _from_cad(self) -> tuple[np.ndarray, np.ndarray]:
        return measure_from_cad(self.cad, self.placed, self.measured.edge_mm, self.measured.graph)


def compare(mesh: Mesh | Measured, cad: CadModel, progress: Progress | None = None) -> Deviation:
    """Align by best fit. A model that is nothing like the scan is refused."""
    measured = mesh if isinstance(mesh, Measured) else Measured(mesh)
    fit = find_best_fit(measured, cad, progress or Progress())
    return Deviation(measured, fit, fit.poses[0])


def measure_from_cad(
    cad: CadModel, scan: OrientedPoints, edge_mm: float, graph: Graph | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's signed distance from the model, and the triangle that it is measured from.

    With the scan's `graph`, a few stray points that face the wrong way are not taken for a wall that has moved.
    """
    nearest, triangle = cad.surface.nearest(scan.points)
    offsets, faces = scan.points - nearest, cad.normals[triangle]
    distances, heights, facing = length(offsets), dot(offsets, faces), dot(faces, scan.normals)
    if not cad.closed:
        return np.copysign(distances, dot(offsets, scan.normals)), triangle
    inside = heights < 0
    off_edge = np.flatnonzero(np.abs(heights) < 0.7 * distances)  # where one triangle's side does not tell
    if len(off_edge):
        inside[off_edge] = cad.surface.encloses(scan.points[off_edge])
    plain_mm, plain_triangle = np.where(inside, -distances, distances), triangle.copy()
    # A thin wall that has moved lands on its own far side. It is measured from the side that faces its way.
    backwards = np.flatnonzero(facing < -0.7)
    backwards = backwards[~cad.near_edge(nearest[backwards], edge_mm)] if len(backwards) else backwards
    if len(backwards):
        hits, far_side = cad.surface.cast(nearest[backwards] - 1e-4 * cad.size * faces[backwards], -faces[backwards])
        thin = length(hits - nearest[backwards]) < _THIN_WALL * cad.size
        crossed = backwards[thin]
        distances[crossed], inside[crossed] = length(hits[thin] - scan.points[crossed]), True
        triangle[crossed] = far_side[thin]
    # The edge of a sheet that is cut short lies inside it, near the sheet's faces. It is measured along its own normal.
    sideways = np.flatnonzero(inside & (np.abs(facing) < 0.5))
    if len(sideways):
        points, normals = scan.points[sideways], scan.normals[sideways]
        hits, ends = cad.surface.cast(points, normals)
        thin = length(cad.surface.cast(points, -faces[sideways])[0] - nearest[sideways]) < (
            _SHEET_DEPTHS * distances[sideways]
        )
        short = thin & (ends >= 0) & (dot(cad.normals[ends], normals) > 0.7)
        distances[sideways[short]] = dot(hits - points, cad.normals[ends])[short]
        triangle[sideways[short]] = ends[short]
    moved = triangle != plain_triangle
    if graph and moved.any():
        moved = graph.sizes(moved) > _MAX_STRAY_POINTS
    return np.where(moved, np.where(inside, -distances, distances), plain_mm), np.where(moved, triangle, plain_triangle)
