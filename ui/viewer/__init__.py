"""The 3D viewer. Importing this package loads nothing heavy."""

from pathlib import Path

from nelu3d.scanner.inspection.frames import is_result, result_frames
from nelu3d.ui.qt.launch import has_display, launch

from nelu3d.core.errors import Refusal

__all__ = ["has_display", "show_result"]


def show_result(folder: Path | str) -> None:
    """Show a result, or play a folder of them, until the window is closed. A crash there costs nothing here."""
    folder = Path(folder).resolve()
    first = folder if is_result(folder) else next(iter(result_frames(folder)), None)
    if not first:
        raise Refusal(f"{folder} is not a result, and holds none.", "Choose a folder that scan or reconstruct wrote.")
    instead = f"The result is safe: open {first / 'mesh.ply'} in any mesh viewer, or look at preview.png beside it."
    launch("nelu3d.ui.viewer", [str(folder)], instead)
