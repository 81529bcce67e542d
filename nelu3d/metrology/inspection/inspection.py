"""A scanned surface and what has been done with it. Each step returns a new inspection, so undoing is keeping one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.limits import require_memory
from nelu3d.core.mesh import Mesh, crop
from nelu3d.core.mesh_files import STEP_SUFFIXES
from nelu3d.core.origin import Origin
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.core.whole import Whole
from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.rigid import rotate_vectors, transform_points
from nelu3d.metrology.exporting.export import Exported, ExportOptions, export
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.coverage import Coverage
from nelu3d.metrology.inspection.deviation import Deviation, compare
from nelu3d.metrology.inspection.faces import Face, find_face
from nelu3d.metrology.inspection.features import Feature
from nelu3d.metrology.inspection.judging import judge
from nelu3d.metrology.inspection.measured import Measured
from nelu3d.metrology.inspection.plan import Plan
from nelu3d.metrology.inspection.provenance import Provenance
from nelu3d.metrology.inspection.record import Record, find_worst_place
from nelu3d.metrology.inspection.relations import relate
from nelu3d.metrology.inspection.report_files import save_report
from nelu3d.metrology.inspection.section import Section
from nelu3d.metrology.inspection.selection import grow_feature
from nelu3d.metrology.inspection.sources import bare_mesh, read_source
from nelu3d.metrology.inspection.squaring import find_frame_of, find_square_frame
from nelu3d.metrology.raycasting import Surface

KINDS = ("plane", "cylinder", "hole", "sphere", "point")
MODEL_KINDS = ("cone", "slot", "surface")  # which only a CAD model can outline
_BYTES_PER_VERTEX = 1000
_MIN_UPRIGHT = np.cos(np.radians(5))
_UPRIGHT = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])  # a model's z is a camera's -y


@dataclass(frozen=True, eq=False)
class Inspection:
    """Points that are passed in or drawn are in the mesh's frame. Figures are in the part's, once there is a model."""

    result: Result | Whole | None
    mesh: Mesh
    origin: Origin = field(default_factory=Origin)
    name: str = ""
    before_crop: "Inspection | None" = None
    deviation: Deviation | None = None
    coverage: Coverage | None = None  # of the deviation, or of the last tolerance that it was judged by
    model: CadModel | None = None  # if the mesh is no scan but this model, on which a plan can be made
    frame: np.ndarray | None = None  # part_from_mesh, once it has been stood square

    @classmethod
    def of(cls, result: Result | Whole) -> "Inspection":
        return cls(result, result.mesh, result.origin)

    @classmethod
    def open(cls, path: Path | str, units: str | None = None) -> "Inspection":
        """Open a result, a merged object, a saved scan or a mesh file. A STEP file opens as a model."""
        if Path(path).suffix.lower() in STEP_SUFFIXES:
            return cls.of_model(path)
        return cls(*read_source(Path(path), units), Path(path).resolve().name)

    @classmethod
    def of_model(cls, path: Path | str) -> "Inspection":
        cad = CadModel.read(path)
        return cls(None, _draw_model(cad, _UPRIGHT), name=cad.name, model=cad)

    @property
    def report(self) -> dict:
        return self.origin.report

    @cached_property
    def measured(self) -> Measured:
        if self.deviation:
            return self.deviation.measured
        if not len(self.mesh.triangles):
            raise Refusal(f"{self.name or 'This result'} has no surface.", "Scan the part again.")
        return Measured(self.mesh, self.origin)

    @property
    def cad_from_mesh(self) -> np.ndarray:
        """Figures are given in this frame: the model's, or the one in which it was stood square, or the mesh's."""
        if self.deviation:
            return self.deviation.cad_from_scan
        return _UPRIGHT if self.model else np.eye(4) if self.frame is None else self.frame

    @cached_property
    def view_from_mesh(self) -> np.ndarray:
        """This rotation turns a part that was stood square to face a level camera."""
        return np.eye(3) if self.frame is None else (_UPRIGHT.T @ self.frame)[:3, :3]

    @cached_property
    def size_mm(self) -> np.ndarray:
        """This is the size along the part's own axes, even before it has been stood square."""
        is_placed = self.deviation or self.model or self.frame is not None
        rotation = (self.cad_from_mesh if is_placed else find_square_frame(self.mesh, self._rough_rotation))[:3, :3]
        return np.ptp(rotation @ self.mesh.vertices_mm.T, axis=1)

    @property
    def _rough_rotation(self) -> np.ndarray:
        """A scan is upright as it lay on the table, or as the camera saw it. A mesh file has z up."""
        table = self.result.table_from_camera if isinstance(self.result, Whole) else None
        return (table if table is not None else _UPRIGHT if self.result else np.eye(4))[:3, :3]

    @cached_property
    def model_mesh(self) -> Mesh:
        """This is the model in the mesh's frame. Each triangle has three vertices of its own, in order."""
        return _draw_model(self.deviation.cad, self.cad_from_mesh) if self.deviation else self.mesh

    @cached_property
    def confidence(self) -> np.ndarray | None:
        return self.result.at_vertices(self.result.confidence, self.mesh) if isinstance(self.result, Result) else None

    @cached_property
    def extrapolated(self) -> np.ndarray | None:
        """This marks the vertices that lie past the swept volume, and is None if none do."""
        if not isinstance(self.result, Result) or self.result.extrapolated is None:
            return None
        beyond = self.result.at_vertices(self.result.extrapolated, self.mesh)
        return beyond if beyond.any() else None

    def pick(self, origin_mm: np.ndarray, direction: np.ndarray, on_model: bool = False) -> np.ndarray | None:
        """Find where a line of sight first meets the surface, or the model."""
        surface, pose = self._surface, np.eye(4)
        if on_model and self.deviation:
            surface, pose = self.deviation.cad.surface, self.cad_from_mesh
        points, triangles = surface.cast(transform_points(origin_mm, pose), rotate_vectors(direction[None], pose))
        return transform_points(points[0], np.linalg.inv(pose)) if triangles[0] >= 0 else None

    def in_box(self, corner_mm: Sequence[float], opposite_mm: Sequence[float]) -> np.ndarray:
        """Mark the vertices that lie in the box."""
        low, high = np.sort([corner_mm, opposite_mm], axis=0)
        return ((self.mesh.vertices_mm >= low) & (self.mesh.vertices_mm <= high)).all(axis=1)

    def cropped(self, keep: np.ndarray) -> "Inspection":
        """The alignment is dropped with the part of the surface that it was made on."""
        mesh, used = crop(self.mesh, keep)
        return replace(self.without_cad(), mesh=mesh, origin=self.origin.at(used), before_crop=self)

    def squared(self, *features: Feature) -> "Inspection":
        """Set the frame for figures and exports: by up to three features, or else by the model or the flat faces."""
        if self.deviation and not features:
            return replace(self, frame=self.cad_from_mesh)
        if not features:
            return replace(self, frame=find_square_frame(self.mesh, self._rough_rotation))
        shapes = [feature.shape.moved(np.linalg.inv(self.cad_from_mesh)) for feature in features]
        return replace(self.without_cad(), frame=find_frame_of(self.mesh, shapes, self._rough_rotation))

    def upright(self) -> "Inspection":
        """Stand a whole object as it stood on the table, and square if that does not tip it."""
        if not isinstance(self.result, Whole):
            return self
        table, square = self.result.table_from_camera, self.squared()
        is_tipped = table is not None and table[2, :3] @ square.cad_from_mesh[2, :3] < _MIN_UPRIGHT
        return replace(self, frame=table) if is_tipped else square

    def compared(
        self, cad: CadModel | Path | str, progress: Progress | None = None, plan: Plan | None = None
    ) -> "Inspection":
        """Align by best fit, or to the plan's datums."""
        if self.model:
            raise Refusal(f"{self.name} is a CAD model, and not a scan.", "Name the scan first, and then its model.")
        if self.origin.closed and self.origin.sigma_mm is None:
            raise Refusal(
                f"{self.name} was closed with made-up surface, which its file does not tell from what was measured.",
                "Inspect the scan's own folder, or export it again as PLY.",
            )
        if self.origin.simplified:
            raise Refusal(
                f"{self.name} was simplified, so most of its measured points are gone.",
                "Inspect the scan's own folder, or export it again with no tolerance.",
            )
        require_memory(_BYTES_PER_VERTEX * len(self.mesh.normals), f"Inspecting {self.name or 'this scan'}", "crop it")
        deviation = compare(self.measured, cad if isinstance(cad, CadModel) else CadModel.read(cad), progress)
        deviation = judge(deviation, plan).coverage.deviation if plan and plan.datums else deviation
        return replace(self, deviation=deviation, coverage=Coverage.of(deviation))

    def without_cad(self) -> "Inspection":
        return replace(self, deviation=None, coverage=None)

    def deviation_at(self, point_mm: np.ndarray) -> float | None:
        """Returns None without a model, and where the surface is not judged."""
        value_mm = self.coverage.values_mm[self._vertex_at(point_mm)] if self.coverage else np.nan
        return None if np.isnan(value_mm) else float(value_mm)

    def select(self, point_mm: np.ndarray, kind: str | None = None, on_model: bool = False) -> Feature:
        """Select the whole feature under a point. The kind "point" takes the point alone.

        A point that is `on_model` selects a face even if it was not seen, so that it can go into a plan.
        """
        if kind not in (None, *KINDS, *MODEL_KINDS):
            raise Refusal(
                f"There is no kind of feature named {kind}.", f"Choose from: {', '.join(KINDS + MODEL_KINDS)}."
            )
        point_mm, deviation = np.asarray(point_mm, float), self.deviation
        vertex, placed_mm = np.array([self._vertex_at(point_mm)]), transform_points(point_mm, self.cad_from_mesh)
        if kind == "point":
            return Feature(self.measured, vertex, placed_mm[None], Shape("point", placed_mm, np.eye(3)[2]))
        if self.model:
            face = _require_face(self.model, self.model.surface.nearest(placed_mm[None])[1][0], kind)
            return Feature(self.measured, vertex[:0], np.zeros((0, 3)), face.shape, face, seen=0)
        if not deviation and kind in MODEL_KINDS:
            raise Refusal(f"A {kind} is found on the part's CAD model.", "Compare the scan with it first.")
        if not deviation:
            vertices, shape = grow_feature(self.measured, point_mm, kind)
            points_mm = transform_points(self.measured.cloud.points[vertices], self.cad_from_mesh)
            return Feature(self.measured, vertices, points_mm, shape.moved(self.cad_from_mesh).centred_on(points_mm))
        (triangle,) = deviation.cad.surface.nearest(placed_mm[None])[1] if on_model else deviation.triangle[vertex]
        feature = Feature.on(_require_face(deviation.cad, triangle, kind), deviation)
        if not (len(feature.vertices) or on_model):
            raise Refusal(f"Too little of that {feature.kind} was seen to measure it.", "Scan the part from that side.")
        return feature

    relate = staticmethod(relate)

    def section(self, axis: str, point_mm: np.ndarray) -> Section:
        return Section.through(point_mm, axis, self.mesh, self.deviation, self.frame)

    def judge(self, plan: Plan, part: str = "", operator: str = "") -> "Report":
        """Labels that are left blank come from the scan."""
        from nelu3d.metrology.inspection.deviation_maps import draw_maps

        if not self.deviation:
            raise Refusal("A verdict needs the part's CAD model.", "Compare the scan with it first.")
        judged, provenance = judge(self.deviation, plan), Provenance.of(self.origin, self.name, part, operator)
        coverage, notes, checks = judged.coverage, [*judged.notes, *provenance.cautions], judged.checks
        if self.before_crop:
            notes.append("The scan was cropped, and only the rest is judged.")
        if provenance.doubt:
            checks = [replace(check, lacking=check.lacking or provenance.doubt) for check in checks]
        range_mm = plan.tolerance_mm or coverage.range_mm
        unjudged = coverage.unjudged_faces if plan.tolerance_mm else []
        pictures = draw_maps(coverage, range_mm, judged.labels, unjudged, find_worst_place(judged.checks))
        drawn = coverage.facts, coverage.deviation.cad_from_scan, pictures, range_mm, unjudged
        inspection = replace(self, deviation=coverage.deviation, coverage=coverage)
        return Report(provenance, plan, checks, notes, *drawn, inspection=inspection)

    def export(self, path: Path | str, closed: bool = False, force: bool = False, **options: Any) -> Path:
        """The name's ending chooses the format. The options are those of `ExportOptions`."""
        return self.write(path, ExportOptions(closed, **options), force).path

    def write(self, path: Path | str, options: ExportOptions, force: bool = False) -> Exported:
        """Export, and say what that did to the mesh."""
        whole, closed = self.result if isinstance(self.result, Whole) else None, options.closed
        if self.model:
            raise Refusal(f"{self.name} is a CAD model, and not a scan.", "Export it from your CAD program.")
        if closed and whole and self.before_crop:
            raise Refusal(
                "A merged object cannot be closed once it is cropped.", "Export it uncropped, or as measured."
            )
        if closed and not self.result:
            raise Refusal("Only a result or a merged object can be closed.", "Open its folder, not the mesh file.")
        frame = whole.table_from_camera if whole and self.frame is None else self.frame
        return export(self.mesh, path, options, force, self.origin, whole, frame)

    def _vertex_at(self, point_mm: np.ndarray) -> int:
        corners = self.mesh.triangles[self._surface.nearest(np.asarray(point_mm)[None])[1][0]]
        return int(corners[np.argmin(np.linalg.norm(self.mesh.vertices_mm[corners] - point_mm, axis=1))])

    @cached_property
    def _surface(self) -> Surface:
        return Surface(self.mesh.vertices_mm, self.mesh.triangles)


def _require_face(cad: CadModel, triangle: int, kind: str | None) -> Face:
    if not (face := find_face(cad, triangle, kind)):
        raise Refusal(f"The model has no {kind} at that point.", "Click well inside a face.")
    return face


def _draw_model(cad: CadModel, cad_from_mesh: np.ndarray) -> Mesh:
    pose = np.linalg.inv(cad_from_mesh)
    corners = transform_points(cad.vertices[cad.triangles.ravel()], pose)
    mesh = bare_mesh(corners, np.arange(len(corners)).reshape(-1, 3))
    return replace(mesh, normals=rotate_vectors(cad.normals, pose).repeat(3, axis=0).astype(np.float32))


@dataclass(frozen=True, eq=False, kw_only=True)
class Report(Record):
    inspection: Inspection  # aligned as the plan says

    def save(self, folder: Path | str, force: bool = False) -> Path:
        return save_report(Path(folder), [self], False, force)
