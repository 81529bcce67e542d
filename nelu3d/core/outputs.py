"""An output may replace only the files of an earlier output of its own kind, and never an input."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.folders import list_entries


@dataclass(frozen=True)
class FolderKind:
    name: str  # with its article
    files: Callable[[Path], Iterable[Path]]  # those that such an output put in this folder; none if it is not one

    @classmethod
    def marked(cls, name: str, *names: str, marker: Callable[[Path], bool]) -> "FolderKind":
        """This kind's files have fixed names. `marker` tells it from a user's folder that has some of those names."""
        return cls(name, lambda folder: find_files(folder, names) if marker(folder) else [])


@dataclass(frozen=True)
class FileKind:
    name: str  # with its article
    suffixes: tuple[str, ...]
    signature: bytes = b""  # within its first kilobyte, to know one that has another ending

    def includes(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(1024)
        return not start or path.suffix.lower() in self.suffixes or bool(self.signature and self.signature in start)


Kind = FolderKind | FileKind
CALIBRATION = FileKind("a calibration", (".nelu",), b'{"__metadata__":')
PDF = FileKind("a PDF", (".pdf",), b"%PDF-")


def find_files(folder: Path, names: Iterable[str]) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()]


def require_free(path: Path, force: bool, kind: Kind | None = None, inputs: Iterable[Path | str] = ()) -> list[Path]:
    """Refuse now what writing would refuse after the work. Returns the files that would be replaced.

    With no `kind`, any one file may be replaced and no folder: that is for names which no user chooses.
    """
    with writing_to(path):
        _require_writable(path)
        if not path.exists() or (path.is_dir() and isinstance(kind, FolderKind) and not list_entries(path)):
            return []
        replaced = _list_replaceable(path, kind)
        for source in map(Path, inputs):
            if source.is_file() and any(source.samefile(old) for old in replaced if old.exists()):
                raise Refusal(f"Writing {path} would replace its own input, {source}.", "Choose another name.")
    if not force:
        raise Refusal(f"{path} already exists.", "Choose another name.", Action.overwrite)
    return replaced


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Check the name, the disk and its permissions."
        raise Refusal(f"Cannot write {path}: {error.strerror or error}.", remedy) from error


def _list_replaceable(path: Path, kind: Kind | None) -> list[Path]:
    if isinstance(kind, FolderKind):
        if path.is_dir() and (files := list(kind.files(path))):
            return files
    elif path.is_dir():
        example = f"a name such as {path / ('name' + kind.suffixes[0])}" if kind else "another name"
        raise Refusal(f"{path} is a folder, but {kind.name if kind else 'this'} is one file.", f"Choose {example}.")
    elif not kind or kind.includes(path):
        return [path]
    raise Refusal(f"{path} exists and is not {kind.name}, so it will not be replaced.", "Choose another name.")


def _require_writable(path: Path) -> None:
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise Refusal(f"{path} is a link that leads back to itself.", "Remove it, or choose another name.")
    folder = next((folder for folder in target.parents if folder.exists()), None)
    if folder is None:
        raise Refusal(f"Cannot write {path}: there is no drive {target.anchor}.", "Connect it, or choose another.")
    if not folder.is_dir():
        raise Refusal(f"Cannot write {path}: {folder} is a file, not a folder.", "Choose another name.")
    for name in target.relative_to(folder).parts:
        (folder / name).exists()  # raises if the disk cannot hold such a name, except on Windows
        if os.name == "nt" and (len(name) > 255 or set(name) & set('<>:"|?*')):
            raise Refusal(f"Windows cannot name a file {name}.", 'Use at most 255 letters, and none of < > : " | ? *')
    folder = target if target.is_dir() else folder
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Refusal(f"Cannot write {path}: you may not write in {folder}.", "Choose another folder.")
