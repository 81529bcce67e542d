"""A folder of results, as a sequence's reconstruction leaves it."""

from pathlib import Path

from nelu3d.core.folders import entries


def is_result(folder: Path) -> bool:
    return (folder / "mesh.ply").is_file()


def result_frames(folder: Path) -> list[Path]:
    """In order. A frame that failed, or is still to come, has no folder."""
    return [path for path in entries(folder) if is_result(path)] if folder.is_dir() else []
