"""What is plugged into this computer. Nothing is opened, and nothing moves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from nelu3d.core.errors import Refusal
from nelu3d.drivers.camera import genicam, usb
from nelu3d.drivers.projector.monitors import Monitor
from nelu3d.drivers.projector.screen import list_monitors
from nelu3d.drivers.serial_ports import Port, list_ports

Device = TypeVar("Device")


@dataclass(frozen=True)
class Found(Generic[Device]):
    devices: dict[str, Device]  # by the words in which to offer each
    problem: str  # why there are none, and what to do


def cameras() -> Found[dict[str, str | None]]:
    """List the cameras, each with the keys of its [camera] table."""
    industrial = _find(
        genicam.list_cameras,
        lambda camera: f"{camera.vendor} {camera.model}, serial number {camera.serial}",
        "No GenICam camera was found. Check its cable, and close the maker's viewer.",
    )
    webcams = _find(usb.list_cameras, lambda camera: f"{camera.name} (USB, {camera.path})", "No webcam was found.")
    names = [camera.name for camera in webcams.devices.values()]
    devices = {
        words: {"driver": "genicam", "serial": each.serial or None} for words, each in industrial.devices.items()
    }
    for words, webcam in webcams.devices.items():  # a name outlasts a path, but twins share theirs
        devices[words] = {"driver": "usb", "name": webcam.name if names.count(webcam.name) == 1 else webcam.path}
    return Found(devices, "" if devices else f"{webcams.problem} {industrial.problem}")


def monitors() -> Found[Monitor]:
    return _find(
        list_monitors,
        lambda m: f"{m.name}, {m.width} x {m.height} at {m.refresh_hz:.4g} Hz{' (the main monitor)' * m.primary}",
        "No monitor was found.",
    )


def ports() -> Found[Port]:
    return _find(list_ports, str, "No serial port was found. Check the cable and the power.")


def _find(lister: Callable[[], list[Device]], describe: Callable[[Device], str], if_none: str) -> Found[Device]:
    try:
        devices = {describe(device): device for device in lister()}
    except Refusal as refusal:
        return Found({}, refusal.text)
    return Found(devices, "" if devices else if_none)
