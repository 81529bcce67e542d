"""Atomic output: a file or folder appears whole or not at all, even if the power fails."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from core.errors import Refusal

_PARTIAL = ".partial-"


def require_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise Refusal(f"{path} already exists. Choose another name, or replace it with --force.")


@contextmanager
def atomic(path: Path, force: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`. The file or folder made there takes its place when the block succeeds."""
    require_free(path, force)
    outermost = not any(part.startswith(_PARTIAL) for part in path.parts)  # or else another draft flushes this one
    try:
        new_folders = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=path.parent))
        try:
            draft = scratch / path.name
            yield draft
            if outermost:
                flush(draft)
            require_free(path, force)
            _replace(path, draft)
            if outermost:
                for named in (path, *new_folders):
                    _flush_names(named.parent)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise Refusal(f"Cannot write {path}: {error.strerror or error}. Check the disk and its permissions.") from error


def flush(path: Path) -> None:
    """Wait until a file, or all of a folder, is on the disk. Doing so while a draft grows leaves `atomic` no wait."""
    if path.is_dir():
        for entry in path.iterdir():
            flush(entry)
        _flush_names(path)
    else:
        _sync(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)


def _replace(path: Path, draft: Path) -> None:
    if not (path.is_dir() or (path.exists() and draft.is_dir())):
        draft.replace(path)
        return
    replaced = path.rename(draft.with_name(f"{path.name}.replaced"))
    try:
        draft.replace(path)
    except BaseException:
        replaced.rename(path)
        raise


def _flush_names(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network drives cannot open or flush a folder
        _sync(folder, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
