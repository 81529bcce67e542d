"""This writes a mesh for other programs. PLY, STL and OBJ are in millimetres, in the camera frame or upright.

glTF prescribes metres, y up and linear colours, so a GLB is converted to those and faces its viewer.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.mesh import Mesh
from nelu3d.core.origin import Origin
from nelu3d.core.outputs import FileKind, writing_to
from nelu3d.geometry.mesh import triangle_normals
from nelu3d.geometry.rigid import rotate_vectors, transform_points

MESH_FILE = FileKind("a mesh", (".ply", ".stl", ".obj", ".glb"))
STEP_SUFFIXES = ".step", ".stp"
CAD_SUFFIXES = *STEP_SUFFIXES, *MESH_FILE.suffixes
_NOT_WRITTEN = (".3mf", ".dae", ".fbx", ".gltf", ".iges", ".igs", ".off", ".pcd", ".step", ".stp", ".xyz", ".zip")
_GLTF_FROM_CAMERA = np.array([1.0, -1.0, -1.0], np.float32)
_LEVEL_CAMERA_FROM_TABLE = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


def names_mesh_file(path: Path) -> bool:
    """Return whether a name that was given for an output asks for one mesh file, and not for a folder."""
    if path.suffix.lower() not in MESH_FILE.suffixes + _NOT_WRITTEN:
        return False
    with writing_to(path):
        if path.is_dir():
            return False
    require_mesh_name(path)
    return True


def require_mesh_name(path: Path) -> None:
    if path.suffix.lower() not in MESH_FILE.suffixes:
        raise Refusal(
            f"{path.name} does not end in a mesh format that can be written.",
            "End the name in .ply, .stl, .obj or .glb.",
        )


def write_mesh(
    mesh: Mesh, origin: Origin, path: Path, force: bool = False, table_from_camera: np.ndarray | None = None
) -> Path:
    """The name's ending chooses the format. Given the table's frame, a 4 x 4 with z up, the mesh stands on it."""
    require_mesh_name(path)
    if not len(mesh.triangles):
        raise Refusal("This result has no surface to export.", "Scan the part again.")
    kind = path.suffix.lower()[1:]
    if table_from_camera is not None:
        pose = _LEVEL_CAMERA_FROM_TABLE @ table_from_camera if kind == "glb" else table_from_camera
        mesh = replace(
            mesh, vertices_mm=transform_points(mesh.vertices_mm, pose), normals=rotate_vectors(mesh.normals, pose)
        )
    with atomic(path, force, MESH_FILE) as draft:
        if kind == "ply":
            sigmas = {"sigma": origin.sigma_mm, "shared_sigma": origin.shared_sigma_mm}
            known = {name: values for name, values in sigmas.items() if values is not None}
            mesh.write_ply(draft, "camera" if table_from_camera is None else "table", origin.comments(), **known)
        else:
            _WRITERS[kind](mesh, origin.comments(), draft)
    return path


def _write_stl(mesh: Mesh, comments: list[str], path: Path) -> None:
    facets = np.zeros(len(mesh.triangles), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    facets["corners"] = mesh.vertices_mm[mesh.triangles]
    facets["normal"] = triangle_normals(mesh.vertices_mm, mesh.triangles)
    with path.open("wb") as file:
        file.writelines([comments[0].encode()[:80].ljust(80), len(facets).to_bytes(4, "little"), facets.data])


def _write_obj(mesh: Mesh, comments: list[str], path: Path) -> None:
    """Open3D keeps six digits, which is a step of 10 µm beyond a metre."""
    with path.open("w", encoding="ascii") as file:
        file.writelines(f"# {line}\n" for line in comments)
        np.savetxt(file, np.hstack([mesh.vertices_mm, mesh.colours / 255]), "v %.4f %.4f %.4f %.3f %.3f %.3f")
        np.savetxt(file, mesh.triangles + 1, "f %d %d %d")


def _write_glb(mesh: Mesh, comments: list[str], path: Path) -> None:
    """The file passes through bytes, because Open3D cannot open every path on Windows."""
    import trimesh

    used, triangles = np.unique(mesh.triangles, return_inverse=True)
    out = trimesh.Trimesh(
        mesh.vertices_mm[used] * _GLTF_FROM_CAMERA / 1000,
        triangles.reshape(-1, 3),
        vertex_normals=mesh.normals[used] * _GLTF_FROM_CAMERA,
        vertex_colors=np.rint((mesh.colours[used] / 255) ** 2.2 * 255).astype(np.uint8),
        metadata={"comments": comments},
        process=False,
    )
    path.write_bytes(trimesh.exchange.gltf.export_glb(out, include_normals=True))


_WRITERS: dict[str, Callable[[Mesh, list[str], Path], None]] = {"stl": _write_stl, "obj": _write_obj, "glb": _write_glb}
