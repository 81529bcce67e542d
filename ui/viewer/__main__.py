"""The process that `show_result` starts."""

import sys
from pathlib import Path

from nelu3d.ui.qt.shell import run
from nelu3d.ui.viewer.standalone import ViewerWindow

run(lambda: ViewerWindow(Path(sys.argv[1])))
