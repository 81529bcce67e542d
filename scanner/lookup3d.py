"""Recordings of the LookUp3D scanner, copied into our folders. The source is never changed."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from nelu3d.core.board import Board
from nelu3d.core.camera_file import read_camera
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic, require_free
from nelu3d.core.folders import entries, named
from nelu3d.core.images import LOSSLESS, read_image, write_png
from nelu3d.core.json_files import read_json, validated
from nelu3d.core.limits import MAX_FRAMES, MAX_PATTERNS, MAX_STOPS, require_count, require_disk
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Stop, write_camera, write_stops

FLASHES = ("green", "white")  # the static rig projects its patterns in green, and takes white only for colour
NOT_PATTERNS = (*FLASHES, "black", "red", "blue", "colors", "mask")


@dataclass(frozen=True)
class Imported:
    kind: Literal["sweep", "scan", "sequence"]
    captures: int
    patterns: list[str]  # the source's names for pattern_00, pattern_01, ...
    flash: str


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
    _require_replaceable(source, out, force)
    if not 0 < black_scale <= 1:
        raise Refusal("The black scale must lie above 0 and at most at 1. Use 0.1 for ten times the exposure.")
    kind, folders = _survey(source)
    first = _images(next(iter(folders.values())))
    flash, chosen = next(name for name in FLASHES if name in first), _choose_patterns(first, patterns, source)
    names = {"white": flash} | {f"pattern_{index:02d}": name for index, name in enumerate(chosen)}
    files = {target: _frames(folder, names) for target, folder in folders.items()}
    require_disk(out, sum(path.stat().st_size for frames in files.values() for path in frames.values()), "The import")
    _require_dark_black(next(iter(files.values())), black_scale)

    with atomic(out, force) as draft:
        draft.mkdir()
        if kind == "sweep":
            _read_board(board or named(entries(source), "board.json"), source).write(draft / "board.json")
            write_stops(draft, [Stop(draft / target, _position_mm(folder)) for target, folder in folders.items()])
            if camera := camera or named(entries(source), "camera.json"):
                write_camera(draft, read_camera(camera, lambda: read_image(first[flash]).shape[1::-1]))
        for target in (progress or Progress()).track("Importing", list(files)):
            _copy_capture(files[target], draft / target, black_scale)
    return Imported(kind, len(files), chosen, flash)


def _require_replaceable(source: Path, out: Path, force: bool) -> None:
    if source.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(source.resolve()):
        raise Refusal(f"{out} and the recording {source} lie one inside the other. Import to another folder.")
    require_free(out, force)
    if out.is_dir() and entries(out) and not any([*out.glob("pattern_00.*"), *out.glob("*/pattern_00.*")]):
        raise Refusal(f"{out} exists and is not a recording, so it will not be replaced. Choose another name.")


def _images(folder: Path) -> dict[str, Path]:
    return {path.stem.lower(): path for path in entries(folder) if path.suffix.lower() in LOSSLESS}


def _position_mm(folder: Path) -> float | None:
    match = re.fullmatch(r"position_(-?\d+(?:[.,]\d+)?)(?:mm)?", folder.name.lower())
    return float(match[1].replace(",", ".")) if match else None


def _survey(source: Path) -> tuple[Literal["sweep", "scan", "sequence"], dict[str, Path]]:
    """The kind of recording, and its capture folders by the names that they will get."""

    def has_flash(folder: Path) -> bool:
        return not _images(folder).keys().isdisjoint(FLASHES)

    folders = [path for path in entries(source) if path.is_dir()]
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
        f"{source} is not a LookUp3D recording. Choose a folder that holds white.tiff or green.tiff, or whose "
        "position or frame folders all do."
    )


def _choose_patterns(images: dict[str, Path], wanted: Sequence[str], source: Path) -> list[str]:
    families = {name: re.sub(r"_?\d+$", "", name) for name in images if name not in NOT_PATTERNS}
    offered = ", ".join(dict.fromkeys(families.values())) or "none"
    if not wanted and len(set(families.values())) != 1:
        raise Refusal(f"{source} holds these families of patterns: {offered}. Say which patterns to import.")
    chosen: dict[str, None] = {}
    for wish in wanted or ["*"]:
        wish = wish.strip().lower().removesuffix(".tiff")
        matches = [name for name, family in families.items() if wish == family or fnmatchcase(name, wish)]
        if not matches:
            raise Refusal(f"{source} holds no pattern named {wish}. Choose from these families: {offered}.")
        chosen |= dict.fromkeys(matches)
    require_count(len(chosen), MAX_PATTERNS, "patterns", str(source))
    return list(chosen)


def _frames(folder: Path, names: dict[str, str]) -> dict[str, Path]:
    images = _images(folder)
    if missing := [name for name in names.values() if name not in images]:
        raise Refusal(f"{folder} has no {missing[0]} image. Copy it there, or move the folder out of the recording.")
    return {ours: images[theirs] for ours, theirs in (names | {"black": "black"}).items() if theirs in images}


def _require_dark_black(frames: dict[str, Path], black_scale: float) -> None:
    """No pattern can be darker than black, unless black had the longer exposure."""
    if "black" not in frames:
        return
    means = {
        name: cv2.resize(read_image(path), (64, 48), interpolation=cv2.INTER_AREA) for name, path in frames.items()
    }
    black = means.pop("black") * black_scale
    darkest, slack = np.min(list(means.values()), 0), 0.005 * means["white"].max()
    if np.mean(black > 1.5 * darkest + slack) > 0.02:
        raise Refusal(
            f"{frames['black']} is brighter than the patterns' dark parts. Older recordings gave black ten times the "
            "exposure: import those with a black scale of 0.1."
        )


def _copy_capture(frames: dict[str, Path], folder: Path, black_scale: float) -> None:
    folder.mkdir(exist_ok=True)
    for name, path in frames.items():
        if name == "black" and black_scale != 1:
            black = read_image(path)
            write_png(folder / "black.png", np.rint(black * black_scale).astype(black.dtype))
        else:
            shutil.copyfile(path, folder / f"{name}{path.suffix.lower()}")


def _read_board(path: Path | None, source: Path) -> Board:
    """One of our board files, or one with LookUp3D's keys. Its boards have the legacy layout."""
    if path is None:
        raise Refusal(f"The sweep {source} needs a description of its board. Give a board.json.")
    data = read_json(path)
    if "checker_size" in data:
        keys = {"checker_size": "square_mm", "marker_size": "marker_mm"}
        data = {"border": 0} | {keys.get(key, key): value for key, value in data.items()}
        data = {key: value for key, value in data.items() if key in Board.model_fields}
    return validated(Board, {"legacy": True} | data, path)
