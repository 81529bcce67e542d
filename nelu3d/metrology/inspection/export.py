"""Cropping a mesh, and writing it for other programs, as measured or closed."""

from pathlib import Path

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.mesh import Mesh
from nelu3d.core.mesh_files import MESH_FILE, require_mesh_name, write_mesh
from nelu3d.core.outputs import require_free
from nelu3d.geometry.mesh import renumber
from nelu3d.metrology.inspection.watertight import close

FORMATS = tuple(suffix[1:] for suffix in MESH_FILE.suffixes)


def export(
    mesh: Mesh,
    path: Path | str,
    watertight: bool = False,
    force: bool = False,
    table_from_camera: np.ndarray | None = None,
) -> Path:
    """The name's ending chooses the format. With a whole object's `table_from_camera`, the mesh stands upright."""
    path = Path(path)
    require_mesh_name(path)
    require_free(path, force, MESH_FILE)
    return write_mesh(close(mesh) if watertight and len(mesh.triangles) else mesh, path, force, table_from_camera)


def crop(mesh: Mesh, keep: np.ndarray) -> Mesh:
    """The triangles whose corners are all kept."""
    triangles = mesh.triangles[keep[mesh.triangles].all(axis=1)]
    if not len(triangles):
        raise Refusal("That crop would leave nothing.", "Choose a region that holds part of the surface.")
    used = np.zeros(len(keep), bool)
    used[triangles] = True
    return Mesh(mesh.vertices_mm[used], mesh.normals[used], mesh.colours[used], renumber(triangles, used))
