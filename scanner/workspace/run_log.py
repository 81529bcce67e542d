"""The log that every use of a rig leaves in the workspace."""

import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nelu3d.core.version import VERSION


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
