"""A recorded sweep holds the board, the camera, and one capture folder for each stop."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.core.camera_file import SUFFIXES, read_camera
from nelu3d.core.capture import is_capture, read_white
from nelu3d.core.errors import Refusal, refusing_unusable_paths
from nelu3d.core.folders import find_named, list_entries, missing_error
from nelu3d.core.images import PHOTOGRAPHS
from nelu3d.core.json_files import write_json
from nelu3d.core.limits import MAX_STOPS, require_count
from nelu3d.core.tables import folder_key, parse_number, read_table, write_table

_UNITS_MM = {"": 1.0, "mm": 1.0, "um": 0.001, "μm": 0.001, "cm": 10.0, "m": 1000.0, "in": 25.4, "inch": 25.4}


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
    @refusing_unusable_paths()
    def open(cls, folder: Path | str) -> "Sweep":
        """No image is read, unless the camera file leaves out the image size."""
        folder = Path(folder)
        paths = list_entries(folder)
        board, table, views = (find_named(paths, name) for name in ("board.json", "stops.csv", "views"))
        camera = find_named(paths, "camera", SUFFIXES)
        if not board:
            remedy = "Choose the folder of a sweep, or add its board.json."
            if is_capture(folder):
                remedy = "It is a single capture. Choose the folder of a sweep, with one for each pose of the board."
            raise missing_error(
                folder, "board.json", remedy, lambda below: find_named(list_entries(below), "board.json")
            )
        folders = [path for path in paths if _is_stop(path)]
        require_count(len(folders), MAX_STOPS, "stops", f"The sweep {folder}")
        positions = _read_positions(table, [path.name for path in folders]) if table else {}

        def image_size() -> tuple[int, int]:
            return read_white(folders[0]).shape[1::-1] if folders else (0, 0)

        return cls(
            folder,
            Board.read(board),
            read_camera(camera, image_size) if camera else None,
            [path for path in list_entries(views) if path.suffix.lower() in PHOTOGRAPHS] if views else [],
            [Stop(path, positions.get(folder_key(path.name))) for path in folders],
        )


def _is_stop(path: Path) -> bool:
    numbered = any(character.isdigit() for character in path.name)
    return numbered and path.is_dir() and (path.name.isdigit() or is_capture(path))


def write_stops(sweep_folder: Path, stops: Iterable[Stop]) -> None:
    """Replace stops.csv. Stops without a position are not listed."""
    rows = [(stop.folder.name, f"{stop.position_mm:.5f}") for stop in stops if stop.position_mm is not None]
    write_table(sweep_folder / "stops.csv", [("folder", "position_mm"), *rows])


def write_camera(sweep_folder: Path, camera: CameraModel) -> None:
    """Replace camera.json."""
    write_json(sweep_folder / "camera.json", camera.to_json())


def _read_positions(path: Path, folders: Iterable[str]) -> dict[str, float]:
    """Read positions in millimetres by `folder_key`. Rows for no known folder are titles, notes or deleted stops."""
    table = read_table(path, "position", _UNITS_MM, "folder and position_mm")
    keys, positions = set(map(folder_key, folders)), dict[str, float]()
    for where, cells in table.rows_for(keys):
        position_mm = parse_number(cells[table.quantity], _UNITS_MM, table.unit)
        if position_mm is None:
            raise Refusal(
                f"{where} gives the position as {cells[table.quantity]!r}.",
                "Write a number of millimetres, such as 12.5.",
            )
        if positions.setdefault(folder_key(cells["folder"]), position_mm) != position_mm:
            raise Refusal(f"{where} gives the folder {cells['folder']} a second position.", "Remove the wrong row.")
    if keys and not positions and any(map(any, table.rows)):
        raise Refusal(f"{path} gives no position for any of the sweep's folders.", "Correct it, or remove it.")
    return positions
