"""The layout of a calibration board: a ChArUco board, a chessboard or a grid of circles.

Its frame has x along the columns, y along the rows and z into the paper. The origin is the outer corner of the first
square. A circle lies in the middle of a square that is not printed.
"""

import re
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

_SPELLINGS = {"chessboard": "chess|checker|chequer", "circles": "circle|dot"}
_MIN_SQUARE_MM = 0.1  # this or less was given in metres, as OpenCV's examples do
_PRINT_SCALES = (0.45, 2.2)  # two paper sizes down or up
_MAX_STRETCH = 0.05  # between the two directions


class BoardLayout(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    type: Literal["charuco", "chessboard", "circles"] = "charuco"
    dictionary: str = "DICT_4X4_250"
    columns: int = Field(ge=3, le=200)  # of squares, or circles in each row
    rows: int = Field(ge=3, le=200)
    square_mm: float = Field(gt=0)  # for circles, from the centres of one row to those of the next
    marker_mm: float | None = Field(None, gt=0)
    border: int = Field(2, ge=0)  # rings of printed squares; 0 prints them all
    legacy: bool = False
    asymmetric: bool = False  # a row's circles are twice square_mm apart, and every second row is shifted by half that
    circle_mm: float | None = Field(None, gt=0)  # the diameter to print; photographs may show any
    measured_width_mm: float | None = Field(None, gt=0)  # on the print: all the squares, or first to last centre
    measured_height_mm: float | None = Field(None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _with_plain_type(cls, data: object) -> object:
        if not (isinstance(data, dict) and isinstance(data.get("type"), str)):
            return data
        typed = data["type"].strip().lower()
        name = next((name for name, spellings in _SPELLINGS.items() if re.search(spellings, typed)), typed)
        staggered = {"asymmetric": True} if name == "circles" and re.search("asym|acircle", typed) else {}
        return staggered | data | {"type": name} | ({} if name == "charuco" else {"border": 0})

    @field_validator("dictionary")
    @classmethod
    def _as_opencv_spells_it(cls, name: str) -> str:
        return "DICT_" + name.strip().upper().removeprefix("DICT_")

    @field_validator("square_mm", "marker_mm", "circle_mm", "measured_width_mm", "measured_height_mm", mode="before")
    @classmethod
    def _with_decimal_point(cls, length: object) -> object:
        return length.replace(",", ".").removesuffix("mm").strip() if isinstance(length, str) else length

    @model_validator(mode="after")
    def _can_be_printed(self) -> Self:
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
    def _has_a_likely_size(self) -> Self:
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

    @property
    def squares(self) -> tuple[int, int]:
        """How many squares the board is wide and high."""
        return self.columns * (2 if self.type == "circles" and self.asymmetric else 1), self.rows

    @property
    def nominal_span_mm(self) -> tuple[float, float]:
        """What the measured width and height would be on a true print."""
        across, down = (count - (self.type == "circles") for count in self.squares)
        return across * self.square_mm, down * self.square_mm

    @property
    def pitch_mm(self) -> tuple[float, float]:
        """The width and height of one square on the print. One measured side stands for both: printers scale evenly."""
        measured = self.measured_width_mm, self.measured_height_mm
        across, down = ((side or 0) / span for side, span in zip(measured, self.nominal_span_mm, strict=True))
        return (across or down or 1) * self.square_mm, (down or across or 1) * self.square_mm

    @property
    def size_mm(self) -> tuple[float, float]:
        """The area that is known to be flat board."""
        return self.squares[0] * self.pitch_mm[0], self.squares[1] * self.pitch_mm[1]

    @property
    def marker_share(self) -> float:
        """A marker's side over a square's; 0 on a board without markers."""
        return (self.marker_mm or 0) / self.square_mm if self.type == "charuco" else 0.0

    @property
    def diameter_mm(self) -> float:
        """Of the circles that we print."""
        return self.circle_mm or self.square_mm * (0.7 if self.asymmetric else 0.5)

    @property
    def blank_mm(self) -> tuple[float, float, float, float] | None:
        """(x0, y0, x1, y1) of the white middle."""
        if not self.border:
            return None
        x, y = (self.border * pitch for pitch in self.pitch_mm)
        return x, y, self.size_mm[0] - x, self.size_mm[1] - y
