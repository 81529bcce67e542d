"""This reads folders as people leave them, with any letter case, stray files and numbers without leading zeros."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from platformdirs import user_data_path

from nelu3d.core.errors import Refusal

_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".gz", ".tgz")


def expand_home(path: Path | str) -> Path:
    """Replace ~ with the home folder. Unlike pathlib, this leaves a name such as ~backup as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def numeric_order(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.lower()))]


def list_entries(folder: Path) -> list[Path]:
    """Return what a folder holds, in numeric order, without hidden files and the litter of zip tools."""
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "@eaDir"))]
    except NotADirectoryError as error:
        remedy = "Unpack it first." if folder.suffix.lower() in _ARCHIVES else "Name the folder that holds the files."
        raise Refusal(f"{folder} is not a folder.", remedy) from error
    except OSError as error:
        raise Refusal(f"Cannot open the folder {folder}: {error.strerror or error}.", "Check the path.") from error
    return sorted(paths, key=lambda path: numeric_order(path.name))


def find_named(paths: Collection[Path], stem: str, suffixes: Iterable[str] = ("",)) -> Path | None:
    """Return the one path with this name, in any letter case."""
    names = {stem + suffix for suffix in suffixes}
    found = [path for path in paths if path.name.lower() in names]
    if len(found) > 1:
        raise Refusal(f"{found[0].parent} holds both {found[0].name} and {found[1].name}. Remove one of them.")
    if found:
        return found[0]
    for path in paths:  # Windows hides the ending that an editor adds
        if path.stem.lower() in names and (inner := Path(path.stem).suffix) and path.suffix.lower() in (".txt", inner):
            raise Refusal(
                f"{path} has two file extensions, and Windows may hide the second.", f"Rename it to {path.stem}."
            )
    return None


def missing_error(folder: Path, what: str, remedy: str, holds_it: Callable[[Path], object]) -> Refusal:
    """Unpacking an archive often leaves what is wanted one folder further down."""
    below = [path for path in list_entries(folder) if path.is_dir()]
    if len(below) == 1 and holds_it(below[0]):
        remedy = f"Did you mean {below[0]}?"
    return Refusal(f"{folder} holds no {what}.", remedy)


def workspace_home(home: Path | str | None = None) -> Path:
    return expand_home(home or os.environ.get("NELU3D_HOME") or user_data_path("nelu3d", appauthor=False)).resolve()
