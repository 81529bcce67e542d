"""Workspaces as earlier versions wrote them. Never make one again: a new format gets an archive of its own.

Format 1 holds the virtual rig `small` (320 x 240), a calibration without its sweep, a scan of the 80 mm sphere with its
result, and a verification's record and report. Format 2 holds the same rig with three finer patterns, a scan of the
sphere with its result, and a scan of the metal corner that took the finer patterns.
"""

import shutil
from pathlib import Path

from nelu3d import Workspace

RIG = "small"


def stored_workspace(folder, format_version=1):
    shutil.unpack_archive(Path(__file__).with_name(f"workspace-format-{format_version}.zip"), folder)
    return Workspace(folder)
