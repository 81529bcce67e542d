"""A whole object's views are a folder of scans, with the table's angles and the bare table if they are known."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nelu3d.core.capture import is_capture
from nelu3d.core.errors import Refusal
from nelu3d.core.folders import find_named, list_entries
from nelu3d.core.limits import require_count
from nelu3d.core.tables import folder_key, parse_number, read_table, write_table

TABLE, EMPTY = "views.csv", "empty"
MAX_VIEWS = 400
_UNITS_DEG = {"": 1.0, "°": 1.0, "deg": 1.0, "degree": 1.0, "degrees": 1.0, "rad": math.degrees(1)}
_MAX_NAMED = 8


@dataclass(frozen=True)
class ViewLabel:
    """The views of one placement differ only by the table's angle, which may count either way."""

    name: str  # of its folder
    placement: str = ""
    angle_deg: float | None = None

    def on_another_side_than(self, other: "ViewLabel") -> bool:
        """The answer rests on the labels alone. Placement 2-1 is placement 2, after the table had lost its zero."""
        one, two = (re.sub(r"^(\d+)-\d+$", r"\1", label.placement) for label in (self, other))
        return bool(one and two) and one != two


def read_labels(folder: Path) -> list[ViewLabel]:
    """List the views in order. A numbered folder counts even without photographs, so that their loss is reported."""
    if is_capture(folder):
        raise Refusal(f"{folder} is a single scan.", "Name the folder that holds the views: 000, 001 and so on.")
    paths = list_entries(folder)
    scans = [path for path in paths if path.is_dir() and path.name.lower() != EMPTY]
    names = [path.name for path in scans if path.name.isdecimal() or is_capture(path)]
    if not names:
        raise Refusal(f"{folder} holds no views.", "Name the folder that holds one scan for each: 000, 001 and so on.")
    require_count(len(names), MAX_VIEWS, "views", str(folder))
    path = find_named(paths, TABLE)
    turns = _read_turns(path, names) if path else {}
    return [ViewLabel(name, *turns.get(folder_key(name), ("", None))) for name in names]


def write_labels(folder: Path, labels: Sequence[ViewLabel]) -> None:
    rows = [(one.name, one.placement, "" if one.angle_deg is None else f"{one.angle_deg:.4f}") for one in labels]
    write_table(folder / TABLE, [("folder", "placement", "angle_deg"), *rows])


def describe_views(names: Sequence[str]) -> str:
    """Name views within a sentence, as "view 003" or "views 003, 004 and 005"."""
    if len(names) > _MAX_NAMED:
        names = [*names[: _MAX_NAMED - 1], f"{len(names) - _MAX_NAMED + 1} more"]
    return f"views {', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else f"view {names[0]}"


def _read_turns(path: Path, names: Sequence[str]) -> dict[str, tuple[str, float | None]]:
    """Read placements and angles by `folder_key`. A view with no row or angle is placed by its shape and order."""
    table = read_table(path, "angle", _UNITS_DEG, "folder, placement and angle_deg")
    turns: dict[str, tuple[str, float | None]] = {}
    for where, cells in table.rows_for(set(map(folder_key, names)), also_blank=True):
        angle_deg = parse_number(cells[table.quantity], _UNITS_DEG, table.unit)
        if angle_deg is None and cells[table.quantity]:
            raise Refusal(
                f"{where} gives the angle as {cells[table.quantity]!r}.", "Write a number of degrees, such as 22.5."
            )
        turn = folder_key(cells.get("placement", "")), angle_deg
        key = folder_key(cells["folder"])
        if turns.get(key, turn)[1] is None or key not in turns:
            turns[key] = turn
        elif angle_deg is not None and turns[key] != turn:
            raise Refusal(
                f"{where} gives the folder {cells['folder']} two different placements or angles.",
                "Remove the wrong row.",
            )
    return turns
