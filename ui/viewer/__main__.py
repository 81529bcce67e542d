"""The process that `show_result` starts."""

import sys
from pathlib import Path

from nelu3d.ui.viewer.alone import ViewerWindow

ViewerWindow(Path(sys.argv[1])).run()
