"""The calibration board: a ChArUco board of which only the outer rings of squares are printed.

Its frame has the origin at the outer corner of the first square, x along the columns, y along the rows and z into
the paper.
"""

from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from nelu3d.core.json_files import read_json, validated, write_json

if TYPE_CHECKING:  # Rig profiles hold a Board, and reading one must not pay for these imports.
    import cv2
    import numpy as np


class Board(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    dictionary: str = "DICT_4X4_250"
    columns: int = Field(ge=3, le=200)
    rows: int = Field(ge=3, le=200)
    square_mm: float = Field(gt=0)
    marker_mm: float = Field(gt=0)
    border: int = Field(2, ge=0)  # rings of printed squares; 0 prints them all
    legacy: bool = False
    measured_width_mm: float | None = Field(None, gt=0)  # across all the columns, on the print
    measured_height_mm: float | None = Field(None, gt=0)

    @field_validator("dictionary")
    @classmethod
    def _as_opencv_spells_it(cls, name: str) -> str:
        return "DICT_" + name.strip().upper().removeprefix("DICT_")

    @field_validator("square_mm", "marker_mm", "measured_width_mm", "measured_height_mm", mode="before")
    @classmethod
    def _with_decimal_point(cls, length: object) -> object:
        return length.replace(",", ".") if isinstance(length, str) else length

    @model_validator(mode="after")
    def _can_be_printed(self) -> Self:
        if self.marker_mm >= self.square_mm:
            raise ValueError("marker_mm must be smaller than square_mm")
        if 2 * self.border >= min(self.columns, self.rows):
            raise ValueError("border leaves no white middle; use 0 for a board that is printed all over")
        return self

    @classmethod
    def read(cls, path: Path) -> "Board":
        """Notes and other keys of the user's are passed over, but not a misspelt key of ours."""
        data = read_json(path)
        ours = {key: value for key, value in data.items() if get_close_matches(key, cls.model_fields, cutoff=0.75)}
        return validated(cls, ours, path)

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(exclude_none=True))

    @property
    def size_mm(self) -> tuple[float, float]:
        return (
            self.measured_width_mm or self.columns * self.square_mm,
            self.measured_height_mm or self.rows * self.square_mm,
        )

    @property
    def pitch_mm(self) -> tuple[float, float]:
        """The width and height of one square on the print."""
        return self.size_mm[0] / self.columns, self.size_mm[1] / self.rows

    @property
    def blank_mm(self) -> tuple[float, float, float, float] | None:
        """(x0, y0, x1, y1) of the white middle."""
        if not self.border:
            return None
        x, y = (self.border * pitch for pitch in self.pitch_mm)
        return x, y, self.size_mm[0] - x, self.size_mm[1] - y

    def opencv(self) -> "cv2.aruco.CharucoBoard":
        """The full board at its nominal size."""
        from nelu3d.core.board_print import charuco_layout

        return charuco_layout(self)

    def image(self, px_per_mm: float) -> "np.ndarray":
        """The print at its nominal size, uint8. The image's top left corner is the origin."""
        from nelu3d.core.board_print import draw

        return draw(self, px_per_mm)
