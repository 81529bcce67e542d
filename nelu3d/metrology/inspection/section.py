"""A cut through the scan and its model, square to one of the frame's axes."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.mesh import Mesh
from nelu3d.core.outputs import FileKind
from nelu3d.geometry.mesh import cut_mesh
from nelu3d.geometry.rigid import transform_points
from nelu3d.metrology.inspection.deviation import Deviation

SECTION_FILE = FileKind("a section", (".csv", ".dxf"))
_AXES = ("x", "y", "z")


@dataclass(frozen=True, eq=False)
class Section:
    axis: str
    level_mm: float
    lines_mm: np.ndarray  # (n, 2, 3) in the scan's frame
    flat_mm: np.ndarray  # (n, 2, 2) along `axes`
    cad_flat_mm: np.ndarray

    @classmethod
    def through(
        cls, point_mm: np.ndarray, axis: str, mesh: Mesh, deviation: Deviation | None, frame: np.ndarray | None
    ) -> "Section":
        if axis not in _AXES:
            raise Refusal(f"There is no axis named {axis}.", "Choose x, y or z.")
        pose, index = deviation.cad_from_scan if deviation else np.eye(4) if frame is None else frame, _AXES.index(axis)
        level_mm = float(transform_points(np.asarray(point_mm, float), pose)[index])
        lines = cut_mesh(transform_points(mesh.vertices_mm, pose), mesh.triangles, index, level_mm)
        if not len(lines):
            raise Refusal("That section misses the surface.", "Choose a point on it.")
        model = cut_mesh(deviation.cad.vertices, deviation.cad.triangles, index, level_mm) if deviation else lines[:0]
        lines_mm = transform_points(lines, np.linalg.inv(pose))
        return cls(axis, level_mm, lines_mm, np.delete(lines, index, 2), np.delete(model, index, 2))

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis for axis in _AXES if axis != self.axis)

    @property
    def facts(self) -> dict[str, str]:
        sizes_mm = np.ptp(self.flat_mm, axis=(0, 1))
        extents = {f"Extent along {axis}": f"{mm:.2f} mm" for axis, mm in zip(self.axes, sizes_mm, strict=True)}
        return {"Section": f"{self.axis} = {self.level_mm:z.2f} mm"} | extents

    def save(self, path: Path | str, force: bool = False) -> Path:
        """Write a DXF drawing if the name ends so, and otherwise a CSV file with one row for each short line."""
        with atomic(Path(path), force, SECTION_FILE) as draft, draft.open("w", encoding="ascii", newline="") as file:
            if Path(path).suffix.lower() == ".dxf":
                file.write(self._as_dxf())
                return Path(path)
            writer = csv.writer(file)
            writer.writerow(["of", *(f"{axis}{end}_mm" for end in (1, 2) for axis in self.axes)])
            for name, lines in (("scan", self.flat_mm), ("cad", self.cad_flat_mm)):
                writer.writerows([name, *row] for row in lines.reshape(-1, 4).round(4).tolist())
        return Path(path)

    def _as_dxf(self) -> str:
        """The short lines are joined into polylines, on the layers scan and cad."""
        import trimesh

        outlines = []
        for layer, lines in (("scan", self.flat_mm), ("cad", self.cad_flat_mm)):
            if len(lines):
                outlines.append(outline := trimesh.load_path(lines.astype(float).round(4)))
                for entity in outline.entities:
                    entity.layer = layer
        drawing = trimesh.path.util.concatenate(outlines)
        drawing.units = "millimeters"
        # trimesh files the unit under the style of numbers, where 4 means feet and inches.
        return drawing.export(file_type="dxf").replace("$LUNITS", "$INSUNITS")
