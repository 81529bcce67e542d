"""One program at a time uses a rig, and leaves a log."""

import logging
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nelu3d.core.errors import Refusal
from nelu3d.core.version import VERSION
from nelu3d.scanner.workspace.workspace import RigFile, Workspace


@contextmanager
def holding_rig(workspace: Workspace, file: RigFile) -> Iterator[Path]:
    """Lock the rig, start its log, and yield the log's path."""
    with ExitStack() as stack:
        locks = workspace.home / "locks"
        try:
            locks.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(locks / f"{file.key}.lock", timeout=0, thread_local=False))
            log_file = workspace.unused("logs", f"_{file.key}.log")
            stack.enter_context(logging_to(log_file))
        except Timeout:
            raise Refusal(f"Another program is using the rig {file.name}.", "Close it, or let it finish.") from None
        except OSError as error:
            raise Refusal(
                f"Cannot write in the workspace {workspace.home}: {error.strerror}.",
                "Check the disk and its permissions, or choose another folder with NELU3D_HOME.",
            ) from error
        yield log_file


def capture_lock(scan_folder: Path) -> FileLock:
    """Whoever takes the views of a whole object holds this, so that the scan is not moved meanwhile."""
    return FileLock(scan_folder.parents[1] / "locks" / f"scan-{scan_folder.name}.lock", timeout=0, thread_local=False)


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported by whatever saves the frames, and in better words."""


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = _LogFile(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("nelu3d")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.info("nelu3d %s, Python %s on %s", VERSION, platform.python_version(), platform.system())
    try:
        yield
    finally:
        logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()
