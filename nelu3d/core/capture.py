"""A capture is the folder of photographs of one scan, or of one stop of a sweep."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nelu3d.core.derived_frames import DERIVED, MIN_PATTERNS, derive_white_and_black
from nelu3d.core.errors import Refusal, refusing_unusable_paths
from nelu3d.core.files import atomic
from nelu3d.core.folders import find_named, list_entries, missing_error
from nelu3d.core.frame_faults import require_demosaicked, require_white_brightest
from nelu3d.core.images import (
    LOSSLESS,
    PHOTOGRAPHS,
    infer_clip_level,
    mono_if_grey,
    read_image,
    read_mask,
    size_text,
    write_png,
)
from nelu3d.core.json_files import Text, read_model, write_json
from nelu3d.core.limits import MAX_PATTERNS, require_count, require_memory
from nelu3d.core.outputs import FolderKind
from nelu3d.threads import parallel_map

FINEST_PERIOD = "finest period"  # among the facts of a thorough capture's rig
_PATTERN = r"pattern[-_ ]?(\d+)"


class CaptureInfo(BaseModel):
    """This is capture.json. Other software may leave out any of it."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    exposure_us: float | None = Field(None, ge=0, le=1e10)
    gain_db: float | None = Field(None, ge=-100, le=100)
    black_level: float | None = Field(None, gt=-(2**16), lt=2**16)
    clip_level: float | None = Field(None, ge=0, le=2**16)
    pattern_set: str | None = None
    rig: dict[str, Text] = {}  # what a calibration depends on: the camera, the projector, the patterns' fingerprint
    time: datetime | None = None
    finer_patterns: int = Field(0, ge=0, le=MAX_PATTERNS)  # how many of the last patterns a quick scan leaves out
    simulated: bool = False
    reference_for: str | None = None  # in an empty scene: the id of the calibration whose light it is known to show
    drift_limit_mm: float | None = Field(None, gt=0)  # what may go uncorrected, if the rig has a limit of its own
    part: Text = ""
    operator: Text = ""
    note: Text = ""


@dataclass(frozen=True, eq=False)
class Capture:
    """Images are uint8 or uint16, (height, width) or (height, width, 3) in RGB order."""

    white: np.ndarray
    patterns: tuple[np.ndarray, ...]
    black: np.ndarray | None = None
    mask: np.ndarray | None = None  # bool, true on the object
    empty: "Capture | None" = None  # the same view without the object, kept in empty/
    info: CaptureInfo = field(default_factory=CaptureInfo)
    brackets: "tuple[Capture, ...]" = ()  # the same scene at other exposures and the same gain, in brackets/00/ ...

    @cached_property
    def clip_level(self) -> float:
        """Values at or above this are clipped."""
        stated = min(self.info.clip_level or 0, np.iinfo(self.white.dtype).max)
        return stated or infer_clip_level([self.white, *self.patterns])

    def without_finer(self) -> Self:
        """Keep only the patterns that every scan takes, also in the empty scene and the brackets."""
        if not (self.info.finer_patterns or (self.empty and self.empty.info.finer_patterns)):
            return self
        rig = {fact: value for fact, value in self.info.rig.items() if fact != FINEST_PERIOD}
        return replace(
            self,
            patterns=self.patterns[: self.usual_patterns],
            empty=self.empty and self.empty.without_finer(),
            info=self.info.model_copy(update={"finer_patterns": 0, "rig": rig}),
            brackets=tuple(bracket.without_finer() for bracket in self.brackets),
        )

    def only(self, patterns: slice) -> Self:
        """Keep only those patterns, also in the brackets, and drop the empty scene."""
        brackets = tuple(bracket.only(patterns) for bracket in self.brackets)
        info = self.info.model_copy(update={"clip_level": self.clip_level})  # which fewer frames might not show
        return replace(self, patterns=self.patterns[patterns], empty=None, info=info, brackets=brackets)

    def only_finer(self) -> Self:
        """Keep only the patterns that a thorough scan adds."""
        return self.only(slice(self.usual_patterns, None))

    def with_usual_patterns(self, count: int) -> Self:
        """Mark the patterns after the first `count` as finer ones. Other software's recordings do not mark them."""
        return replace(
            self,
            empty=self.empty and self.empty.with_usual_patterns(count),
            info=self.info.model_copy(update={"finer_patterns": max(len(self.patterns) - count, 0)}),
            brackets=tuple(bracket.with_usual_patterns(count) for bracket in self.brackets),
        )

    @property
    def usual_patterns(self) -> int:
        return max(len(self.patterns) - self.info.finer_patterns, 1)

    @classmethod
    @refusing_unusable_paths()
    def read(cls, folder: Path | str) -> "Capture":
        folder = Path(folder)
        paths = list_entries(folder)
        white_file, pattern_files = _find_white(folder), pattern_paths(folder)
        black_file, mask = _find_frame(paths, "black"), find_named(paths, "mask", PHOTOGRAPHS)
        info, empty = find_named(paths, "capture.json"), find_named(paths, "empty")
        brackets = _bracket_folders(paths)
        files = [path for path in (white_file, *pattern_files, black_file) if path]
        images = dict(zip(files, _read_alike(files), strict=True))
        patterns, black = tuple(images[path] for path in pattern_files), images[black_file] if black_file else None
        stated = read_model(CaptureInfo, info) if info else CaptureInfo()
        if white_file:
            white = images[white_file]
        else:
            white, darkest = _derive_frames(folder, patterns)
            black = darkest if black is None else black
            stated = stated.model_copy(update={"rig": stated.rig | {DERIVED: "derived from the patterns"}})
        capture = cls(
            white,
            patterns,
            black,
            _read_mask(mask, white) if mask else None,
            cls.read(empty) if empty and empty.is_dir() else None,
            stated,
            tuple(map(cls.read, brackets)),
        )
        if info:
            _require_fitting_levels(info, capture)
        require_demosaicked(white, capture.patterns, str(folder))
        if capture.black is not None:
            require_white_brightest(white, capture.patterns, capture.black, str(folder))
        for path, other in [(empty, capture.empty), *zip(brackets, capture.brackets, strict=True)]:
            if other and (other.white.shape, other.usual_patterns) != (white.shape, capture.usual_patterns):
                raise Refusal(
                    f"{path} has another image size or other patterns than its scan. Take it again, or remove it."
                )
        for path, bracket in zip(brackets, capture.brackets, strict=True):
            _require_mergeable(path, bracket, capture)
        return capture

    def write(self, folder: Path | str, force: bool = False) -> None:
        """The folder appears whole or not at all. Even `force` replaces only another capture's files."""
        folder = Path(folder)
        frames = {"white": self.white} | {f"pattern_{index:02d}": image for index, image in enumerate(self.patterns)}
        if self.black is not None:
            frames["black"] = self.black
        if self.mask is not None:
            frames["mask"] = (self.mask != 0) * np.uint8(255)
        with atomic(folder, force, CAPTURE) as draft:
            draft.mkdir()
            parallel_map(lambda stem: write_png(draft / f"{stem}.png", frames[stem]), frames)
            write_json(draft / "capture.json", self.info.model_dump(mode="json", exclude_defaults=True))
            if self.empty:
                self.empty.write(draft / "empty")
            for index, bracket in enumerate(self.brackets):
                bracket.write(bracket_folder(draft, index))


def bracket_folder(scan: Path, index: int) -> Path:
    return scan / "brackets" / f"{index:02d}"


def is_capture(folder: Path) -> bool:
    return _holds_image(folder, f"white|{_PATTERN}")


def has_white(folder: Path) -> bool:
    return _holds_image(folder, "white")


def _holds_image(folder: Path, stem: str) -> bool:
    paths = list_entries(folder) if folder.is_dir() else []
    return any(re.fullmatch(stem, path.stem.lower()) and path.suffix.lower() in PHOTOGRAPHS for path in paths)


def capture_files(folder: Path) -> list[Path]:
    """Return all that `Capture.read` would read there, and nothing else."""
    if not has_white(folder):  # patterns alone may be the projector's own
        return []
    paths = list_entries(folder)
    images = [path for path in paths if path.suffix.lower() in PHOTOGRAPHS]
    files = [path for path in images if re.fullmatch(f"white|black|mask|{_PATTERN}", path.stem.lower())]
    files += [path for path in paths if path.name.lower() == "capture.json"]
    inner = [path for path in paths if path.name.lower() == "empty"] + _bracket_folders(paths)
    return files + [path for other in inner for path in capture_files(other)]


CAPTURE = FolderKind("a capture", capture_files)


def read_white(folder: Path) -> np.ndarray:
    """Read a capture's white frame alone, or derive it from the patterns if there is none."""
    path = _find_white(folder)
    return read_image(path) if path else _derive_frames(folder, _read_alike(pattern_paths(folder)))[0]


def _derive_frames(folder: Path, patterns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
    if len(patterns) < MIN_PATTERNS:
        raise Refusal(
            f"{folder} has no white.png, nor a white image in TIFF, BMP or JPEG.",
            "Add the picture under full light. So few patterns cannot stand in for it.",
        )
    return derive_white_and_black(patterns)


def _find_white(folder: Path) -> Path | None:
    """Return None if there are only patterns."""
    paths = list_entries(folder)
    if path := _find_frame(paths, "white"):
        return path
    if other := next((path for path in paths if path.stem.lower() == "white" and path.is_file()), None):
        raise Refusal(f"{other} is of a type that cannot be read.", "Convert the frames to PNG, TIFF, BMP or JPEG.")
    if is_capture(folder):
        return None
    remedy = "Choose the folder that holds one capture's photographs."
    if any(path.suffix.lower() in PHOTOGRAPHS for path in paths):
        remedy = "Name the picture under full light white, and the others pattern_00, pattern_01 and so on."
    raise missing_error(folder, "white.png, nor a white image in TIFF, BMP or JPEG", remedy, is_capture)


def pattern_paths(folder: Path) -> list[Path]:
    """List the patterns in the order of their numbers, which must run from 0 or from 1 without a gap."""
    paths = [path for path in list_entries(folder) if path.suffix.lower() in PHOTOGRAPHS]
    numbered: dict[int, Path] = {}
    for path in sorted(paths, key=lambda path: path.suffix.lower() not in LOSSLESS):
        if match := re.fullmatch(_PATTERN, path.stem.lower()):
            first = numbered.setdefault(int(match[1]), path)
            if first != path and (path.suffix.lower() in LOSSLESS) == (first.suffix.lower() in LOSSLESS):
                raise Refusal(f"{folder} holds both {first.name} and {path.name}. Remove one of them.")
    if not numbered:
        raise Refusal(f"{folder} holds no pattern images. Name them pattern_00.png, pattern_01.png and so on.")
    require_count(len(numbered), MAX_PATTERNS, "patterns", str(folder))
    for number in range(min(*numbered, 1), max(numbered)):
        if number not in numbered:
            raise Refusal(f"pattern_{number:02d} is missing from {folder}. Copy it there, or take the capture again.")
    return [numbered[number] for number in sorted(numbered)]


def _bracket_folders(paths: list[Path]) -> list[Path]:
    parent = find_named(paths, "brackets")
    return [path for path in list_entries(parent) if path.is_dir()] if parent and parent.is_dir() else []


def _require_fitting_levels(path: Path, capture: Capture) -> None:
    """The levels are often given for the sensor's bits, although the files hold more or fewer."""
    info, white = capture.info, capture.white
    if (info.black_level or 0) >= min(info.clip_level or np.inf, np.iinfo(white.dtype).max):
        raise Refusal(
            f"The black_level in {path} is as high as the brightest value that the images can hold.",
            "Give it on the same scale as the values in the image files.",
        )
    if info.clip_level and (peak := int(white[::4, ::4].max())) > 2 * info.clip_level:
        raise Refusal(
            f"The clip_level in {path} is {info.clip_level:g}, but the images hold values up to {peak}.",
            "Give it and black_level on the same scale as the values in the image files, or leave them out.",
        )


def _require_mergeable(path: Path, bracket: Capture, scan: Capture) -> None:
    if not (bracket.info.exposure_us and scan.info.exposure_us):
        raise Refusal(f"Give exposure_us in the capture.json of {path} and of its scan, or remove the bracket.")
    settings = [(c.info.gain_db or 0.0, c.white.dtype, c.black is None, len(c.patterns)) for c in (bracket, scan)]
    if settings[0] != settings[1]:
        raise Refusal(
            f"{path} differs from its scan in gain, in bit depth or in which images it has. Take it again with "
            "only the exposure changed, or remove it."
        )


def _find_frame(paths: list[Path], stem: str) -> Path | None:
    """A JPEG beside a lossless file of the same name is only its preview."""
    return find_named(paths, stem, LOSSLESS) or find_named(paths, stem, PHOTOGRAPHS)


def _read_alike(paths: list[Path]) -> list[np.ndarray]:
    """Read images that must have one size and depth, and be all mono (even if saved as RGB) or all colour."""
    white = read_image(paths[0])
    require_memory(white.nbytes * len(paths), f"Reading {paths[0].parent}")
    images = mono_if_grey([white, *parallel_map(read_image, paths[1:])])
    for describe in (size_text, lambda i: f"{8 * i.itemsize}-bit", lambda i: "mono" if i.ndim == 2 else "in colour"):
        for path, image in zip(paths, images, strict=True):
            if describe(image) != describe(images[0]):
                raise Refusal(
                    f"{path} is {describe(image)}, but {paths[0].name} is {describe(images[0])}. Take and save all of "
                    "a capture's images with the same size and settings."
                )
    return images


def _read_mask(path: Path, white: np.ndarray) -> np.ndarray:
    mask = read_mask(path)
    if mask.shape != white.shape[:2]:
        raise Refusal(
            f"{path} is {size_text(mask)}, but the photographs are {size_text(white)}. Draw it at their size."
        )
    if not mask.any():
        raise Refusal(f"The mask {path} marks nothing. Paint the object white and the rest black, or remove the mask.")
    return mask
