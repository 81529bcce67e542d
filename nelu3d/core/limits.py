"""These limits bound the inputs, and refuse early when the disk or the memory is too small."""

import shutil
from pathlib import Path

from nelu3d.core.errors import Refusal

MAX_MEGAPIXELS = 70
MAX_PATTERNS = 44
MAX_STOPS = 2500
MAX_FRAMES = 100_000
MAX_FILE_MB = 2000  # an image or a mesh
MAX_JSON_MB = 64
MAX_TEXT_MB = 4  # a table, a profile or a camera file


def require_pixels(width: int, height: int, what: str) -> None:
    if width * height > MAX_MEGAPIXELS * 1e6:
        raise Refusal(
            f"{what} has {width * height / 1e6:.1f} megapixels, and the limit is {MAX_MEGAPIXELS}. "
            "Use a smaller camera region, or binning."
        )


def require_count(count: int, limit: int, things: str, what: str) -> None:
    if count > limit:
        raise Refusal(f"{what} has {count:,} {things}, and the limit is {limit:,}. Use {count - limit:,} fewer.")


def require_disk(path: Path, needed_bytes: float, what: str) -> None:
    """`path` need not exist yet."""
    existing = next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.exists())
    _require(needed_bytes, shutil.disk_usage(existing).free, what, f"disk space at {existing}", "choose another disk")


def require_memory(needed_bytes: float, what: str, otherwise: str = "use a smaller camera region") -> None:
    import psutil

    _require(needed_bytes, psutil.virtual_memory().available, what, "memory", otherwise)


def _require(needed: float, free: float, what: str, resource: str, otherwise: str) -> None:
    if needed > free:
        raise Refusal(
            f"{what} needs {_format_size(needed)} of {resource}, and {_format_size(free)} is free. "
            f"Free {_format_size(needed - free)} more, or {otherwise}."
        )


def _format_size(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"
