"""A file or folder appears whole or not at all, and a replacement that is cut short is undone."""

import errno
import os
import platform
import re
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

from nelu3d.core.errors import Refusal
from nelu3d.core.outputs import FolderKind, Kind, require_free, writing_to

_PARTIAL = ".partial-"
# Within a scratch folder: the files that are being replaced, and the names of those that take their place.
_SET_ASIDE, _ARRIVING = f"{_PARTIAL}old", f"{_PARTIAL}new"
# A shared drive may hold the live drafts of other computers, whose process numbers mean nothing here.
_MADE_HERE = f"{_PARTIAL}{zlib.crc32(os.fsencode(platform.node() + sys.platform)):08x}-"
_KEPT = f"{_PARTIAL}kept"  # marks a scratch folder that holds the only copy of something
_PAUSES_S = 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6
Outcome = TypeVar("Outcome")


def move(source: Path, target: Path) -> Path:
    """Rename a file or a folder, over any file of that name."""
    _with_retries(partial(source.replace, target))
    return target


def _with_retries(action: Callable[[], Outcome]) -> Outcome:
    """On Windows, virus scanners and the indexer hold a new file for a moment."""
    for pause_s in _PAUSES_S:
        with suppress(PermissionError):
            return action()
        time.sleep(pause_s)
    return action()


def safe_name(text: str) -> str:
    """Turn a user's words into a file name that every system accepts."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]', "-", text)[:80].strip(" .") or "scan"


def share_folder(source: Path, target: Path) -> None:
    """Copy with hard links, which take no room. That is safe because our files are replaced, never rewritten."""

    def link(original: str, copy: str) -> None:
        try:
            os.link(original, copy)
        except OSError:  # FAT and some network drives have no links, and NTFS allows 1,023 to a file
            shutil.copy2(original, copy)

    flush(shutil.copytree(source, target, copy_function=link))


@contextmanager
def atomic(path: Path, force: bool = False, kind: Kind | None = None, only_copy: bool = False) -> Iterator[Path]:
    """Yield a hidden path. The file or folder made there takes the place of `path` when the block succeeds.

    A link is followed. `require_free` says what may be replaced; all else in a folder stays as it is.
    A finished draft that is the `only_copy` of its photographs is kept, even if it cannot take its place.
    """
    with writing_to(path):
        target = Path(os.path.realpath(path))
        outermost = not any(part.startswith(_PARTIAL) for part in path.parts)  # or else another draft flushes this one
        within = isinstance(kind, FolderKind) and target.is_dir()
        home = target if within else target.parent
        if outermost:
            _discard_abandoned(home)
        require_free(path, force, kind)
        new_folders = [folder for folder in target.parents if not folder.exists()]
        home.mkdir(parents=True, exist_ok=True)
        scratch = home / f"{_MADE_HERE}{os.getpid()}-{uuid.uuid4().hex[:8]}"
        scratch.mkdir()  # what is made under mkdtemp's folder stays private on Windows, even once it is moved
        draft, kept = scratch / (path.name or "output"), False
        try:
            yield draft
            kept = only_copy and outermost
            if outermost:
                flush(draft)
            replaced = require_free(path, force, kind)
            if within:
                _exchange(draft, [old.relative_to(path) for old in replaced])
            else:
                if target.is_file():
                    with suppress(OSError):  # some drives keep no permissions
                        shutil.copymode(target, draft)
                move(draft, target)
            kept = False
            if outermost:
                for folder in (home, *(folder.parent for folder in new_folders)):
                    _flush_names(folder)
        except (OSError, Refusal) as error:
            if not kept:
                raise
            raise Refusal(
                f"Cannot write {path}: {error.cause if isinstance(error, Refusal) else f'{error.strerror}.'}",
                f"The photographs are safe in {draft}. Close whatever holds them, and move that folder there.",
            ) from error
        finally:
            if kept:
                with suppress(OSError):
                    (scratch / _KEPT).touch()
            else:
                _discard(scratch)
            for folder in new_folders:
                with suppress(OSError):  # it holds the output, unless that failed
                    folder.rmdir()


def flush(path: Path) -> None:
    """Wait until a file, or all of a folder, is on the disk. Doing so while a draft grows leaves `atomic` no wait."""
    if path.is_dir():
        for entry in path.iterdir():
            flush(entry)
        _flush_names(path)
    else:
        _sync(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)


def _exchange(draft: Path, leaving: list[Path]) -> None:
    """Swap the draft's files into the folder that holds its scratch. All old files leave before a new one arrives."""
    scratch, folder = draft.parent, draft.parents[1]
    (scratch / _SET_ASIDE).mkdir()
    for name in dict.fromkeys(_up_to_link(folder, name) for name in leaving):
        (scratch / _SET_ASIDE / name).parent.mkdir(parents=True, exist_ok=True)
        _with_retries(partial((folder / name).rename, scratch / _SET_ASIDE / name))
    for emptied in sorted({parent for name in leaving for parent in name.parents[:-1]}, reverse=True):
        with suppress(OSError):  # it holds something of the user's
            (folder / emptied).rmdir()
    arriving = list(_list_arrivals(draft, folder, Path()))
    (scratch / _ARRIVING).write_bytes(b"\0".join(map(os.fsencode, arriving)))
    flush(scratch / _ARRIVING)
    for name in arriving:
        move(draft / name, folder / name)
    _flush_names(folder)
    done = scratch / f"{_SET_ASIDE}-done"
    _with_retries(partial((scratch / _SET_ASIDE).rename, done))  # from here on nothing is put back


def _up_to_link(folder: Path, name: Path) -> Path:
    """What lies behind a link within an output belongs elsewhere, so only the link goes."""
    return next((parent for parent in name.parents[-2::-1] if (folder / parent).is_symlink()), name)


def _list_arrivals(draft: Path, folder: Path, within: Path) -> Iterator[Path]:
    # A folder is known by its JSON file, which therefore comes last.
    for new in sorted((draft / within).iterdir(), key=lambda new: new.suffix == ".json"):
        name = within / new.name
        if new.is_dir() and (folder / name).is_dir() and not (folder / name).is_symlink():
            yield from _list_arrivals(draft, folder, name)
        elif os.path.lexists(folder / name):
            raise FileExistsError(errno.EEXIST, f"it holds {name}, which is not part of the earlier output")
        else:
            yield name


def _discard(scratch: Path) -> None:
    """Delete a scratch folder. If it was exchanging files, the new ones go and the old ones are put back first."""
    folder, set_aside = scratch.parent, scratch / _SET_ASIDE
    with suppress(OSError):
        if set_aside.is_dir():
            if (scratch / _ARRIVING).exists():
                draft = next(path for path in scratch.iterdir() if not path.name.startswith(_PARTIAL))
                for name in map(os.fsdecode, filter(None, (scratch / _ARRIVING).read_bytes().split(b"\0"))):
                    if (folder / name).exists() and not (draft / name).exists():
                        (folder / name).rename(draft / name)
                (scratch / _ARRIVING).unlink()
            for old in [path for path in set_aside.rglob("*") if path.is_symlink() or path.is_file()]:
                if not os.path.lexists(place := folder / old.relative_to(set_aside)):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    old.rename(place)
        shutil.rmtree(scratch, ignore_errors=True)


@lru_cache(maxsize=4)  # a sequence writes thousands of results into one folder, which is searched once
def _discard_abandoned(folder: Path) -> None:
    """Clear away what this computer's killed programs left in a folder."""
    with suppress(OSError):
        for scratch in folder.glob(f"{_MADE_HERE}*"):
            import psutil

            owner = re.match(r"(\d{1,9})-", scratch.name.removeprefix(_MADE_HERE))
            if owner and not psutil.pid_exists(int(owner[1])) and not (scratch / _KEPT).exists():
                _discard(scratch)


def _flush_names(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network drives cannot open or flush a folder
        _sync(folder, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags) if path.is_dir() else _with_retries(partial(os.open, path, flags))
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
