"""A DSLR or a phone behind any tethering program: each frame is the next photograph to arrive in a folder."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.images import read_image
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.arrivals import Arrival, listing, newest_readable
from nelu3d.drivers.camera.contract import CameraInfo, no_trigger
from nelu3d.drivers.camera.exif import Exif
from nelu3d.drivers.clock import Clock
from nelu3d.drivers.commands import running
from nelu3d.profiles.camera import FolderSettings

POLL_S = 0.1
UNTOLD_EXPOSURE_US = 100_000.0  # stands for an exposure that the files do not give; only ratios of exposures are used
PRESS, WAITING = "Press the shutter once", "Waiting for the photograph"


class FolderCamera:
    """It is described by the newest photograph in the folder, until one has been taken."""

    def __init__(self, settings: FolderSettings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._last = newest_readable(listing(settings.folder))
        self._seen: set[int] = set()
        self._held: Exif | None = None  # the settings that the next photograph must repeat
        path, frame = self._first()
        self.info = _described(frame, Exif.read(path))

    def set_exposure(self, exposure_us: float) -> float:
        """The user sets it on the camera. The next photograph may have another, which then has to hold."""
        self._require_folder()
        self._held = None
        return self.info.exposure_limits_us[0]

    def set_gain(self, gain_db: float) -> float:
        self._require_folder()
        return 0.0

    def grab(self, progress: Progress | None = None) -> np.ndarray:
        path, frame = self._take(progress or Progress())
        exif = Exif.read(path)
        info, before = _described(frame, exif), self.info
        if _identity(info) != _identity(before):
            raise DeviceError(
                f"{path.name} is from {_identity(info)}, and the photograph before it from {_identity(before)}.",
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

    def _first(self) -> tuple[Path, np.ndarray]:
        problem = f"{self._settings.folder} holds no JPEG, TIFF, PNG or BMP photograph yet."
        if self._last:
            try:
                return self._last, self._noted(read_image(self._last))
            except Refusal as refusal:
                problem = refusal.cause
        if self._settings.command:
            return self._take(Progress())
        raise DeviceError(problem, "Take one photograph of anything with the tethering program, and try again.")

    def _take(self, progress: Progress) -> tuple[Path, np.ndarray]:
        settings, clock = self._settings, self._clock
        arrival, deadline_s = Arrival(settings.folder, self._last, clock), clock.now() + settings.timeout_s
        task = WAITING if settings.command else PRESS
        progress.report(task, 0, 1)
        with running(settings.command, settings.folder) if settings.command else nullcontext(lambda: True) as finished:
            while not (finished() and (arrived := arrival.complete())):
                if clock.now() > deadline_s:
                    raise self._nothing_came(finished())
                clock.sleep(POLL_S, progress)
        self._last, frame = arrived
        if _checksum(frame) in self._seen and frame.min() < frame.max():
            raise DeviceError(
                f"{self._last.name} is a copy of an earlier photograph.",
                "Set the tethering program to fetch only new photographs, and try again.",
            )
        progress.report(task, 1, 1)
        return self._last, self._noted(frame)

    def _noted(self, frame: np.ndarray) -> np.ndarray:
        self._seen.add(_checksum(frame))
        return frame

    def _nothing_came(self, command_finished: bool) -> DeviceError:
        within = f"within {self._settings.timeout_s:g} s"
        if not command_finished:
            return DeviceError(f"The shutter command did not end {within}.", "It must take one photograph, and end.")
        return DeviceError(
            f"No new photograph arrived in {self._settings.folder} {within}.",
            "Check that the camera is awake, that its focus is manual, and that the tethering program saves there.",
        )

    def _require_folder(self) -> None:
        listing(self._settings.folder)


def _described(frame: np.ndarray, exif: Exif) -> CameraInfo:
    exposure_us = exif.exposure_us or UNTOLD_EXPOSURE_US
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


def _identity(info: CameraInfo) -> str:
    details = f"{info.region[2]} x {info.region[3]}", info.pixel_format, info.optics
    return f"{info.model} {info.serial} at {', '.join(filter(None, details))}"


def _checksum(frame: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(frame).data)
