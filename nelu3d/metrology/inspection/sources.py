"""Where a surface to inspect comes from: a result, a merged object, a saved scan or a mesh file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.folders import list_entries
from nelu3d.core.json_files import read_json
from nelu3d.core.mesh import Mesh
from nelu3d.core.mesh_files import MESH_FILE
from nelu3d.core.mesh_reading import read_triangles
from nelu3d.core.origin import HEADER_BYTES, Origin, is_in_inches
from nelu3d.core.result import REPORT, Result
from nelu3d.core.units import MM_PER_INCH, MM_PER_UNIT
from nelu3d.core.whole import MADE_UP_RGB, SOLID, Whole, is_whole
from nelu3d.geometry.mesh import vertex_normals, weld
from nelu3d.metrology.exporting.closing import MADE_UP_COLOUR

UNITS = {"mm": "millimetres", "cm": "centimetres", "m": "metres", "in": "inches"}
_MESH, _POINTS = "mesh.ply", "points.ply"
_CLOUDS = ".xyz", ".pcd", ".pts", ".asc", ".e57", ".las", ".laz"
_CLAY = 200


def read_source(path: Path, units: str | None = None) -> tuple[Result | Whole | None, Mesh, Origin]:
    """Return what was stored, its mesh and its origin. `units` are those of a mesh file that states none."""
    if units not in (None, *UNITS):
        raise Refusal(f"There is no unit named {units}.", f"Choose from: {', '.join(UNITS)}.")
    if path.name in (_MESH, _POINTS, SOLID) and (path.parent / REPORT).is_file():
        path = path.parent
    if path.is_file():
        return None, *_read_mesh(path, units)
    if (path / "result").is_dir():
        path = path / "result"
    if not (path / _MESH).is_file():
        cause = f"{path} holds no {_MESH}." if path.is_dir() else f"There is nothing at {path}."
        raise Refusal(cause, "Name the folder that a scan, a reconstruction or a merge wrote.")
    with suppress(Refusal):  # a mesh that was cleaned in another program is still a mesh
        result = Whole.load(path) if is_whole(path) else Result.load(path)
        return result, result.mesh, result.origin
    mesh, origin = _read_mesh(path / _MESH, units)
    return None, mesh, replace(origin, report=read_json(path / REPORT)) if (path / REPORT).is_file() else origin


def parts_in(folder: Path, cad: Path) -> list[Path]:
    """List the parts, if this is a folder of them. A damaged one is listed too, so that the batch cannot pass."""
    if not folder.is_dir() or (folder / _MESH).is_file() or (folder / "result").is_dir():
        return []
    signs, entries = (_MESH, REPORT, _POINTS, "depth.tiff", "preview.png", "scan.json", "result"), list_entries(folder)
    results = [path for path in entries if any((path / sign).exists() for sign in signs)]
    files = [path for path in entries if path.suffix.lower() in MESH_FILE.suffixes and path.is_file()]
    return results + [path for path in files if path.resolve() != cad.resolve()]


def _read_mesh(path: Path, units: str | None) -> tuple[Mesh, Origin]:
    if (suffix := path.suffix.lower()) not in MESH_FILE.suffixes:
        what = "a point cloud, with no triangles" if suffix in _CLOUDS else "not a mesh file"
        raise Refusal(f"{path.name} is {what}.", "Name a result's folder, or a PLY, STL, OBJ or GLB mesh.")
    vertices, triangles, colours, more = read_triangles(path)
    with path.open("rb") as file:
        origin = Origin.from_comments(header := file.read(HEADER_BYTES))
    if suffix == ".glb":  # from metres, y up and linear colours
        vertices = vertices * [1000, -1000, -1000]
        colours = None if colours is None else (255 * (colours / 255) ** (1 / 2.2)).astype(np.uint8)
    elif is_in_inches(header):
        vertices = vertices * MM_PER_INCH
    elif units and not origin.in_millimetres:
        vertices = vertices * MM_PER_UNIT[UNITS[units]]
    kept, triangles = weld(vertices, triangles)
    mesh = bare_mesh(vertices[kept], triangles)
    if origin.report:
        origin = replace(origin, sigma_mm=more.get("sigma"), shared_sigma_mm=more.get("shared_sigma")).at(kept)
    elif origin.in_millimetres and colours is not None:  # a copy of solid.ply, or an export with no comments
        origin = replace(origin, closed=any((colours == rgb).all(1).any() for rgb in (MADE_UP_RGB, MADE_UP_COLOUR)))
    origin = replace(origin, in_millimetres=origin.in_millimetres or bool(units) or suffix == ".glb")
    return mesh if colours is None else replace(mesh, colours=colours[kept]), origin


def bare_mesh(vertices: np.ndarray, triangles: np.ndarray) -> Mesh:
    """Make a grey mesh, with the normals of its triangles."""
    normals = vertex_normals(vertices, triangles)
    colours = np.full(vertices.shape, _CLAY, np.uint8)
    return Mesh(vertices.astype(np.float32), normals.astype(np.float32), colours, triangles.astype(np.int32))
