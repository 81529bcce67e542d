"""This writes a mesh for other programs. It is in millimetres or inches, in the camera's frame or the part's.

glTF prescribes metres, y up and linear colours, so a GLB is converted to those and faces its viewer.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.mesh import Mesh, Texture
from nelu3d.core.mesh_formats import write_3mf, write_glb, write_obj, write_stl
from nelu3d.core.origin import Origin
from nelu3d.core.outputs import FileKind, require_free, writing_to
from nelu3d.core.units import MM_PER_INCH
from nelu3d.geometry.mesh import is_closed
from nelu3d.geometry.rigid import rotate_vectors, transform_points

MESH_FILE = FileKind("a mesh", (".ply", ".stl", ".obj", ".glb"))
EXPORT_FILE = FileKind("a mesh", (*MESH_FILE.suffixes, ".3mf"))
TEXTURED_SUFFIXES = ".obj", ".glb"
_COMPANION = FileKind("a texture", (".mtl", ".jpg"))
STEP_SUFFIXES = ".step", ".stp"
CAD_SUFFIXES = *STEP_SUFFIXES, *MESH_FILE.suffixes
_NOT_WRITTEN = (".dae", ".fbx", ".gltf", ".iges", ".igs", ".off", ".pcd", ".step", ".stp", ".xyz", ".zip")
_GLTF_FROM_CAMERA = np.diag([1.0, -1, -1, 1])
_GLTF_FROM_PART = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def names_mesh_file(path: Path) -> bool:
    """Return whether a name that was given for an output asks for one mesh file, and not for a folder."""
    if path.suffix.lower() not in EXPORT_FILE.suffixes + _NOT_WRITTEN:
        return False
    with writing_to(path):
        if path.is_dir():
            return False
    require_mesh_name(path)
    return True


def require_mesh_name(path: Path) -> None:
    if path.suffix.lower() not in EXPORT_FILE.suffixes:
        raise Refusal(
            f"{path.name} does not end in a mesh format that can be written.",
            "End the name in .ply, .stl, .obj, .glb or .3mf.",
        )


def require_writable_mesh(mesh: Mesh, path: Path, force: bool, textured: bool = False, units: str = "mm") -> None:
    require_mesh_name(path)
    if not len(mesh.triangles):
        raise Refusal("This result has no surface to export.", "Scan the part again.")
    if units != "mm" and path.suffix.lower() == ".glb":
        raise Refusal("A GLB is always in metres.", "Leave out the units, or choose another format.")
    require_free(path, force, EXPORT_FILE)
    if textured and path.suffix.lower() == ".obj":
        for companion in _name_companions(path):
            require_free(companion, force, _COMPANION)


def write_mesh(
    mesh: Mesh,
    origin: Origin,
    path: Path,
    force: bool = False,
    part_from_mesh: np.ndarray | None = None,
    texture: Texture | None = None,
    units: str = "mm",
) -> Path:
    """The name's ending chooses the format. Given the part's frame, a 4 x 4 with z up, the mesh stands in it."""
    require_writable_mesh(mesh, path, force, bool(texture), units)
    kind, pose, in_inches = (
        path.suffix.lower()[1:],
        np.eye(4) if part_from_mesh is None else part_from_mesh,
        units == "in",
    )
    if kind == "glb":
        pose = (_GLTF_FROM_CAMERA if part_from_mesh is None else _GLTF_FROM_PART) @ pose
    mm_per_unit = 1000 if kind == "glb" else MM_PER_INCH if in_inches else 1
    vertices = transform_points(mesh.vertices_mm, pose) / mm_per_unit
    mesh = replace(mesh, vertices_mm=vertices, normals=rotate_vectors(mesh.normals, pose))
    comments, (material, picture) = origin.comments(units), _name_companions(path)
    with atomic(path, force, EXPORT_FILE) as draft:
        if kind == "ply":
            sigmas = {"sigma": origin.sigma_mm, "shared_sigma": origin.shared_sigma_mm}
            known = {name: values for name, values in sigmas.items() if values is not None}
            frame = "camera" if part_from_mesh is None else "table"
            mesh.write_ply(draft, frame, comments, known, "inches" if in_inches else "millimetres")
        elif kind == "stl":
            write_stl(mesh, comments, draft)
        elif kind == "3mf":
            write_3mf(mesh, comments, draft, "inch" if in_inches else "millimeter", is_closed(mesh.triangles))
        elif kind == "glb":
            write_glb(mesh, comments, draft, texture)
        else:
            write_obj(mesh, comments, draft, texture, material.name)
        if texture and kind == "obj":
            definition = f"newmtl scan\nKd 1 1 1\nKs 0 0 0\nmap_Kd {picture.name}\n".encode()
            for companion, data in ((picture, texture.as_jpeg()), (material, definition)):
                with atomic(companion, force, _COMPANION) as other_draft:
                    other_draft.write_bytes(data)
    return path


def _name_companions(path: Path) -> tuple[Path, Path]:
    """Name a textured OBJ's material and picture. Many readers end a name at a space."""
    stem = re.sub(r"[\s#]", "_", path.stem)
    return path.with_name(f"{stem}.mtl"), path.with_name(f"{stem}_texture.jpg")
