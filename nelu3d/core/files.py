"""Atomic output: a file or folder appears whole or not at all, even if the power fails."""

import os
import platform
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from nelu3d.core.errors import Action, Refusal

_PARTIAL = ".partial-"
_SET_ASIDE = f"{_PARTIAL}old"  # within a scratch folder: the output that is being replaced
# A shared drive may hold the live drafts of other computers, whose process numbers mean nothing here.
_MADE_HERE = f"{_PARTIAL}{zlib.crc32(os.fsencode(platform.node() + sys.platform)):08x}-"


def safe_name(text: str) -> str:
    """A user's words as a file name that every system accepts."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]', "-", text)[:80].strip(" .") or "scan"


def share_folder(source: Path, target: Path) -> None:
    """A copy that takes no room, made of hard links. Our files are replaced and never rewritten, so that is safe."""

    def link(original: str, copy: str) -> None:
        try:
            os.link(original, copy)
        except OSError:  # FAT and some network drives have no links, and NTFS allows 1,023 to a file
            shutil.copy2(original, copy)

    flush(shutil.copytree(source, target, copy_function=link))


def require_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise Refusal(f"{path} already exists.", "Choose another name, or replace it.", Action.overwrite)


@contextmanager
def atomic(path: Path, force: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `path`. The file or folder made there takes its place when the block succeeds."""
    outermost = not any(part.startswith(_PARTIAL) for part in path.parts)  # or else another draft flushes this one
    if outermost:
        _discard_abandoned(path.parent.absolute())
    require_free(path, force)
    try:
        new_folders = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f"{_MADE_HERE}{os.getpid()}-", dir=path.parent))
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
            _discard(scratch)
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
    if path.is_dir() or (path.exists() and draft.is_dir()):  # one rename cannot do this
        (draft.parent / _SET_ASIDE).mkdir()
        path.rename(draft.parent / _SET_ASIDE / path.name)
    draft.replace(path)


def _discard(scratch: Path) -> None:
    """Delete a scratch folder. An output that was set aside for a draft that never arrived is put back first."""
    with suppress(OSError):
        if (set_aside := scratch / _SET_ASIDE).is_dir():
            for old in set_aside.iterdir():
                if not (scratch.parent / old.name).exists():
                    old.rename(scratch.parent / old.name)
            set_aside.rename(f"{set_aside}-done")  # so that a half-deleted output is never put back
        shutil.rmtree(scratch, ignore_errors=True)


@lru_cache(maxsize=4)  # a sequence writes thousands of results into one folder, which is searched once
def _discard_abandoned(folder: Path) -> None:
    """Clear away what this computer's killed programs left in a folder."""
    with suppress(OSError):
        for scratch in folder.glob(f"{_MADE_HERE}*"):
            import psutil

            owner = re.match(r"(\d{1,9})-", scratch.name.removeprefix(_MADE_HERE))
            if owner and not psutil.pid_exists(int(owner[1])):
                _discard(scratch)


def _flush_names(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network drives cannot open or flush a folder
        _sync(folder, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
