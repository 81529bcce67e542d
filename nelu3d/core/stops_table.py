"""stops.csv, as programs write it and as spreadsheets save it."""

from collections.abc import Iterable
from pathlib import Path

from nelu3d.core.errors import Refusal
from nelu3d.core.tables import folder_key, number_in, read_table, write_table

UNITS_MM = {"": 1.0, "mm": 1.0, "um": 0.001, "μm": 0.001, "cm": 10.0, "m": 1000.0, "in": 25.4, "inch": 25.4}


def read_positions(path: Path, folders: Iterable[str]) -> dict[str, float]:
    """Positions in millimetres by `folder_key`. Rows that name none of `folders` are titles, notes or deleted stops."""
    table = read_table(path, "position", UNITS_MM, "folder and position_mm")
    keys, positions = set(map(folder_key, folders)), dict[str, float]()
    for where, cells in table.rows_for(keys):
        position_mm = number_in(cells[table.quantity], UNITS_MM, table.unit)
        if position_mm is None:
            raise Refusal(
                f"{where} gives the position as {cells[table.quantity]!r}.",
                "Write a number of millimetres, such as 12.5.",
            )
        if positions.setdefault(folder_key(cells["folder"]), position_mm) != position_mm:
            raise Refusal(f"{where} gives the folder {cells['folder']} a second position.", "Remove the wrong row.")
    if keys and not positions and any(map(any, table.rows)):
        raise Refusal(f"{path} gives no position for any of the sweep's folders.", "Correct it, or remove it.")
    return positions


def write_positions(path: Path, positions_mm: dict[str, float]) -> None:
    write_table(path, [("folder", "position_mm"), *((name, f"{mm:.5f}") for name, mm in positions_mm.items())])
