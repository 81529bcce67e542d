"""A recorded sweep: the board, the camera, and one capture folder for each stop."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from core.board import Board
from core.camera import CameraModel
from core.files import atomic
from core.folders import entries, named
from core.json_files import read_json, write_json


@dataclass(frozen=True)
class Stop:
    folder: Path
    position_mm: float | None


@dataclass(frozen=True, eq=False)
class Sweep:
    folder: Path
    board: Board
    camera: CameraModel | None
    views: list[Path]
    stops: list[Stop]  # in the numeric order of their folders

    @classmethod
    def open(cls, folder: Path) -> "Sweep":
        paths = entries(folder)
        table, camera, views = named(paths, "stops.csv"), named(paths, "camera.json"), named(paths, "views")
        positions = dict(list(csv.reader(table.read_text().splitlines()))[1:]) if table else {}
        return cls(
            folder,
            Board.read(folder / "board.json"),
            CameraModel.from_json(read_json(camera)) if camera else None,
            entries(views) if views else [],
            [Stop(p, float(positions[p.name]) if table else None) for p in paths if p.name.isdigit()],
        )


def write_stops(sweep_folder: Path, stops: Iterable[Stop]) -> None:
    """Replace stops.csv. Stops without a position are not listed."""
    rows = [(stop.folder.name, f"{stop.position_mm:.5f}") for stop in stops if stop.position_mm is not None]
    with atomic(sweep_folder / "stops.csv", force=True) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("folder", "position_mm"), *rows])


def write_camera(sweep_folder: Path, camera: CameraModel) -> None:
    """Replace camera.json."""
    write_json(sweep_folder / "camera.json", camera.to_json())
