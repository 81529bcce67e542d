"""The signed deviation of a scan from its CAD model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from nelu3d.core.mesh import Mesh
from nelu3d.core.progress import Progress
from nelu3d.geometry.icp import point_to_plane_jacobian
from nelu3d.geometry.rigid import OrientedPoints, transform_points
from nelu3d.geometry.vectors import dot, length
from nelu3d.metrology.inspection.alignment import BestFit, find_best_fit
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.measured import COVERAGE_FACTOR, Measured

_THIN_WALL = 0.05  # of the model's size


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
    def judged(self) -> np.ndarray:
        return self.measured.reliable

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
        deviation_mm, judged = (
            measure_from_cad(self.cad, self.placed, self.measured.edge_mm)[0],
            np.flatnonzero(self.judged),
        )
        deviation_mm[judged] = self.measured.graph.median(deviation_mm[judged], judged)
        return deviation_mm

    @cached_property
    def uncertainty_mm(self) -> np.ndarray:
        """It is at 95%. Beside a sharp edge it includes the rounding that the scanner gives it."""
        return self.uncertainty_at(slice(None)) + self.measured.spacing_mm * self.near_edge

    @cached_property
    def near_edge(self) -> np.ndarray:
        return self.cad.near_edge(self.placed.points, self.measured.edge_mm)

    def uncertainty_at(self, vertices: np.ndarray | slice) -> np.ndarray:
        """Return the uncertainty at 95% of vertices that are clear of the edges."""
        scan, variance = self.placed[vertices], self.measured.sigma_mm[vertices] ** 2
        for wobble in self.wobbles:
            variance = variance + dot(transform_points(scan.points, wobble) - scan.points, scan.normals) ** 2
        return COVERAGE_FACTOR * np.sqrt(variance)

    @cached_property
    def extremes_mm(self) -> tuple[float, float]:
        return float(self.deviation_mm[self.judged].min()), float(self.deviation_mm[self.judged].max())

    @cached_property
    def rms_mm(self) -> float:
        return float(np.sqrt(np.mean(self.deviation_mm[self.judged] ** 2)))

    @cached_property
    def range_mm(self) -> float:
        """The map's range is a round number, small enough to show even a small defect."""
        reach_mm = max(float(np.quantile(np.abs(self.deviation_mm[self.judged]), 0.999)), 0.01)
        return next(step for step in 10 ** np.floor(np.log10(reach_mm)) * np.array([1, 2, 5, 10]) if step >= reach_mm)

    @property
    def seen(self) -> float:
        """This is the share of the model's surface that has a measured point on or over it."""
        return float(self._sightings[2].mean())

    @cached_property
    def outline_error_mm(self) -> float | None:
        """Measure how much longer the scan is than the faces that it shows, in a direction that no two faces bound.

        One corner of a block lies perfectly on any larger block. Only its outline tells them apart. Returns None if
        there is no such direction.
        """
        cad, (model, triangles, seen) = self.cad, self._sightings
        faces = cad.smooth.pieces(np.ones(len(cad.triangles), bool))
        counts, sightings = (np.bincount(faces[triangles], each, faces.max() + 1) for each in (None, seen))
        corners = cad.vertices[cad.triangles[(sightings >= np.maximum(0.1 * counts, 5))[faces]]].reshape(-1, 3)
        points, normals = model.points[seen], model.normals[seen]
        rigid = point_to_plane_jacobian(points, normals, np.zeros(3))
        errors_mm: list[float] = []
        largest = cad.normals[np.argsort(-cad.areas)[:40]]
        for way in largest[~np.tril(np.abs(largest @ largest.T) > 0.9, -1).any(axis=1)] if len(corners) else ():
            stretch = (points @ way) * (normals @ way)
            if np.abs(stretch - rigid @ np.linalg.lstsq(rigid, stretch)[0]).max() < 0.005 * cad.size:
                open_ends = 2 - (np.abs(normals @ way).max() > 0.9)
                along_mm, spacing_mm = self.placed.points @ way, self.measured.spacing_mm
                # Strays on the rim can only lengthen the scan, and leaving the rim out can only shorten it.
                min_mm, max_mm = np.ptp(along_mm[self.judged]), np.ptp(along_mm) + open_ends * spacing_mm / 2
                errors_mm.append(max(min_mm + open_ends * spacing_mm - np.ptp(cad.vertices @ way), 0))
                errors_mm.append(min(max_mm - np.ptp(corners @ way), 0))
        return float(max(errors_mm, key=abs)) if errors_mm else None

    @cached_property
    def _sightings(self) -> tuple[OrientedPoints, np.ndarray, np.ndarray]:
        """Return points spread over the model, their triangles, and whether each was seen."""
        model = self.cad.sample(4000)
        some = np.flatnonzero(self.judged)[:: 1 + len(self.placed) // 40_000]
        scan, thinning = self.placed[some], np.sqrt(self.judged.sum() / len(some))
        feet = scan.points - scan.normals * self.deviation_mm[some, None]
        reach_mm = 2 * thinning * self.measured.spacing_mm
        sides = 1.5 * reach_mm  # keeps a face's points from counting for its neighbour
        tree = scipy.spatial.KDTree(np.hstack([feet, sides * scan.normals]), balanced_tree=False)
        found = tree.query(np.hstack([model.points, sides * model.normals]), distance_upper_bound=reach_mm)
        return model, self.cad.surface.nearest(model.points)[1], np.isfinite(found[0])

    @property
    def facts(self) -> dict[str, str]:
        return {
            "RMS deviation": f"{self.rms_mm:.3f} mm",
            "Lowest": f"{self.extremes_mm[0]:+.3f} mm",
            "Highest": f"{self.extremes_mm[1]:+.3f} mm",
            "Model": self.cad.name,
            "Units": self.units,
            "Alignment": f"datums {', '.join(self.datums)}" if self.datums else "best fit",
            "Share of the model seen": f"{self.seen:.0%}",
        }


def compare(mesh: Mesh | Measured, cad: CadModel, progress: Progress | None = None) -> Deviation:
    """Align by best fit. A model that is nothing like the scan is refused."""
    measured = mesh if isinstance(mesh, Measured) else Measured(mesh)
    fit = find_best_fit(measured, cad, progress or Progress())
    return Deviation(measured, fit, fit.poses[0])


def measure_from_cad(cad: CadModel, scan: OrientedPoints, edge_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's signed distance from the model, and the triangle that it is measured from."""
    nearest, triangle = cad.surface.nearest(scan.points)
    offsets, faces = scan.points - nearest, cad.normals[triangle]
    distances, heights, facing = length(offsets), dot(offsets, faces), dot(faces, scan.normals)
    if not cad.closed:
        return np.copysign(distances, dot(offsets, scan.normals)), triangle
    inside = heights < 0
    off_edge = np.flatnonzero(np.abs(heights) < 0.7 * distances)  # where one triangle's side does not tell
    if len(off_edge):
        inside[off_edge] = cad.surface.encloses(scan.points[off_edge])
    # A thin wall that has moved lands on its own far side. It is measured from the side that faces its way.
    backwards = np.flatnonzero(facing < -0.7)
    backwards = backwards[~cad.near_edge(nearest[backwards], edge_mm)] if len(backwards) else backwards
    if len(backwards):
        hits, far_side = cad.surface.cast(nearest[backwards] - 1e-4 * cad.size * faces[backwards], -faces[backwards])
        thin = length(hits - nearest[backwards]) < _THIN_WALL * cad.size
        crossed = backwards[thin]
        distances[crossed], inside[crossed] = length(hits[thin] - scan.points[crossed]), True
        triangle[crossed] = far_side[thin]
    return np.where(inside, -distances, distances), triangle
