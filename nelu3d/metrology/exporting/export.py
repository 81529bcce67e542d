"""The steps of an export, in their order: tidy or close, colour, simplify, texture and write."""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh, crop
from nelu3d.core.mesh_files import TEXTURED_SUFFIXES, require_writable_mesh, write_mesh
from nelu3d.core.origin import Origin
from nelu3d.core.whole import MADE_UP_RGB, Whole
from nelu3d.geometry.mesh import find_nearest, triangle_areas
from nelu3d.metrology.exporting.closing import MADE_UP_COLOUR, close
from nelu3d.metrology.exporting.texturing import bake_texture, colour_made_up, remove_shading
from nelu3d.metrology.exporting.tidying import fill_holes, find_mainland

_TEXTURE_TOLERANCE = 0.15  # of the points' spacing, if a texture is asked for with no tolerance


@dataclass(frozen=True)
class ExportOptions:
    closed: bool = False  # a watertight solid, with what was not seen made up
    tolerance_mm: float | None = None  # simplify, and stay this near to the surface
    texture: bool | None = None  # left out, an OBJ or GLB gets one if it is simplified
    remove_islands_mm: float | None = None  # loose pieces up to this wide
    fill_holes_mm: float | None = None  # holes up to this wide
    mark_made_up: bool = False  # in magenta
    units: str = "mm"  # or "in"

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self) if field.name.endswith("_mm")):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise Refusal(f"{name} cannot be {value:g}.", "Give a length above 0, or leave it out.")
        if self.units not in ("mm", "in"):
            raise Refusal(f"A mesh cannot be exported in {self.units}.", "Choose mm or in.")


@dataclass(frozen=True)
class Exported:
    path: Path
    triangles: int
    dense_triangles: int  # before it was simplified
    error_mm: float | None  # the most that simplifying moved the surface
    made_up_share: float  # of the area

    @property
    def facts(self) -> dict[str, str]:
        facts = {"Triangles": f"{self.triangles:,}"}
        if self.error_mm is not None:
            facts = {"Triangles": f"{self.triangles:,} of {self.dense_triangles:,}"}
            facts["Largest error"] = f"{self.error_mm:.3f} mm"
        return facts | ({"Made up": f"{max(self.made_up_share, 0.001):.1%} of the area"} if self.made_up_share else {})


def export(
    mesh: Mesh,
    path: Path | str,
    options: ExportOptions | None = None,
    force: bool = False,
    origin: Origin | None = None,
    whole: Whole | None = None,
    part_from_mesh: np.ndarray | None = None,
) -> Exported:
    """The name's ending chooses the format. The mesh of a `whole` object is closed by its solid."""
    path, origin, options = Path(path), origin or Origin(), options or ExportOptions()
    can_have_texture = path.suffix.lower() in TEXTURED_SUFFIXES
    if options.texture and not can_have_texture:
        raise Refusal(f"{path.name} cannot hold a texture.", "End the name in .glb or .obj.")
    textured = can_have_texture and bool(options.tolerance_mm) if options.texture is None else options.texture
    require_writable_mesh(mesh, path, force, textured, options.units)
    if textured and not whole and (projector_mm := origin.report.get("projector_mm")):
        mesh = replace(mesh, colours=remove_shading(mesh, np.array(projector_mm)))
    dense, origin, made_up = _complete(mesh, origin, options, whole)
    colours = colour_made_up(dense, made_up)
    colours[made_up & options.mark_made_up] = MADE_UP_RGB
    dense = replace(dense, colours=colours)
    areas_mm2 = triangle_areas(dense.vertices_mm, dense.triangles)
    mesh, error_mm = dense, None
    if options.tolerance_mm or textured:
        tolerance_mm = options.tolerance_mm or _TEXTURE_TOLERANCE * math.sqrt(2 * np.median(areas_mm2))
        mesh, origin, error_mm = _simplify(dense, origin, tolerance_mm)
    texture = bake_texture(mesh, dense) if textured else None
    write_mesh(mesh, origin, path, force, part_from_mesh, texture, options.units)
    made_up_share = float(areas_mm2[made_up[dense.triangles].any(1)].sum() / areas_mm2.sum())
    return Exported(path, len(mesh.triangles), len(dense.triangles), error_mm, made_up_share)


def _complete(
    mesh: Mesh, origin: Origin, options: ExportOptions, whole: Whole | None
) -> tuple[Mesh, Origin, np.ndarray]:
    """Return the tidied or closed mesh, its origin, and which of its vertices are made up."""
    if options.remove_islands_mm:
        mesh, used = crop(mesh, find_mainland(mesh, options.remove_islands_mm))
        origin = origin.at(used)
    full, made_up = mesh, np.zeros(len(mesh.normals), bool)
    if options.closed:
        full = whole.solid if whole else close(mesh)
        full = crop(full, find_mainland(full, options.remove_islands_mm))[0] if options.remove_islands_mm else full
        made_up = (full.colours == (MADE_UP_RGB if whole else MADE_UP_COLOUR)).all(axis=1)
    elif options.fill_holes_mm:
        full = fill_holes(mesh, options.fill_holes_mm)
        made_up = np.arange(len(full.normals)) >= len(mesh.normals)
    if full is not mesh:
        nearest = np.zeros(len(made_up), int)
        nearest[~made_up] = find_nearest(full.vertices_mm[~made_up], mesh.vertices_mm)
        origin = replace(origin.at(nearest), closed=True)
        if origin.sigma_mm is not None:
            origin.sigma_mm[made_up] = np.nan
    return full, origin, made_up if origin.sigma_mm is None else np.isnan(origin.sigma_mm)


def _simplify(dense: Mesh, origin: Origin, tolerance_mm: float) -> tuple[Mesh, Origin, float]:
    from nelu3d.metrology.exporting.simplifying import simplify  # which loads Numba

    kept, triangles, error_mm = simplify(dense.vertices_mm, dense.triangles, tolerance_mm)
    mesh = Mesh(dense.vertices_mm[kept], dense.normals[kept], dense.colours[kept], triangles)
    return mesh, replace(origin.at(kept), simplified=True), error_mm
