"""The photographs that another program writes into a folder. They are read, and never moved or deleted."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.images import PHOTOGRAPHS, read_image
from nelu3d.drivers.clock import Clock

QUIET_S = 0.3  # a file that has not changed for this long is tried
GIVE_UP_S = 10.0  # and after this long it is not going to become readable
UNREADABLE = (".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".dng", ".heic", ".heif", ".hif")

Stamp = tuple[int, int]  # when it was last written, and its size


def listing(folder: Path) -> dict[Path, Stamp]:
    """With its subfolders, since tethering programs start one each day."""
    try:
        entries = _visible(folder)
    except OSError as error:
        raise DeviceError(
            f"The folder {folder} cannot be read ({error.strerror}).",
            "Set camera.folder to the folder in which the tethering program saves.",
        ) from error
    for subfolder in [entry for entry in entries if entry.is_dir()]:
        with suppress(OSError):
            entries += _visible(Path(subfolder))
    stamps = {}
    for entry in entries:
        if (path := Path(entry)).suffix.lower() in (*PHOTOGRAPHS, *UNREADABLE):
            with suppress(OSError):  # it has just been renamed
                status = path.stat()  # the entry's own is out of date on Windows while the file is open
                stamps[path] = status.st_mtime_ns, status.st_size
    return stamps


def newest_readable(stamps: dict[Path, Stamp]) -> Path | None:
    readable = [path for path in stamps if path.suffix.lower() in PHOTOGRAPHS]
    return max(readable, key=lambda path: (stamps[path][0], path), default=None)


class Arrival:
    """The next photograph to arrive after this moment. `last` is the one before, whose other formats may still come."""

    def __init__(self, folder: Path, last: Path | None, clock: Clock) -> None:
        self._folder, self._last, self._clock = folder, last, clock
        self._old = listing(folder)
        self._new: dict[Path, Stamp] = {}
        self._changed_s = clock.now()

    def complete(self) -> tuple[Path, np.ndarray] | None:
        """The newest, once it is whole. If two have come, the earlier may have been taken before the light changed."""
        new = {path: stamp for path, stamp in listing(self._folder).items() if self._is_new(path, stamp)}
        if new != self._new:
            self._new, self._changed_s = new, self._clock.now()
        quiet_s = self._clock.now() - self._changed_s
        if not new or quiet_s < QUIET_S:
            return None
        path = newest_readable(new)
        try:
            if path is None:
                raise Refusal(f"{min(new)} is in a format that cannot be read.", "Set the camera to save JPEG as well.")
            return path, read_image(path)
        except Refusal as refusal:
            if quiet_s > GIVE_UP_S:
                raise DeviceError(refusal.cause, refusal.remedy) from refusal
            return None

    def _is_new(self, path: Path, stamp: Stamp) -> bool:
        twin = self._last and path != self._last and path.with_suffix("") == self._last.with_suffix("")
        return self._old.get(path) != stamp and not twin


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.name.startswith((".", "~"))]
