"""Mesh files from other programs. They pass through bytes, because Open3D cannot open every path on Windows."""

import io
import re
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.json_files import read_bytes


def read_triangles(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Read the vertices, triangles and any RGB colours of an STL, OBJ, PLY or GLB file, with its parts in place."""
    import trimesh

    unreadable = Refusal(f"{path.name} holds no readable triangles.", "Export the part again as an STL.")
    kind = path.suffix.lower().removeprefix(".")
    data = _clean_text(read_bytes(path), kind)
    if kind == "ply":
        _require_claimed_size(data, path)
    try:
        with np.errstate(all="ignore"):
            mesh = trimesh.load_mesh(io.BytesIO(data), kind, process=False, skip_materials=True)
            vertices, triangles = np.array(mesh.vertices), np.array(mesh.faces)
            colours = np.array(mesh.visual.vertex_colors[:, :3]) if mesh.visual.kind == "vertex" else None
            whole = len(triangles) and 0 <= triangles.min() <= triangles.max() < len(vertices)
            usable = whole and np.isfinite(vertices).all() and mesh.area > 0
    except Exception as error:  # Its parsers raise whatever a damaged file happens to cause.
        raise unreadable from error
    if not usable:
        raise unreadable
    return vertices, triangles, colours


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
