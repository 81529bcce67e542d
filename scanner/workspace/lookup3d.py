"""Recordings of the LookUp3D scanner, copied into our folders. The source is never changed."""

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.camera_file import read_camera
from nelu3d.core.errors import Refusal, refusing_unusable_paths
from nelu3d.core.files import atomic
from nelu3d.core.folders import find_named, list_entries
from nelu3d.core.images import LOSSLESS, is_grey, read_image, write_png
from nelu3d.core.json_files import read_json, validate_model, write_json
from nelu3d.core.limits import MAX_FRAMES, MAX_PATTERNS, MAX_STOPS, require_count, require_disk
from nelu3d.core.outputs import FolderKind, require_free
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Stop, write_camera, write_stops

_IMPORT_RECORD = "import.json"
FLASHES = ("green", "white")  # the static rig projects its patterns in green, and takes white only for colour
NOT_PATTERNS = (*FLASHES, "black", "red", "blue", "colors", "mask")
CHANNELS = ("red", "green", "blue")


@dataclass(frozen=True)
class Imported:
    kind: Literal["sweep", "scan", "sequence"]
    captures: int
    patterns: list[str]  # the source's names for pattern_00, pattern_01, ...
    flash: str


@dataclass(frozen=True)
class _Shot:
    """A shot is one pattern's photograph. The static rig merges three into a colour file, with black subtracted."""

    name: str
    channel: int | None = None  # of such a file

    def __str__(self) -> str:
        return self.name if self.channel is None else f"{self.name} ({CHANNELS[self.channel]})"


@refusing_unusable_paths()
def import_recording(
    source: Path,
    out: Path,
    *,
    patterns: Sequence[str] = (),
    camera: Path | None = None,
    board: Path | None = None,
    black_scale: float = 1.0,
    force: bool = False,
    progress: Progress | None = None,
) -> Imported:
    """Import a sweep, a scan or a sequence, whichever `source` is.

    `patterns` are names, families or wildcards (`gray_01`, `spiral`, `gray_?1`), needed when there are several
    families. A sweep needs `board`, and takes `camera`; both are looked for in `source` too. `black_scale` is 0.1 for
    older recordings, whose black frames had ten times the exposure.
    """
    _require_replaceable(source, out, force, [path for path in (camera, board) if path])
    if not 0 < black_scale <= 1:
        raise Refusal("The black scale must lie above 0 and at most at 1.", "Use 0.1 for ten times the exposure.")
    kind, folders = _survey(source)
    first = _images(next(iter(folders.values())))
    flash, chosen = next(name for name in FLASHES if name in first), _choose_patterns(first, patterns, source)
    shots = _shots(first, flash, chosen)
    require_count(len(shots), MAX_PATTERNS, "patterns", str(source))
    files = {target: _frames(folder, [flash, *chosen]) for target, folder in folders.items()}
    require_disk(out, sum(path.stat().st_size for frames in files.values() for path in frames.values()), "The import")
    _require_dark_black(next(iter(files.values())), flash, shots, black_scale)

    with atomic(out, force, _IMPORT) as draft:
        draft.mkdir()
        if kind == "sweep":
            _read_board(board or find_named(list_entries(source), "board.json"), source).write(draft / "board.json")
            write_stops(draft, [Stop(draft / target, _position_mm(folder)) for target, folder in folders.items()])
            if camera := camera or find_named(list_entries(source), "camera.json"):
                write_camera(draft, read_camera(camera, lambda: read_image(first[flash]).shape[1::-1]))
        for target in (progress or Progress()).track("Importing", list(files)):
            _copy_capture(files[target], flash, shots, draft / target, black_scale)
        written = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
        write_json(draft / _IMPORT_RECORD, {"imported_files": written})
    return Imported(kind, len(files), list(map(str, shots)), flash)


def _require_replaceable(source: Path, out: Path, force: bool, inputs: list[Path]) -> None:
    if source.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(source.resolve()):
        raise Refusal(f"{out} and the recording {source} lie one inside the other.", "Import to another folder.")
    require_free(out, force, _IMPORT, inputs)


def _imported_files(folder: Path) -> list[Path]:
    """Only an import can be made again, so a recording that does not list its files as imported is never replaced."""
    with suppress(Refusal):
        listed = read_json(folder / _IMPORT_RECORD).get("imported_files")
        if isinstance(listed, list):
            names = {_IMPORT_RECORD, *map(str, listed)}
            return [path for path in folder.rglob("*") if path.relative_to(folder).as_posix() in names]
    return []


_IMPORT = FolderKind("an earlier import", _imported_files)


def _images(folder: Path) -> dict[str, Path]:
    return {path.stem.lower(): path for path in list_entries(folder) if path.suffix.lower() in LOSSLESS}


def _position_mm(folder: Path) -> float | None:
    match = re.fullmatch(r"position_(-?\d+(?:[.,]\d+)?)(?:mm)?", folder.name.lower())
    return float(match[1].replace(",", ".")) if match else None


def _survey(source: Path) -> tuple[Literal["sweep", "scan", "sequence"], dict[str, Path]]:
    """Return the kind of recording, and its capture folders by the names that they will get."""

    def has_flash(folder: Path) -> bool:
        return not _images(folder).keys().isdisjoint(FLASHES)

    folders = [path for path in list_entries(source) if path.is_dir()]
    stops = sorted((mm, path) for path in folders if (mm := _position_mm(path)) is not None)
    if stops and has_flash(stops[0][1]):
        require_count(len(stops), MAX_STOPS, "stops", str(source))
        return "sweep", {f"{index:03d}": path for index, (_, path) in enumerate(stops)}
    if has_flash(source):
        return "scan", {".": source}
    require_count(len(folders), MAX_FRAMES, "frames", str(source))
    if frames := {path.name: path for path in folders if has_flash(path)}:
        return "sequence", frames
    raise Refusal(
        f"{source} is not a LookUp3D recording.",
        "Choose a folder that holds white.tiff or green.tiff, or whose position or frame folders all do.",
    )


def _choose_patterns(images: dict[str, Path], wanted: Sequence[str], source: Path) -> list[str]:
    families = {name: re.sub(r"_?\d+$", "", name) for name in images if name not in NOT_PATTERNS}
    offered = ", ".join(dict.fromkeys(families.values())) or "none"
    if not wanted and len(set(families.values())) != 1:
        raise Refusal(f"{source} holds these families of patterns: {offered}.", "Say which patterns to import.")
    chosen: dict[str, None] = {}
    for wish in wanted or ["*"]:
        wish = wish.strip().lower().removesuffix(".tiff")
        matches = [name for name, family in families.items() if wish == family or fnmatchcase(name, wish)]
        if not matches:
            raise Refusal(f"{source} holds no pattern named {wish}.", f"Choose from these families: {offered}.")
        chosen |= dict.fromkeys(matches)
    return list(chosen)


def _shots(images: dict[str, Path], flash: str, chosen: list[str]) -> list[_Shot]:
    require_count(len(chosen), MAX_PATTERNS, "patterns", str(images[flash].parent))
    mono_camera = is_grey(read_image(images[flash]))
    merged = {name for name in chosen if mono_camera and not is_grey(read_image(images[name]))}
    return [_Shot(name, channel) for name in chosen for channel in (range(3) if name in merged else [None])]


def _frames(folder: Path, names: list[str]) -> dict[str, Path]:
    images = _images(folder)
    if missing := [name for name in names if name not in images]:
        raise Refusal(f"{folder} has no {missing[0]} image.", "Copy it there, or move the folder out of the recording.")
    return {name: images[name] for name in (*names, "black") if name in images}


def _require_dark_black(frames: dict[str, Path], flash: str, shots: list[_Shot], black_scale: float) -> None:
    """No photograph is darker than black, and no pattern adds more light than the flash, unless black is too long."""
    if "black" not in frames:
        return
    means = {
        name: np.atleast_3d(cv2.resize(read_image(path).astype(np.float32), (64, 48), interpolation=cv2.INTER_AREA))
        for name, path in frames.items()
    }
    black, slack = means["black"] * black_scale, 0.005 * means[flash].max()
    too_bright = (black > 1.5 * means[flash] + slack).any(-1)
    for shot in shots:
        if shot.channel is None:
            too_bright |= (black > 1.5 * means[shot.name] + slack).any(-1)
        else:
            too_bright |= (means[shot.name] + black > 1.05 * means[flash] + slack).any(-1)
    if too_bright.mean() > 0.02:
        raise Refusal(
            f"{frames['black']} is brighter than the patterns allow. Older recordings gave black ten times the "
            "exposure.",
            "Import those with a black scale of 0.1.",
        )


def _copy_capture(frames: dict[str, Path], flash: str, shots: list[_Shot], folder: Path, black_scale: float) -> None:
    def copy(name: str, stem: str) -> None:
        shutil.copyfile(frames[name], folder / f"{stem}{frames[name].suffix.lower()}")

    @cache
    def read(name: str) -> np.ndarray:
        return read_image(frames[name])

    folder.mkdir(exist_ok=True)
    copy(flash, "white")
    if "black" in frames and black_scale == 1:
        copy("black", "black")
    elif "black" in frames:
        write_png(folder / "black.png", np.rint(read("black") * black_scale).astype(read("black").dtype))
    for index, shot in enumerate(shots):
        if shot.channel is None:
            copy(shot.name, f"pattern_{index:02d}")
        elif "black" not in frames or read(shot.name).shape != (*read("black").shape[:2], 3):
            raise Refusal(
                f"{frames[shot.name]} is not a colour pattern with a black image of its size beside it.",
                "Copy both there again, or move the folder out of the recording.",
            )
        else:  # Black goes back in, since the flash still holds it.
            light = read(shot.name)[..., shot.channel]
            restored = np.rint(light + np.atleast_3d(read("black"))[..., 0] * float(black_scale))
            write_png(
                folder / f"pattern_{index:02d}.png", restored.clip(0, np.iinfo(light.dtype).max).astype(light.dtype)
            )


def _read_board(path: Path | None, source: Path) -> Board:
    """Read one of our board files, or one with LookUp3D's keys. Its boards have the legacy layout."""
    if path is None:
        raise Refusal(f"The sweep {source} needs a description of its board.", "Give a board.json.")
    data = read_json(path)
    if "checker_size" in data:
        keys = {"checker_size": "square_mm", "marker_size": "marker_mm"}
        data = {"border": 0} | {keys.get(key, key): value for key, value in data.items()}
        data = {key: value for key, value in data.items() if key in Board.model_fields}
    return validate_model(Board, {"legacy": True} | data, path)
