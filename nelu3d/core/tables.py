"""These tables have a row for each folder. They are read as programs write them and as spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.json_files import read_bytes
from nelu3d.core.limits import MAX_TEXT_MB

_NUMBER = re.compile(r"([-+]?[\d.,' ]*\d[.,]?(?:e[-+]?\d+)?) *([^\W\d]*|°)")


@dataclass(frozen=True)
class Table:
    path: Path
    first_line: int  # of the rows
    names: list[str]  # of the columns, in small letters and without punctuation
    rows: list[list[str]]
    quantity: str  # the name of the column of numbers
    unit: str  # with which that name ends

    def rows_for(self, keys: Collection[str], also_blank: bool = False) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the place in words, and the cells by column, of each row that gives one of these folders a number."""
        width = len(self.names)
        for line, row in enumerate(self.rows, self.first_line):
            padded, where = [cell.strip() for cell in row] + [""] * (width + 1), f"Line {line} of {self.path}"
            cells = dict(reversed(list(zip(self.names, padded, strict=False))))
            if folder_key(cells["folder"]) not in keys or not (also_blank or cells[self.quantity]):
                continue
            if self.names[-1] == self.quantity and padded[width].isdigit():
                raise Refusal(
                    f"{where} has more cells than the header.",
                    f"Write {cells[self.quantity]}.{padded[width]} with a decimal point.",
                )
            yield where, cells


def folder_key(name: str) -> str:
    """Normalise a folder's name, since spreadsheets turn 003 into 3, or into 3.0."""
    name = unicodedata.normalize("NFKC", name).strip(" \t'=\"/\\").lower()
    return str(int(number[1])) if (number := re.fullmatch(r"(\d+)(?:[.,]0+)?", name)) else name


def read_table(path: Path, quantity: str, units: Collection[str], header: str) -> Table:
    """The right separator is the one that gives a header with a folder and the quantity, in one of the units."""
    text = unicodedata.normalize("NFKC", read_bytes(path, MAX_TEXT_MB).decode("utf-8-sig", "replace"))
    for separator in ",;\t|":
        try:
            rows = list(csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        for index, row in enumerate(rows):
            names = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
            found = [name for name in names if name.startswith(quantity) and name.removeprefix(quantity) in units]
            if "folder" in names and len(found) > 1:
                raise Refusal(f"{path} has more than one column of {quantity}s.", "Keep one.")
            if "folder" in names and found:
                return Table(path, index + 2, names, rows[index + 1 :], found[0], found[0].removeprefix(quantity))
    raise Refusal(f"{path} has no header row with {header}.", "Add one, and save the file as CSV in UTF-8.")


def write_table(path: Path, rows: Iterable[Sequence[str]]) -> None:
    with atomic(path, force=True) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerows(rows)


def parse_number(cell: str, units: Mapping[str, float], column_unit: str) -> float | None:
    """The number is scaled by the cell's unit, or else by its column's. The last point or comma is the decimal mark.

    A thousands mark that is misread as one disagrees with the photographs.
    """
    match = _NUMBER.fullmatch(cell.lower().replace("\N{MINUS SIGN}", "-").lstrip("'"))
    if match and match[2] in units:
        digits = re.sub("[' ]", "", match[1])
        if "," in digits and "." in digits:
            digits = digits.replace(min(",.", key=digits.rfind), "")
        digits = digits.replace(",", ".")
        if digits.count(".") <= 1 and math.isfinite(float(digits)):
            return float(digits) * units[match[2] or column_unit]
    return None
