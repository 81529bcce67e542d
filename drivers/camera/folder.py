"""A DSLR or a phone works through any tethering program: each frame is the next photograph to arrive in a folder.

The photographs are read, and never moved or deleted.
"""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.images import PHOTOGRAPHS, read_image
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.contract import CameraInfo, no_trigger
from nelu3d.drivers.camera.exif import Exif
from nelu3d.drivers.clock import Clock
from nelu3d.drivers.commands import run_command
from nelu3d.profiles.camera import FolderSettings

QUIET_S = 0.3  # a file that has not changed for this long is tried
GIVE_UP_S = 10.0  # and after this long it is not going to become readable
UNREADABLE = (".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".dng", ".heic", ".heif", ".hif")
POLL_S = 0.1
UNKNOWN_EXPOSURE_US = 100_000.0  # stands for an exposure that the files do not give; only ratios of exposures are used
PRESS, WAITING = "Press the shutter once", "Waiting for the photograph"

Stamp = tuple[int, int]  # when a file was last written, and its size


def _list_photographs(folder: Path) -> dict[Path, Stamp]:
    """Subfolders are included, since tethering programs start one each day."""
    try:
        entries = _list_visible(folder)
    except OSError as error:
        raise DeviceError(
            f"The folder {folder} cannot be read ({error.strerror}).",
            "Set camera.folder to the folder in which the tethering program saves.",
        ) from error
    for subfolder in [entry for entry in entries if entry.is_dir()]:
        with suppress(OSError):
            entries += _list_visible(Path(subfolder))
    stamps = {}
    for entry in entries:
        if (path := Path(entry)).suffix.lower() in (*PHOTOGRAPHS, *UNREADABLE):
            with suppress(OSError):  # it has just been renamed
                status = path.stat()  # the entry's own is out of date on Windows while the file is open
                stamps[path] = status.st_mtime_ns, status.st_size
    return stamps


def _find_newest(stamps: dict[Path, Stamp]) -> Path | None:
    readable = [path for path in stamps if path.suffix.lower() in PHOTOGRAPHS]
    return max(readable, key=lambda path: (stamps[path][0], path), default=None)


class _Arrival:
    """This watches for the next photograph. `last` is the one before, whose other formats may still arrive."""

    def __init__(self, folder: Path, last: Path | None, clock: Clock) -> None:
        self._folder, self._last, self._clock = folder, last, clock
        self._old = _list_photographs(folder)
        self._new: dict[Path, Stamp] = {}
        self._changed_s = clock.now()

    def poll(self) -> tuple[Path, np.ndarray] | None:
        """Return the newest photograph once it is complete. An earlier one may show the previous pattern."""
        new = {path: stamp for path, stamp in _list_photographs(self._folder).items() if self._is_new(path, stamp)}
        if new != self._new:
            self._new, self._changed_s = new, self._clock.now()
        quiet_s = self._clock.now() - self._changed_s
        if not new or quiet_s < QUIET_S:
            return None
        path = _find_newest(new)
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


def _list_visible(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.name.startswith((".", "~"))]


class FolderCamera:
    """Until a photograph has been taken, `info` describes the newest one in the folder."""

    def __init__(self, settings: FolderSettings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._last = _find_newest(_list_photographs(settings.folder))
        self._seen: set[int] = set()
        self._held: Exif | None = None  # the settings that the next photograph must repeat
        path, frame = self._read_first()
        self.info = _describe(frame, Exif.read(path))

    def set_exposure(self, exposure_us: float) -> float:
        """The user sets the exposure on the camera. The next photograph may change it, and later ones must keep it."""
        _list_photographs(self._settings.folder)  # fails if the folder has gone, as a camera does when it is unplugged
        self._held = None
        return self.info.exposure_limits_us[0]

    def set_gain(self, gain_db: float) -> float:
        _list_photographs(self._settings.folder)
        return 0.0

    def grab(self, progress: Progress | None = None) -> np.ndarray:
        path, frame = self._take(progress or Progress())
        exif = Exif.read(path)
        info, before = _describe(frame, exif), self.info
        if _summarise(info) != _summarise(before):
            raise DeviceError(
                f"{path.name} is from {_summarise(info)}, and the photograph before it from {_summarise(before)}.",
                "Keep the camera's zoom, picture size and orientation locked, and try again.",
            )
        if changes := exif.changes_from(self._held or exif):
            raise DeviceError(
                f"The camera changed its {' and its '.join(changes)}.",
                "Put it in manual mode (M) with a fixed ISO and no bracketing, and try again.",
            )
        self.info, self._held = info, self._held or exif
        return frame

    def grab_triggered(self, count: int, fire: Callable[[], None]) -> Iterator[np.ndarray]:
        raise no_trigger("A camera that saves into a folder")

    def close(self) -> None:
        """Nothing is held between photographs."""

    def _read_first(self) -> tuple[Path, np.ndarray]:
        problem = f"{self._settings.folder} holds no JPEG, TIFF, PNG or BMP photograph yet."
        if self._last:
            try:
                frame = read_image(self._last)
                self._seen.add(_checksum(frame))
                return self._last, frame
            except Refusal as refusal:
                problem = refusal.cause
        if self._settings.command:
            return self._take(Progress())
        raise DeviceError(problem, "Take one photograph of anything with the tethering program, and try again.")

    def _take(self, progress: Progress) -> tuple[Path, np.ndarray]:
        settings, clock = self._settings, self._clock
        arrival, deadline_s = _Arrival(settings.folder, self._last, clock), clock.now() + settings.timeout_s
        task = WAITING if settings.command else PRESS
        progress.report(task, 0, 1)
        with (
            run_command(settings.command, settings.folder)
            if settings.command
            else nullcontext(lambda: True) as finished
        ):
            while not (finished() and (arrived := arrival.poll())):
                if clock.now() > deadline_s:
                    raise self._timeout_error(finished())
                clock.sleep(POLL_S, progress)
        self._last, frame = arrived
        checksum = _checksum(frame)
        if checksum in self._seen and frame.min() < frame.max():
            raise DeviceError(
                f"{self._last.name} is a copy of an earlier photograph.",
                "Set the tethering program to fetch only new photographs, and try again.",
            )
        progress.report(task, 1, 1)
        self._seen.add(checksum)
        return self._last, frame

    def _timeout_error(self, command_finished: bool) -> DeviceError:
        within = f"within {self._settings.timeout_s:g} s"
        if not command_finished:
            return DeviceError(
                f"The shutter command did not end {within}.",
                "Set camera.command to a command that takes one photograph and exits.",
            )
        return DeviceError(
            f"No new photograph arrived in {self._settings.folder} {within}.",
            "Check that the camera is awake, that its focus is manual, and that the tethering program saves there.",
        )


def _describe(frame: np.ndarray, exif: Exif) -> CameraInfo:
    exposure_us = exif.exposure_us or UNKNOWN_EXPOSURE_US
    return CameraInfo(
        model=exif.model or "Camera",
        serial=exif.serial or "(by folder)",
        region=(0, 0, frame.shape[1], frame.shape[0]),
        pixel_format=f"{'Mono' if frame.ndim == 2 else 'RGB'}{8 * frame.itemsize}",
        black_level=0,
        clip_level=int(np.iinfo(frame.dtype).max),
        exposure_limits_us=(exposure_us, exposure_us),
        exposure_steps_us=(exposure_us,),
        linear=False,
        live=False,
        optics=exif.lens,
    )


def _summarise(info: CameraInfo) -> str:
    details = f"{info.region[2]} x {info.region[3]}", info.pixel_format, info.optics
    return f"{info.model} {info.serial} at {', '.join(filter(None, details))}"


def _checksum(frame: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(frame).data)
