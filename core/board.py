"""The calibration board: a ChArUco board of which only the outer rings of squares are printed.

Its frame has the origin at the outer corner of the first square, x along the columns, y along the rows and z into
the paper.
"""

from pydantic import BaseModel, ConfigDict


class Board(BaseModel):
    model_config = ConfigDict(frozen=True)

    dictionary: str = "DICT_4X4_250"
    columns: int
    rows: int
    square_mm: float
    marker_mm: float
    border: int = 2  # rings of printed squares; 0 prints them all
    legacy: bool = False
    measured_width_mm: float | None = None  # across all the columns, on the print
    measured_height_mm: float | None = None

    @property
    def size_mm(self) -> tuple[float, float]:
        return (
            self.measured_width_mm or self.columns * self.square_mm,
            self.measured_height_mm or self.rows * self.square_mm,
        )
