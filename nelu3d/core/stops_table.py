"""stops.csv, as programs write it and as spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.json_files import read_bytes

UNITS_MM = {"": 1.0, "mm": 1.0, "um": 0.001, "μm": 0.001, "cm": 10.0, "m": 1000.0, "in": 25.4, "inch": 25.4}
_NUMBER = re.compile(r"([-+]?[\d.,' ]*\d[.,]?(?:e[-+]?\d+)?) *([^\W\d]*)")


def folder_key(name: str) -> str:
    """The same for every spelling of a folder's name: spreadsheets turn 003 into 3, or into 3.0."""
    name = unicodedata.normalize("NFKC", name).strip(" \t'=\"/\\").lower()
    return str(int(number[1])) if (number := re.fullmatch(r"(\d+)(?:[.,]0+)?", name)) else name


def read_positions(path: Path, folders: Iterable[str]) -> dict[str, float]:
    """Positions in millimetres by `folder_key`. Rows that name none of `folders` are titles, notes or deleted stops."""
    text = unicodedata.normalize("NFKC", read_bytes(path).decode("utf-8-sig", "replace"))
    rows, header_line, folder_column, position_column, unit = _table(text, path)
    keys, width = set(map(folder_key, folders)), len(rows[header_line])
    positions: dict[str, float] = {}
    for line, row in enumerate(rows[header_line + 1 :], header_line + 2):
        cells = row + [""] * width
        key, cell = folder_key(cells[folder_column]), cells[position_column].strip()
        if key not in keys or not cell:
            continue
        where = f"Line {line} of {path}"
        if position_column == width - 1 and cells[width].strip().isdigit():
            raise Refusal(f"{where} has more cells than the header. Write {cell}.{cells[width]} with a decimal point.")
        position_mm = _millimetres(cell, unit, where)
        if positions.setdefault(key, position_mm) != position_mm:
            raise Refusal(f"{where} gives the folder {cells[folder_column]} a second position. Remove the wrong row.")
    if len(rows) > header_line + 1 and keys and not positions and any(map(any, rows[header_line + 1 :])):
        raise Refusal(f"{path} gives no position for any of the sweep's folders. Correct it, or remove it.")
    return positions


def write_positions(path: Path, positions_mm: dict[str, float]) -> None:
    rows = [(name, f"{position:.5f}") for name, position in positions_mm.items()]
    with atomic(path, force=True) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("folder", "position_mm"), *rows])


def _table(text: str, path: Path) -> tuple[list[list[str]], int, int, int, str]:
    """The rows, the header's row, the two columns and the unit. The right separator is the one that gives a header."""
    for separator in ",;\t|":
        try:
            rows = list(csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        for index, row in enumerate(rows):
            names = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
            units = {i: name.removeprefix("position") for i, name in enumerate(names) if name.startswith("position")}
            units = {i: unit for i, unit in units.items() if unit in UNITS_MM}
            if "folder" in names and len(units) > 1:
                raise Refusal(f"{path} has more than one column of positions. Keep one.")
            if "folder" in names and units:
                return rows, index, names.index("folder"), *units.popitem()
    raise Refusal(f"{path} has no header row with folder and position_mm. Add one, and save the file as CSV in UTF-8.")


def _millimetres(cell: str, column_unit: str, where: str) -> float:
    """The last point or comma is the decimal mark. A thousands mark misread as one disagrees with the markers."""
    match = _NUMBER.fullmatch(cell.lower().replace("\N{MINUS SIGN}", "-").lstrip("'"))
    if match and match[2] in UNITS_MM:
        digits = re.sub("[' ]", "", match[1])
        if "," in digits and "." in digits:
            digits = digits.replace(min(",.", key=digits.rfind), "")
        digits = digits.replace(",", ".")
        if digits.count(".") <= 1 and math.isfinite(float(digits)):
            return float(digits) * UNITS_MM[match[2] or column_unit]
    raise Refusal(f"{where} gives the position as {cell!r}. Write a number of millimetres, such as 12.5.")
