"""The 3D viewer. Importing this package loads nothing heavy."""

from pathlib import Path

from nelu3d.core.errors import Refusal
from nelu3d.ui.qt.launch import has_display, launch

__all__ = ["has_display", "show_result"]


def show_result(path: Path | str) -> None:
    """Show a result, a mesh file or a CAD model, or play a folder of results, until the window is closed."""
    from nelu3d.core.mesh_files import CAD_SUFFIXES
    from nelu3d.core.result import is_result, result_frames  # which loads NumPy

    path = Path(path).resolve()
    if path.is_file() and path.suffix.lower() in CAD_SUFFIXES:
        instead = f"Open {path} in any mesh viewer."
    elif first := path if is_result(path) else next(iter(result_frames(path)), None):
        instead = f"The result is safe: open {first / 'mesh.ply'} in any mesh viewer, or look at preview.png beside it."
    else:
        remedy = "Choose a folder that scan, reconstruct or merge wrote, or a PLY, STL, OBJ, GLB or STEP file."
        raise Refusal(f"{path} is not a result or a mesh, and holds none.", remedy)
    launch("nelu3d.ui.viewer", [str(path)], instead)
