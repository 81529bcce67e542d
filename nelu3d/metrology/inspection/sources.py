"""Where a surface to inspect comes from: a result, a merged object, a saved scan or a mesh file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.folders import list_entries
from nelu3d.core.json_files import read_json
from nelu3d.core.mesh import Mesh
from nelu3d.core.result import REPORT, Result
from nelu3d.core.whole import Whole, is_whole
from nelu3d.geometry.mesh import vertex_normals, weld
from nelu3d.metrology.inspection.export import FORMATS
from nelu3d.metrology.inspection.mesh_reading import read_triangles

_MESH = "mesh.ply"
_CLAY = 200


def read_source(path: Path) -> tuple[Result | Whole | None, Mesh, dict]:
    """Return what was stored, its mesh and its report."""
    if path.name == _MESH and (path.parent / REPORT).is_file():
        path = path.parent
    if path.is_file():
        return None, _read_mesh(path), {}
    if (path / "result").is_dir():
        path = path / "result"
    if not (path / _MESH).is_file():
        cause = f"{path} holds no {_MESH}." if path.is_dir() else f"There is nothing at {path}."
        raise Refusal(cause, "Name the folder that a scan, a reconstruction or a merge wrote.")
    with suppress(Refusal):  # a mesh that was cleaned in another program is still a mesh
        result = Whole.load(path) if is_whole(path) else Result.load(path)
        return result, result.mesh, result.report
    return None, _read_mesh(path / _MESH), read_json(path / REPORT) if (path / REPORT).is_file() else {}


def parts_in(folder: Path) -> list[Path]:
    """List the parts, if this is a folder of them. A damaged one is listed too, so that the batch cannot pass."""
    if not folder.is_dir() or (folder / _MESH).is_file() or (folder / "result").is_dir():
        return []
    signs = (_MESH, REPORT, "points.ply", "depth.tiff", "preview.png", "scan.json", "result")
    return [path for path in list_entries(folder) if any((path / sign).exists() for sign in signs)]


def _read_mesh(path: Path) -> Mesh:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise Refusal(f"{path.name} is not a mesh file.", "Name a result's folder, or a PLY, STL, OBJ or GLB file.")
    with suppress(ValueError, OSError):
        return Mesh.read_ply(path)
    vertices, triangles, colours = read_triangles(path)
    if kind == "glb":  # from metres, y up and linear colours
        vertices = vertices * [1000, -1000, -1000]
        colours = None if colours is None else (255 * (colours / 255) ** (1 / 2.2)).astype(np.uint8)
    kept, triangles = weld(vertices, triangles)
    mesh = bare_mesh(vertices[kept], triangles)
    return mesh if colours is None else replace(mesh, colours=colours[kept])


def bare_mesh(vertices: np.ndarray, triangles: np.ndarray) -> Mesh:
    """Make a grey mesh, with the normals of its triangles."""
    normals = vertex_normals(vertices, triangles)
    colours = np.full(vertices.shape, _CLAY, np.uint8)
    return Mesh(vertices.astype(np.float32), normals.astype(np.float32), colours, triangles.astype(np.int32))
