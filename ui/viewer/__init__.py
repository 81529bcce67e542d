"""The 3D viewer. Importing this package loads nothing heavy."""

from pathlib import Path

from core.errors import Refusal
from ui.widgets.launch import has_display, launch

__all__ = ["has_display", "show_result"]


def show_result(folder: Path | str) -> None:
    """Show a result until its window is closed. The viewer is a process of its own, so a crash costs nothing."""
    folder = Path(folder).resolve()
    if not (folder / "mesh.ply").is_file():
        raise Refusal(f"{folder} is not a result: it has no mesh.ply. Choose a folder that scan or reconstruct wrote.")
    instead = f"The result is safe: open {folder / 'mesh.ply'} in any mesh viewer, or look at preview.png beside it."
    launch("ui.viewer", [str(folder)], instead)
