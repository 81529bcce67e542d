"""One program at a time uses a rig, and leaves a log."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from nelu3d.core.errors import Refusal
from nelu3d.scanner.workspace.run_log import logging_to
from nelu3d.scanner.workspace.workspace import RigFile, Workspace


@contextmanager
def holding_rig(workspace: Workspace, file: RigFile) -> Iterator[Path]:
    """Yields the path of the log."""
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
