"""A sequence on disk: a folder of scan folders, which may share an empty scene and a burst's timing."""

from pathlib import Path

from pydantic import BaseModel, Field

from nelu3d.core.capture import is_capture
from nelu3d.core.folders import find_named, list_entries
from nelu3d.core.json_files import read_model

BURST, TAKEN, EMPTY, SPOOL, UNPAIRED = "burst.json", "taken.json", "empty", "spool", "unpaired"


class Burst(BaseModel):
    """This is burst.json. Other software need give only the two times."""

    period_us: float = Field(gt=0, allow_inf_nan=False)  # from one pattern to the next
    flash_delay_us: float = Field(allow_inf_nan=False)  # from a pattern to its flash; negative if the flash is first
    asked: int = 0
    kept: int = 0
    timed: bool = True  # false if frames may be missing unnoticed, so that numbers only give the order

    @classmethod
    def of(cls, folder: Path) -> "Burst | None":
        path = find_named(list_entries(folder), BURST)
        return read_model(cls, path) if path else None


def frame_folders(folder: Path) -> list[Path]:
    """List the frames in order. A numbered folder counts even without photographs, so that the loss is reported."""
    return [
        path
        for path in list_entries(folder)
        if path.is_dir() and path.name.lower() != EMPTY and (path.name[-1].isdigit() or is_capture(path))
    ]


def is_sequence(folder: Path | str) -> bool:
    folder = Path(folder)
    if not folder.is_dir() or is_capture(folder):
        return False
    return (folder / SPOOL).is_dir() or any(map(is_capture, frame_folders(folder)))


def shared_empty(folder: Path) -> Path | None:
    """Return the empty scene of every frame that has none of its own."""
    path = find_named(list_entries(folder), EMPTY)
    return path if path and path.is_dir() else None
