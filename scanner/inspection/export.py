"""Writing a mesh for other programs. PLY, STL and OBJ are in millimetres in the camera frame.

glTF prescribes metres, y up and linear colours, so a GLB is converted to those and faces its viewer.
"""

from pathlib import Path

import numpy as np
from nelu3d.scanner.inspection.surface import triangle_normals
from nelu3d.scanner.inspection.watertight import close

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.mesh import Mesh

FORMATS = ("ply", "stl", "obj", "glb")
_GLTF_FROM_CAMERA = np.array([1.0, -1.0, -1.0], np.float32)


def export(mesh: Mesh, path: Path | str, watertight: bool = False, force: bool = False) -> Path:
    """The name's ending chooses the format."""
    path = Path(path)
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise Refusal(f"{path.name} does not say which format to write.", "End the name in .ply, .stl, .obj or .glb.")
    if path.is_dir():
        raise Refusal(f"{path} is a folder.", "Choose another name.")
    if not len(mesh.triangles):
        raise Refusal("This result has no surface to export.", "Scan the part again.")
    with atomic(path, force) as draft:
        _WRITERS[kind](close(mesh) if watertight else mesh, draft)
    return path


def _write_stl(mesh: Mesh, path: Path) -> None:
    facets = np.zeros(len(mesh.triangles), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    facets["normal"] = triangle_normals(mesh.vertices_mm, mesh.triangles)
    facets["corners"] = mesh.vertices_mm[mesh.triangles]
    with path.open("wb") as file:
        file.writelines([b"nelu3d, millimetres".ljust(80), len(facets).to_bytes(4, "little"), facets.data])


def _write_obj(mesh: Mesh, path: Path) -> None:
    """Open3D keeps six digits, which is a step of 10 µm beyond a metre."""
    with path.open("w", encoding="ascii") as file:
        file.write("# nelu3d, millimetres\n")
        np.savetxt(file, np.hstack([mesh.vertices_mm, mesh.colours / 255]), "v %.4f %.4f %.4f %.3f %.3f %.3f")
        np.savetxt(file, mesh.triangles + 1, "f %d %d %d")


def _write_glb(mesh: Mesh, path: Path) -> None:
    """Through bytes, because Open3D cannot open every path on Windows."""
    import trimesh

    used, triangles = np.unique(mesh.triangles, return_inverse=True)
    out = trimesh.Trimesh(
        mesh.vertices_mm[used] * _GLTF_FROM_CAMERA / 1000,
        triangles.reshape(-1, 3),
        vertex_normals=mesh.normals[used] * _GLTF_FROM_CAMERA,
        vertex_colors=np.rint((mesh.colours[used] / 255) ** 2.2 * 255).astype(np.uint8),
        process=False,
    )
    path.write_bytes(trimesh.exchange.gltf.export_glb(out, include_normals=True))


_WRITERS = {"ply": Mesh.write_ply, "stl": _write_stl, "obj": _write_obj, "glb": _write_glb}
