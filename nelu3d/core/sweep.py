"""A recorded sweep: the board, the camera, and one capture folder for each stop."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nelu3d.core.board import Board
from nelu3d.core.camera import CameraModel
from nelu3d.core.camera_file import SUFFIXES, read_camera
from nelu3d.core.capture import is_capture, white_path
from nelu3d.core.errors import refusing_unusable_paths
from nelu3d.core.folders import entries, missing_from, named
from nelu3d.core.images import PHOTOGRAPHS, read_image
from nelu3d.core.json_files import write_json
from nelu3d.core.limits import MAX_STOPS, require_count
from nelu3d.core.stops_table import read_positions, write_positions
from nelu3d.core.tables import folder_key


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
        """Reads no image, unless the camera file leaves out the image size."""
        folder = Path(folder)
        paths = entries(folder)
        board, table, views = (named(paths, name) for name in ("board.json", "stops.csv", "views"))
        camera = named(paths, "camera", SUFFIXES)
        if not board:
            remedy = "Choose the folder of a sweep, or add its board.json."
            if is_capture(folder):
                remedy = "It is a single capture. Choose the folder of a sweep, with one for each pose of the board."
            raise missing_from(folder, "board.json", remedy, lambda below: named(entries(below), "board.json"))
        folders = [path for path in paths if _is_stop(path)]
        require_count(len(folders), MAX_STOPS, "stops", f"The sweep {folder}")
        positions = read_positions(table, [path.name for path in folders]) if table else {}

        def image_size() -> tuple[int, int]:
            return read_image(white_path(folders[0])).shape[1::-1] if folders else (0, 0)

        return cls(
            folder,
            Board.read(board),
            read_camera(camera, image_size) if camera else None,
            [path for path in entries(views) if path.suffix.lower() in PHOTOGRAPHS] if views else [],
            [Stop(path, positions.get(folder_key(path.name))) for path in folders],
        )


def _is_stop(path: Path) -> bool:
    numbered = any(character.isdigit() for character in path.name)
    return numbered and path.is_dir() and (path.name.isdigit() or is_capture(path))


def write_stops(sweep_folder: Path, stops: Iterable[Stop]) -> None:
    """Replace stops.csv. Stops without a position are not listed."""
    positions_mm = {stop.folder.name: stop.position_mm for stop in stops if stop.position_mm is not None}
    write_positions(sweep_folder / "stops.csv", positions_mm)


def write_camera(sweep_folder: Path, camera: CameraModel) -> None:
    """Replace camera.json."""
    write_json(sweep_folder / "camera.json", camera.to_json())
