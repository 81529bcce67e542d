"""Starting a window in a process of its own. Qt aborts when it cannot draw, and only a parent can say why."""

import os
import subprocess
import sys
import tempfile

from nelu3d.core.errors import Refusal


def has_display() -> bool:
    """Open3D draws through X11 on Linux, which a Wayland desktop offers as XWayland."""
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY"))


def launch(module: str, arguments: list[str], instead: str) -> None:
    """Run `module` until its window closes. `instead` tells how to do the same job without a window."""
    if not has_display():
        raise Refusal("There is no display to open a window on.", instead)
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        # -P keeps a file of the user's that is called numpy or nelu3d from being imported.
        child = subprocess.Popen([sys.executable, "-P", "-m", module, *arguments], stdout=output, stderr=output)
        try:
            child.wait()
        finally:
            # If interrupted, let the window stop the stage. Windows would kill it, and sends it Ctrl-C anyway.
            if sys.platform != "win32":
                child.terminate()
            child.wait()
        output.seek(0)
        if child.returncode:
            raise Refusal(f"{_cause(output.read(), child.returncode)} {instead}")


def _cause(output: str, status: int) -> str:
    last_line = output.strip().rpartition("\n")[2]
    if "could not connect to display" in output:
        return f"The display {os.environ.get('DISPLAY', '')} cannot be opened."
    if last_line.startswith("ImportError") or "platform plugin" in output:
        return (
            "Qt cannot be loaded. On Debian, install libegl1, libgl1, libdbus-1-3, libfontconfig1, libxkbcommon-x11-0, "
            "libxcb-cursor0, libxcb-icccm4, libxcb-keysyms1 and libxcb-shape0."
        )
    return f"The window closed unexpectedly (status {status}: {last_line})."
