"""What is plugged into this computer. Nothing is opened, and nothing moves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from nelu3d.drivers.camera.genicam import FoundCamera, list_cameras
from nelu3d.drivers.projector.screen import Monitor, list_monitors
from nelu3d.drivers.serial_ports import Port, list_ports

from nelu3d.core.errors import Refusal

Device = TypeVar("Device")


@dataclass(frozen=True)
class Found(Generic[Device]):
    devices: dict[str, Device]  # by the words in which to offer each
    problem: str  # why there are none, and what to do


def cameras() -> Found[FoundCamera]:
    return _find(
        list_cameras,
        lambda camera: f"{camera.vendor} {camera.model}, serial number {camera.serial}",
        "No camera was found. Check its cable, and close the maker's viewer.",
    )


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
        return Found({}, str(refusal))
    return Found(devices, "" if devices else if_none)
