"""Mesh files from other programs. They pass through bytes, because Open3D cannot open every path on Windows."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.json_files import read_bytes
from nelu3d.core.limits import require_memory

_BYTES_PER_BYTE = 8  # of memory, for each of the file


class MeshFile(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray
    colours: np.ndarray | None  # RGB
    more: dict[str, np.ndarray]  # the values that a PLY has for each vertex, by their names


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
