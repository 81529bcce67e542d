"""One capture: the folder of photographs that is a scan, or one stop of a sweep."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel


class CaptureInfo(BaseModel):
    """capture.json. Other software may leave out any of it."""

    exposure_us: float | None = None
    gain_db: float | None = None
    black_level: float | None = None
    clip_level: float | None = None
    pattern_set: str | None = None
    time: datetime | None = None
    part: str = ""
    operator: str = ""
    note: str = ""


@dataclass(frozen=True, eq=False)
class Capture:
    """Linear uint8 or uint16 images, (height, width) or (height, width, 3) in RGB order."""

    white: np.ndarray
    patterns: tuple[np.ndarray, ...]
    black: np.ndarray | None = None
    mask: np.ndarray | None = None  # bool, true on the object
    empty: "Capture | None" = None  # the same view without the object, kept in empty/
    info: CaptureInfo = field(default_factory=CaptureInfo)

    @classmethod
    def read(cls, folder: Path) -> "Capture":
        def load(path: Path) -> np.ndarray:
            image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            return image if image.ndim == 2 else np.ascontiguousarray(image[..., ::-1])

        black = folder / "black.png"
        patterns = tuple(map(load, sorted(folder.glob("pattern_*.png"))))
        return cls(load(folder / "white.png"), patterns, load(black) if black.exists() else None)
