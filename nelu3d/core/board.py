"""The calibration board, with its file and its picture."""

from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from nelu3d.core.board_layout import BoardLayout
from nelu3d.core.json_files import read_json, validated, write_json

if TYPE_CHECKING:  # Rig profiles hold a Board, and reading one must not pay for these imports.
    import cv2
    import numpy as np

_ONLY_FOR = {
    "charuco": {"dictionary", "marker_mm", "border", "legacy"},
    "circles": {"asymmetric", "circle_mm"},
}


class Board(BoardLayout):
    @classmethod
    def read(cls, path: Path) -> "Board":
        """Notes and other keys of the user's are passed over, but not a misspelt key of ours."""
        data = read_json(path)
        ours = {key: value for key, value in data.items() if get_close_matches(key, cls.model_fields, cutoff=0.75)}
        return validated(cls, ours, path)

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(exclude_none=True, exclude=self._unused_keys))

    @property
    def nominal_settings(self) -> dict[str, object]:
        """Those that say what is printed, without the flags that are off."""
        measured = {"measured_width_mm", "measured_height_mm"}
        settings = self.model_dump(exclude_none=True, exclude=self._unused_keys | measured)
        return {key: value for key, value in settings.items() if value is not False}

    @property
    def _unused_keys(self) -> set[str]:
        return set().union(*(keys for name, keys in _ONLY_FOR.items() if name != self.type))

    def opencv(self) -> "cv2.aruco.CharucoBoard":
        """A ChArUco board in full, at its nominal size."""
        from nelu3d.core.board_print import charuco_layout

        return charuco_layout(self)

    def image(self, px_per_mm: float) -> "np.ndarray":
        """The print at its nominal size, uint8. The image's top left corner is the origin."""
        from nelu3d.core.board_print import draw

        return draw(self, px_per_mm)
