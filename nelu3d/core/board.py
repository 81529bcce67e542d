"""A calibration board is a ChArUco board, a chessboard or a grid of circles.

Its frame has x along the columns, y along the rows and z into the paper. The origin is the outer corner of the first
square. A circle lies in the middle of a square that is not printed.
"""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from nelu3d.core.json_files import read_json, validate_model, write_json

_SPELLINGS = {"chessboard": "chess|checker|chequer", "circles": "circle|dot"}
_MIN_SQUARE_MM = 0.1  # this or less was given in metres, as OpenCV's examples do
_PRINT_SCALES = (0.45, 2.2)  # two paper sizes down or up
_MAX_STRETCH = 0.05  # between the two directions
_ONLY_FOR = {
    "charuco": {"dictionary", "marker_mm", "border", "legacy", "first_id"},
    "circles": {"asymmetric", "circle_mm"},
}


class Board(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    type: Literal["charuco", "chessboard", "circles"] = Field("charuco", description="What is printed on the board.")
    dictionary: str = Field("DICT_4X4_250", description="The markers' ArUco dictionary.")
    columns: int = Field(
        ge=3, le=200, description="Squares across the board, or circles in a row. Print it with nelu3d board."
    )
    rows: int = Field(ge=3, le=200, description="Squares down the board, or rows of circles.")
    square_mm: float = Field(gt=0, description="The side of one square, or the distance between rows of circles.")
    marker_mm: float | None = Field(None, gt=0, description="The side of one marker.")
    border: int = Field(2, ge=0, description="Rings of printed squares around the white middle.")  # 0 prints them all
    legacy: bool = Field(False, description="True for a board with an even number of rows that OpenCV before 4.6 drew.")
    first_id: int | None = Field(None, ge=0, description="The id of the first marker, if it is not 0.")
    # A row's circles are then twice square_mm apart, and every second row is shifted by half that.
    asymmetric: bool = Field(False, description="True for a grid of circles in which every second row is shifted.")
    circle_mm: float | None = Field(None, gt=0, description="The diameter of the circles to print.")
    # Circles are measured from the first centre to the last.
    measured_width_mm: float | None = Field(
        None, gt=0, description="The width across all the columns, measured on the print."
    )
    measured_height_mm: float | None = Field(
        None, gt=0, description="The height down all the rows, measured on the print."
    )

    @model_validator(mode="before")
    @classmethod
    def _normalise_type(cls, data: object) -> object:
        if not (isinstance(data, dict) and isinstance(data.get("type"), str)):
            return data
        typed = data["type"].strip().lower()
        name = next((name for name, spellings in _SPELLINGS.items() if re.search(spellings, typed)), typed)
        staggered = {"asymmetric": True} if name == "circles" and re.search("asym|acircle", typed) else {}
        return staggered | data | {"type": name} | ({} if name == "charuco" else {"border": 0})

    @field_validator("dictionary")
    @classmethod
    def _normalise_dictionary(cls, name: str) -> str:
        return "DICT_" + name.strip().upper().removeprefix("DICT_")

    @field_validator("square_mm", "marker_mm", "circle_mm", "measured_width_mm", "measured_height_mm", mode="before")
    @classmethod
    def _normalise_length(cls, length: object) -> object:
        return length.replace(",", ".").removesuffix("mm").strip() if isinstance(length, str) else length

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.type == "charuco" and self.marker_mm is None:
            raise ValueError('marker_mm is missing; for a board with no markers, set type to "chessboard" or "circles"')
        if self.type == "circles" and self.diameter_mm >= self.square_mm:
            raise ValueError("circle_mm must be smaller than square_mm")
        if self.type == "charuco" and self.marker_share >= 1:
            raise ValueError("marker_mm must be smaller than square_mm")
        if 2 * self.border >= min(self.columns, self.rows):
            raise ValueError("border leaves no white middle; use 0 for a board that is printed all over")
        return self

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        """With no stage, nothing else would show a wrong size, and every scan would have it."""
        if self.square_mm <= _MIN_SQUARE_MM:
            raise ValueError(f"square_mm is {self.square_mm:g}, which looks like metres; give millimetres")
        across, down = (pitch / self.square_mm for pitch in self.pitch_mm)
        if not _PRINT_SCALES[0] < across < _PRINT_SCALES[1] or abs(down / across - 1) > _MAX_STRETCH:
            width, height = self.nominal_span_mm
            raise ValueError(
                f"measured_width_mm and measured_height_mm should be about {width:g} and {height:g}; check that they "
                "span the whole print, are in millimetres, and are not swapped"
            )
        return self

    @classmethod
    def read(cls, path: Path) -> "Board":
        """Unknown keys, such as the user's notes, are ignored unless they look like a misspelling of ours."""
        data = read_json(path)
        ours = {key: value for key, value in data.items() if get_close_matches(key, cls.model_fields, cutoff=0.75)}
        return validate_model(cls, ours, path)

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(exclude_none=True, exclude=self._unused_keys))

    @property
    def nominal_settings(self) -> dict[str, object]:
        """These settings say what is printed. Flags that are off are left out."""
        measured = {"measured_width_mm", "measured_height_mm"}
        settings = self.model_dump(exclude_none=True, exclude=self._unused_keys | measured)
        return {key: value for key, value in settings.items() if value is not False}

    @property
    def _unused_keys(self) -> set[str]:
        return set().union(*(keys for name, keys in _ONLY_FOR.items() if name != self.type))

    @property
    def squares(self) -> tuple[int, int]:
        """Return how many squares the board is wide and high."""
        return self.columns * (2 if self.type == "circles" and self.asymmetric else 1), self.rows

    @property
    def nominal_span_mm(self) -> tuple[float, float]:
        """Return what the measured width and height would be on a true print."""
        across, down = (count - (self.type == "circles") for count in self.squares)
        return across * self.square_mm, down * self.square_mm

    @property
    def pitch_mm(self) -> tuple[float, float]:
        """This is one printed square's width and height. One measured side gives both, as printers scale evenly."""
        measured = self.measured_width_mm, self.measured_height_mm
        across, down = ((side or 0) / span for side, span in zip(measured, self.nominal_span_mm, strict=True))
        return (across or down or 1) * self.square_mm, (down or across or 1) * self.square_mm

    @property
    def size_mm(self) -> tuple[float, float]:
        """Return the area that is known to be flat board."""
        return self.squares[0] * self.pitch_mm[0], self.squares[1] * self.pitch_mm[1]

    @property
    def marker_share(self) -> float:
        """This is a marker's side over a square's, or 0 on a board without markers."""
        return (self.marker_mm or 0) / self.square_mm if self.type == "charuco" else 0.0

    @property
    def diameter_mm(self) -> float:
        """This is the diameter of the circles that we print. Photographs may show any."""
        return self.circle_mm or self.square_mm * (0.7 if self.asymmetric else 0.5)

    @property
    def blank_mm(self) -> tuple[float, float, float, float] | None:
        """This is (x0, y0, x1, y1) of the white middle."""
        if not self.border:
            return None
        x, y = (self.border * pitch for pitch in self.pitch_mm)
        return x, y, self.size_mm[0] - x, self.size_mm[1] - y
