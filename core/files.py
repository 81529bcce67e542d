"""Atomic output: a file or folder appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from core.errors import Refusal


def require_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise Refusal(f"{path} already exists. Choose another name, or replace it with --force.")


@contextmanager
def atomic(path: Path, force: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`. The file or folder made there takes its place when the block succeeds."""
    require_free(path, force)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
        try:
            draft = scratch / path.name
            yield draft
            require_free(path, force)
            if path.is_dir() or (path.exists() and draft.is_dir()):
                path.rename(scratch / f"{path.name}.replaced")
            draft.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise Refusal(f"Cannot write {path}: {error.strerror or error}. Check the disk and its permissions.") from error
