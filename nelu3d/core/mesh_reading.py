"""Meshes and CAD models from other programs. They pass through bytes, since Open3D cannot open every Windows path."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.json_files import read_bytes
from nelu3d.core.limits import require_memory
from nelu3d.core.mesh_files import CAD_SUFFIXES, STEP_SUFFIXES

MAX_FILE_MB, MAX_STEP_MB = 1000, 100
_CHORD_MM, _CHORD_RADIANS = 0.003, 0.2  # how closely a STEP file's curved faces are meshed
_BYTES_PER_BYTE = 8  # of memory, for each of the file


class MeshFile(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray
    colours: np.ndarray | None  # RGB
    more: dict[str, np.ndarray]  # the values that a PLY has for each vertex, by their names


def read_model(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and triangles of a STEP file, in millimetres, or of a mesh file, in its own units."""
    choose = "Choose the part's STEP, STL, OBJ, PLY or GLB file."
    if not path.is_file():
        raise Refusal(f"There is no file at {path}.", choose)
    if path.suffix.lower() not in CAD_SUFFIXES:
        raise Refusal(f"{path.name} is not a kind of CAD file that can be read.", choose)
    is_step = path.suffix.lower() in STEP_SUFFIXES
    if path.stat().st_size > (limit_mb := MAX_STEP_MB if is_step else MAX_FILE_MB) * 1e6:
        raise Refusal(f"{path.name} is larger than {limit_mb} MB.", "Export the part alone, or as a coarser mesh.")
    return _read_step(path) if is_step else read_triangles(path)[:2]


def read_triangles(path: Path) -> MeshFile:
    """Read an STL, OBJ, PLY or GLB file, with its parts in place."""
    import trimesh

    unreadable = Refusal(f"{path.name} holds no readable triangles.", "Export the part again as an STL.")
    kind = path.suffix.lower().removeprefix(".")
    data = _clean_text(read_bytes(path), kind)
    if kind == "ply":
        _require_claimed_size(data, path)
    require_memory(_BYTES_PER_BYTE * len(data), f"Reading {path.name}", "use a smaller mesh")
    try:
        with np.errstate(all="ignore"):
            scene = trimesh.load_scene(io.BytesIO(data), kind, process=False, skip_materials=True)
            pieces, mesh = list(scene.geometry.values()), scene.to_mesh()
            vertices, triangles = np.array(mesh.vertices), np.array(mesh.faces)
            colours = np.array(mesh.visual.vertex_colors[:, :3]) if mesh.visual.kind == "vertex" else None
            whole = len(triangles) and 0 <= triangles.min() <= triangles.max() < len(vertices)
            usable = whole and np.isfinite(vertices).all() and mesh.area > 0
    except MemoryError:
        raise
    except Exception as error:  # Its parsers raise whatever a damaged file happens to cause.
        raise unreadable from error
    if not len(triangles) and any(isinstance(piece, trimesh.PointCloud) and len(piece.vertices) for piece in pieces):
        raise Refusal(
            f"{path.name} is a point cloud, with no triangles to say which side of the points is the part.",
            "Make a mesh of it in the program that it came from.",
        )
    if not usable:
        raise unreadable
    raw = pieces[0].metadata.get("_ply_raw", {}).get("vertex", {}).get("data")
    more = {name: raw[name] for name in raw.dtype.names} if isinstance(raw, np.ndarray) else {}
    return MeshFile(vertices, triangles, colours, more)


def _require_claimed_size(ply: bytes, path: Path) -> None:
    """Parsers set memory aside for all that the header claims. Every element takes at least a byte."""
    claimed = sum(map(float, re.findall(rb"(?mi)^\s*element\s+\S+\s+\+?(\d+)", ply[: ply.find(b"end_header")])))
    if claimed > len(ply):
        raise Refusal(
            f"{path.name} is cut short or damaged: its header claims {claimed:,.0f} elements in {len(ply):,} bytes.",
            "Export the part again.",
        )


def _clean_text(data: bytes, kind: str) -> bytes:
    """Names and comments come in any encoding, and mean nothing to us."""
    if kind == "stl" and len(data) == 84 + 50 * int.from_bytes(data[80:84], "little"):
        return bytes(80) + data[80:]
    end = {"glb": 0, "ply": max(data.find(b"end_header"), 0)}.get(kind, len(data))
    return data[:end].decode("utf-8-sig", "replace").encode() + data[end:]


def _read_step(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The vertices are in millimetres, whatever units the file states."""
    import cascadio
    import trimesh

    glb = cascadio.load(read_bytes(path), tol_linear=_CHORD_MM, tol_angular=_CHORD_RADIANS)
    mesh = trimesh.load_mesh(io.BytesIO(glb), "glb", process=False) if glb else None
    if mesh is None or not len(mesh.faces):
        raise Refusal(f"{path.name} holds no readable faces.", "Export the solid again as STEP, or as a fine STL.")
    return 1000 * np.array(mesh.vertices), np.array(mesh.faces)
