"""The 3D viewer. Importing this package loads nothing heavy."""

from pathlib import Path

from core.errors import Refusal
from scanner.measure.frames import is_result, result_frames
from ui.widgets.launch import has_display, launch

__all__ = ["has_display", "show_result"]


def show_result(folder: Path | str) -> None:
    """Show a result, or play a folder of them, until the window is closed. A crash there costs nothing here."""
    folder = Path(folder).resolve()
    first = folder if is_result(folder) else next(iter(result_frames(folder)), None)
    if not first:
        raise Refusal(f"{folder} is not a result, and holds none. Choose a folder that scan or reconstruct wrote.")
    instead = f"The result is safe: open {first / 'mesh.ply'} in any mesh viewer, or look at preview.png beside it."
    launch("ui.viewer", [str(folder)], instead)
