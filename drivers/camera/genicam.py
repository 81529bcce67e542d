"""This finds and opens GenICam cameras. harvesters is imported only when one is asked for."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.camera.contract import Camera, FoundCamera
from nelu3d.profiles.camera import GenicamSettings

PRODUCER_PATH = "GENICAM_GENTL64_PATH"


def list_cameras(producers: Sequence[Path] = ()) -> list[FoundCamera]:
    """List the cameras that these producers see. The default producers are those on GENICAM_GENTL64_PATH."""
    with ExitStack() as resources:
        return _discover(producers, resources)[0]


def open_camera(settings: GenicamSettings) -> Camera:
    """Connect to the camera, make it linear, and prove with one frame that it delivers."""
    from nelu3d.drivers.camera import gentl
    from nelu3d.drivers.camera.genicam_camera import GenicamCamera

    with ExitStack() as resources:
        found = _choose(*_discover(settings.producers, resources), settings.serial)
        link = resources.enter_context(gentl.connect(found.producer, found.serial))
        camera = GenicamCamera(link, settings, found.model, found.serial)
        camera.resources.push(resources.pop_all())
        return camera


def _producer_files(named: Sequence[Path]) -> list[Path]:
    files = [path.expanduser() for path in named]
    for file in files:
        if not file.is_file():
            raise DeviceError(
                f"The GenTL producer {file} is not a file.", "Set camera.producers to the maker's .cti file."
            )
    if not files:
        folders = os.environ.get(PRODUCER_PATH, "").split(os.pathsep)
        files = [file for folder in folders if folder for file in sorted(Path(folder).glob("*.cti"))]
    if not files:
        raise DeviceError(
            f"No GenTL producer (a .cti file) is in the folders on {PRODUCER_PATH}.",
            "Install the camera maker's SDK and log in again, or set camera.producers to its .cti file.",
        )
    return list(dict.fromkeys(file.resolve() for file in files))


def _discover(producers: Sequence[Path], resources: ExitStack) -> tuple[list[FoundCamera], list[DeviceError]]:
    """Return the cameras, and why any producer failed. A broken producer must not hide another maker's camera."""
    from nelu3d.drivers.camera import gentl

    cameras: dict[tuple[str, str], FoundCamera] = {}
    failures = []
    for file in _producer_files(producers):
        try:
            devices = resources.enter_context(gentl.load(file))
        except DeviceError as error:
            failures.append(error)
            continue
        for device in devices:
            # Several producers can see one GigE camera.
            cameras.setdefault((device.model, device.serial), device)
    if failures and not cameras:
        raise DeviceError(" ".join(failure.cause for failure in failures), failures[0].remedy)
    return list(cameras.values()), failures


def _choose(cameras: list[FoundCamera], failures: list[DeviceError], serial: str | None) -> FoundCamera:
    matches = [camera for camera in cameras if serial in (None, camera.serial)]
    if len(matches) == 1:
        return matches[0]
    if not cameras:
        raise DeviceError(
            "No camera was found.",
            "Check its cable and power, and that the maker's viewer sees it; then close the viewer. A GigE camera "
            "must be on the same subnet as its network adapter.",
        )
    seen = ", ".join(f"{camera.model} (serial {camera.serial})" for camera in cameras)
    if serial is None:
        raise DeviceError(
            f"Several cameras are connected: {seen}.", "Set camera.serial to the serial number of the scanner's camera."
        )
    if matches:
        raise DeviceError(
            f"Several cameras have the serial {serial}: {seen}.",
            "Set camera.producers to the .cti file of this camera's maker alone.",
        )
    causes = [f"No camera has the serial {serial}. Connected: {seen}.", *(failure.cause for failure in failures)]
    raise DeviceError(" ".join(causes), "Check its cable, or correct camera.serial.")
