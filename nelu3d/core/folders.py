"""Folders as people and operating systems leave them: any letter case, litter, numbers without leading zeros."""

import re
from collections.abc import Iterable
from pathlib import Path

from nelu3d.core.errors import Refusal


def numeric_order(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.lower()))]


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in numeric order, without hidden files and the litter of zip tools."""
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "@eaDir"))]
    except OSError as error:
        raise Refusal(f"Cannot open the folder {folder}: {error.strerror or error}. Check the path.") from error
    return sorted(paths, key=lambda path: numeric_order(path.name))


def named(paths: Iterable[Path], stem: str, suffixes: Iterable[str] = ("",)) -> Path | None:
    """The one path with this name, in any letter case."""
    names = {stem + suffix for suffix in suffixes}
    found = [path for path in paths if path.name.lower() in names]
    if len(found) > 1:
        raise Refusal(f"{found[0].parent} holds both {found[0].name} and {found[1].name}. Remove one of them.")
    return found[0] if found else None
