"""The workspace's bin. A scan in it is whole, and can be restored, until the bin is emptied."""

import shutil

from nelu3d.core.errors import Refusal
from nelu3d.scanner.workspace.history import Scan, find_named, search
from nelu3d.scanner.workspace.workspace import Workspace

_BIN = "bin"


def binned(workspace: Workspace, words: str = "") -> list[Scan]:
    return search(workspace.home / _BIN, words)


def binned_scan(workspace: Workspace, name: str) -> Scan:
    if scan := find_named(binned(workspace), name):
        return scan
    raise Refusal(f"The bin holds no scan named {name}.", "Look its name up in the list of the bin.")


def is_binned(scan: Scan) -> bool:
    return scan.folder.parent.name == _BIN


def move_to_bin(workspace: Workspace, scan: Scan) -> Scan:
    return _move(workspace, scan, _BIN)


def restore(workspace: Workspace, scan: Scan) -> Scan:
    return _move(workspace, scan, "scans")


def empty_bin(workspace: Workspace) -> int:
    """Delete the scans in it for good, and return how many there were."""
    scans = binned(workspace)
    for scan in scans:
        try:
            shutil.rmtree(scan.folder)
        except OSError as error:
            raise Refusal(f"Cannot delete {scan.folder}: {error.strerror}.", "Close whatever has it open.") from error
    return len(scans)


def _move(workspace: Workspace, scan: Scan, kind: str) -> Scan:
    folder = workspace.free_path(kind, scan.name)
    try:
        folder.parent.mkdir(exist_ok=True)
        return Scan.open(scan.folder.rename(folder))
    except OSError as error:
        raise Refusal(f"Cannot move {scan.folder}: {error.strerror}.", "Close whatever has it open.") from error
