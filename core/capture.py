"""One capture: the folder of photographs that is a scan, or one stop of a sweep."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from core.errors import Refusal
from core.files import atomic
from core.folders import entries, named
from core.images import LOSSLESS, read_image, write_png
from core.json_files import read_model, write_json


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

    @property
    def clip_level(self) -> float:
        """Values at or above this are clipped."""
        return self.info.clip_level or float(
            np.iinfo(self.white.dtype).max & 0xFFF0 | 0xFF * (self.white.itemsize == 1)
        )

    @classmethod
    def read(cls, folder: Path) -> "Capture":
        paths = entries(folder)
        white, black, mask = (named(paths, stem, LOSSLESS) for stem in ("white", "black", "mask"))
        empty, info = named(paths, "empty"), named(paths, "capture.json")
        if not white:
            raise Refusal(f"{folder} holds no white.png. Choose the folder of one scan.")
        return cls(
            read_image(white),
            tuple(read_image(path) for path in paths if path.name.lower().startswith("pattern_")),
            read_image(black) if black else None,
            read_image(mask) > 0 if mask else None,
            cls.read(empty) if empty else None,
            read_model(CaptureInfo, info) if info else CaptureInfo(),
        )

    def write(self, folder: Path, force: bool = False) -> None:
        frames = {"white": self.white, "black": self.black}
        frames |= {f"pattern_{index:02d}": image for index, image in enumerate(self.patterns)}
        frames["mask"] = None if self.mask is None else self.mask.astype(np.uint8) * 255
        with atomic(folder, force) as draft:
            draft.mkdir()
            for stem, image in frames.items():
                if image is not None:
                    write_png(draft / f"{stem}.png", image)
            write_json(draft / "capture.json", self.info.model_dump(mode="json", exclude_defaults=True))
            if self.empty:
                self.empty.write(draft / "empty")
