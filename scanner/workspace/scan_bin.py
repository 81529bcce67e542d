"""The workspace's bin. A scan in it is whole, and can be restored, until the bin is emptied."""

import shutil
import uuid

from filelock import Timeout

from nelu3d.core.errors import Refusal
from nelu3d.core.files import move
from nelu3d.scanner.workspace.history import Scan, find_named, search
from nelu3d.scanner.workspace.rig_lock import capture_lock
from nelu3d.scanner.workspace.workspace import Workspace

_BIN = "bin"
_DELETING = ".deleting-"  # which hides a scan, so that half of one is never restored


def binned(workspace: Workspace, words: str = "") -> list[Scan]:
    return search(workspace.home / _BIN, words)


def binned_scan(workspace: Workspace, name: str) -> Scan:
    if scan := find_named(binned(workspace), name):
        return scan
    raise Refusal(f"The bin holds no scan named {name}.", "Look its name up in the list of the bin.")


def is_binned(scan: Scan) -> bool:
    return scan.folder.parent.name == _BIN


def move_to_bin(workspace: Workspace, scan: Scan) -> Scan:
    if not scan.is_whole:  # a single scan appears only once it is complete
        return _move(workspace, scan, _BIN)
    try:
        with capture_lock(scan.folder):
            return _move(workspace, scan, _BIN)
    except Timeout:
        raise Refusal(f"The views of {scan.title} are still being taken.", "Finish that scan, or close it.") from None


def restore(workspace: Workspace, scan: Scan) -> Scan:
    return _move(workspace, scan, "scans")


def empty_bin(workspace: Workspace) -> int:
    """Delete the scans that it lists for good, and return how many there were. Anything else in its folder stays."""
    scans, home = binned(workspace), workspace.home / _BIN
    try:
        for scan in scans:
            move(scan.folder, home / f"{_DELETING}{uuid.uuid4().hex[:8]}")
        for folder in list(home.glob(f"{_DELETING}*")):  # with any that a killed run left
            shutil.rmtree(folder)
    except OSError as error:
        raise Refusal(f"Cannot delete {error.filename}: {error.strerror}.", "Close whatever has it open.") from error
    return len(scans)


def _move(workspace: Workspace, scan: Scan, kind: str) -> Scan:
    folder = workspace.free_path(kind, scan.name)
    try:
        folder.parent.mkdir(exist_ok=True)
        return Scan.open(move(scan.folder, folder))
    except OSError as error:
        raise Refusal(f"Cannot move {scan.folder}: {error.strerror}.", "Close whatever has it open.") from error
