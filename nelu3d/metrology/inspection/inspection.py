"""A scanned surface and what has been done with it. Each step returns a new inspection, so undoing is keeping one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.core.whole import Whole
from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.rigid import transform_points
from nelu3d.geometry.vectors import dot
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.deviation import Deviation, compare, measure_from_cad
from nelu3d.metrology.inspection.export import crop, export
from nelu3d.metrology.inspection.faces import find_face
from nelu3d.metrology.inspection.features import Feature, relate
from nelu3d.metrology.inspection.judging import judge
from nelu3d.metrology.inspection.measured import Measured
from nelu3d.metrology.inspection.plan import Plan
from nelu3d.metrology.inspection.raycasting import Surface
from nelu3d.metrology.inspection.record import Provenance, Record
from nelu3d.metrology.inspection.report_files import save_report
from nelu3d.metrology.inspection.section import Section
from nelu3d.metrology.inspection.selection import grow_feature
from nelu3d.metrology.inspection.sources import read_source

KINDS = ("plane", "cylinder", "hole", "sphere", "point")


@dataclass(frozen=True, eq=False)
class Inspection:
    """Points that are passed in or drawn are in the mesh's frame. Figures are in the part's, once there is a model."""

    result: Result | Whole | None
    mesh: Mesh
    report: dict = field(default_factory=dict)
    name: str = ""
    before_crop: "Inspection | None" = None
    deviation: Deviation | None = None

    @classmethod
    def of(cls, result: Result | Whole) -> "Inspection":
        return cls(result, result.mesh, result.report)

    @classmethod
    def open(cls, path: Path | str) -> "Inspection":
        """Open a result, a merged object, a saved scan or a mesh file."""
        return cls(*read_source(Path(path)), Path(path).resolve().name)

    @cached_property
    def measured(self) -> Measured:
        if self.deviation:
            return self.deviation.measured
        if not len(self.mesh.triangles):
            raise Refusal(f"{self.name or 'This result'} has no surface.", "Scan the part again.")
        sigma_mm = shared_mm = None
        if isinstance(self.result, Result) and self.result.sigma_mm is not None:
            points = self.mesh.vertices_mm
            sigma_mm = self._of_pixels(self.result.sigma_mm) * np.abs(dot(self.mesh.normals, points) / points[:, 2])
        elif isinstance(self.result, Whole) and self.result.sigma_mm is not None:
            sigma_mm = self._of_points(self.result.sigma_mm, self.result.mesh.vertices_mm)
            if self.result.shared_sigma_mm is not None:
                shared_mm = self._of_points(self.result.shared_sigma_mm, self.result.mesh.vertices_mm)
        calibration_mm = (self.report.get("calibration") or {}).get("repeatability_mm") or 0.0
        return Measured(self.mesh, sigma_mm, calibration_mm, shared_mm)

    @cached_property
    def bounds_mm(self) -> np.ndarray:
        """Return the lowest and the highest corner."""
        return np.array([[axis.min(), axis.max()] for axis in self.mesh.vertices_mm.T], float).T

    @cached_property
    def confidence(self) -> np.ndarray | None:
        return self._of_pixels(self.result.confidence) if isinstance(self.result, Result) else None

    @property
    def uncertainty_mm(self) -> np.ndarray:
        """Return each vertex's uncertainty, at 95%."""
        return self.deviation.uncertainty_mm if self.deviation else self.measured.uncertainty_mm

    @cached_property
    def extrapolated(self) -> np.ndarray | None:
        """This marks the vertices that lie past the swept volume, and is None if none do."""
        image = self.result.extrapolated if isinstance(self.result, Result) else None
        beyond = None if image is None else self._of_pixels(image)
        return beyond if beyond is not None and beyond.any() else None

    def pick(self, origin_mm: np.ndarray, direction: np.ndarray) -> np.ndarray | None:
        """Find where a line of sight first meets the surface."""
        points, triangles = self._surface.cast(origin_mm, direction[None])
        return points[0] if triangles[0] >= 0 else None

    def in_box(self, corner_mm: Sequence[float], opposite_mm: Sequence[float]) -> np.ndarray:
        """Mark the vertices that lie in the box."""
        low, high = np.sort([corner_mm, opposite_mm], axis=0)
        return ((self.mesh.vertices_mm >= low) & (self.mesh.vertices_mm <= high)).all(axis=1)

    def cropped(self, keep: np.ndarray) -> "Inspection":
        """The alignment is dropped with the part of the surface that it was made on."""
        return replace(self, mesh=crop(self.mesh, keep), before_crop=self, deviation=None)

    def compared(
        self, cad: CadModel | Path | str, progress: Progress | None = None, plan: Plan | None = None
    ) -> "Inspection":
        """Align by best fit, or to the plan's datums."""
        deviation = compare(self.measured, cad if isinstance(cad, CadModel) else CadModel.read(cad), progress)
        return replace(self, deviation=judge(deviation, plan).deviation if plan and plan.datums else deviation)

    def without_cad(self) -> "Inspection":
        return replace(self, deviation=None)

    def deviation_at(self, point_mm: np.ndarray) -> float | None:
        """Returns None without a model, and where the surface is not judged."""
        vertex = self._vertex_at(point_mm)
        return float(self.deviation.deviation_mm[vertex]) if self.deviation and self.deviation.judged[vertex] else None

    def select(self, point_mm: np.ndarray, kind: str | None = None) -> Feature:
        """Select the whole plane, cylinder, hole or sphere under a point. The kind "point" takes the point alone."""
        if kind not in (None, *KINDS):
            raise Refusal(f"There is no kind of feature named {kind}.", f"Choose from: {', '.join(KINDS)}.")
        point_mm, deviation = np.asarray(point_mm, float), self.deviation
        vertex = np.array([self._vertex_at(point_mm)])
        if kind == "point":
            point_mm = transform_points(point_mm, deviation.cad_from_scan) if deviation else point_mm
            return Feature(self.measured, vertex, point_mm[None], Shape("point", point_mm, np.eye(3)[2]))
        if not deviation:
            vertices, shape = grow_feature(self.measured, point_mm, kind)
            points_mm = self.measured.cloud.points[vertices]
            return Feature(self.measured, vertices, points_mm, shape.centred_on(points_mm))
        (triangle,) = measure_from_cad(deviation.cad, deviation.placed[vertex], self.measured.edge_mm)[1]
        if not (face := find_face(deviation.cad, triangle, kind)):
            raise Refusal(
                f"The model has no {kind or 'plane, cylinder or sphere'} at that point.", "Click well inside a face."
            )
        if not len((feature := Feature.on(face, deviation)).vertices):
            raise Refusal(f"Too little of that {feature.kind} was seen to measure it.", "Scan the part from that side.")
        return feature

    relate = staticmethod(relate)

    def section(self, axis: str, point_mm: np.ndarray) -> Section:
        return Section.through(point_mm, axis, self.mesh, self.deviation)

    def judge(self, plan: Plan, part: str = "", operator: str = "") -> "Report":
        """Labels that are left blank come from the scan."""
        from nelu3d.metrology.inspection.deviation_maps import draw_maps

        if not self.deviation:
            raise Refusal("A verdict needs the part's CAD model.", "Compare the scan with it first.")
        judged, provenance = judge(self.deviation, plan), Provenance.of(self.report, self.name, part, operator)
        deviation, notes = judged.deviation, [*judged.notes, *provenance.cautions]
        if self.before_crop:
            notes.append("The scan was cropped, and only the rest is judged.")
        range_mm = plan.tolerance_mm or deviation.range_mm
        drawn = deviation.facts, deviation.cad_from_scan, draw_maps(deviation, range_mm), range_mm
        return Report(provenance, plan, judged.checks, notes, *drawn, inspection=replace(self, deviation=deviation))

    def export(self, path: Path | str, closed: bool = False, force: bool = False) -> Path:
        """The name's ending chooses the format."""
        mesh, whole = self.mesh, self.result if isinstance(self.result, Whole) else None
        if closed and whole and self.before_crop:
            raise Refusal(
                "A merged object cannot be closed once it is cropped.", "Export it uncropped, or as measured."
            )
        if closed and not self.result:
            raise Refusal("Only a result or a merged object can be closed.", "Open its folder, not the mesh file.")
        if whole:
            return export(whole.solid if closed else mesh, path, False, force, whole.table_from_camera)
        return export(mesh, path, closed, force)

    def _vertex_at(self, point_mm: np.ndarray) -> int:
        corners = self.mesh.triangles[self._surface.nearest(np.asarray(point_mm)[None])[1][0]]
        return int(corners[np.argmin(np.linalg.norm(self.mesh.vertices_mm[corners] - point_mm, axis=1))])

    def _of_pixels(self, image: np.ndarray) -> np.ndarray:
        assert isinstance(self.result, Result)
        return self._of_points(image[np.isfinite(self.result.depth_mm)], self.result.points.vertices_mm)

    def _of_points(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Give each vertex the value of the nearest of the result's points. They differ once the mesh is cropped."""
        if np.array_equal(points, self.mesh.vertices_mm):
            return values
        return values[scipy.spatial.KDTree(points, balanced_tree=False).query(self.mesh.vertices_mm)[1]]

    @cached_property
    def _surface(self) -> Surface:
        return Surface(self.mesh.vertices_mm, self.mesh.triangles)


@dataclass(frozen=True, eq=False, kw_only=True)
class Report(Record):
    inspection: Inspection  # aligned as the plan says

    def save(self, folder: Path | str, force: bool = False) -> Path:
        return save_report(Path(folder), [self], False, force)
