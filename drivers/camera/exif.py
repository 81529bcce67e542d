"""A photograph's EXIF tags describe the camera that took it. Any of them may be missing."""

import math
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from PIL import ExifTags, Image

_TAG = ExifTags.Base
_SETTINGS = {"shutter time": _TAG.ExposureTime, "ISO": _TAG.ISOSpeedRatings, "aperture": _TAG.FNumber}
_LENS = {"focal length": _TAG.FocalLength, "digital zoom": _TAG.DigitalZoomRatio}


@dataclass(frozen=True)
class Exif:
    model: str = ""
    serial: str = ""
    settings: dict[str, float] = field(default_factory=dict)  # those that set the brightness
    lens: str = ""

    @classmethod
    def read(cls, path: Path) -> "Exif":
        try:
            with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
                exif = image.getexif()
                tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return cls()
        model, serial = (str(tags.get(tag, "")).strip(" \0") for tag in (_TAG.Model, _TAG.BodySerialNumber))
        lens = {
            name: value for name, value in _read_numbers(tags, _LENS).items() if (name, value) != ("digital zoom", 1)
        }
        return cls(model, serial, _read_numbers(tags, _SETTINGS), ", ".join(f"{k} {v:.4g}" for k, v in lens.items()))

    @property
    def exposure_us(self) -> float | None:
        return 1e6 * self.settings["shutter time"] if "shutter time" in self.settings else None

    def changes_from(self, before: "Exif") -> list[str]:
        """Describe the changed settings. Phones report even a locked setting with a jitter in its last digits."""
        return [
            f"{name} from {_format_setting(name, was)} to {_format_setting(name, now)}"
            for name, was in before.settings.items()
            if not math.isclose(now := self.settings.get(name, was), was, rel_tol=0.005)
        ]


def _read_numbers(tags: dict, names: dict[str, ExifTags.Base]) -> dict[str, float]:
    numbers = {}
    for name, tag in names.items():
        value = tags.get(tag)
        try:
            number = float(value[0] if isinstance(value, tuple) else value)  # type: ignore[arg-type]
        except (TypeError, ValueError, IndexError, ZeroDivisionError):
            continue
        if 0 < number < math.inf:
            numbers[name] = number
    return numbers


def _format_setting(name: str, value: float) -> str:
    if name == "shutter time":
        return f"1/{1 / value:.4g} s" if value < 0.3 else f"{value:.3g} s"
    return f"f/{value:.3g}" if name == "aperture" else f"{value:g}"
