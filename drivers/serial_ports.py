"""This finds serial ports by name or by USB serial number."""

from dataclasses import dataclass

from serial.tools.list_ports import comports

from nelu3d.core.errors import DeviceError
from nelu3d.profiles.table import PortSettings


@dataclass(frozen=True)
class Port:
    name: str
    usb_serial: str
    description: str

    def __str__(self) -> str:
        number = f", USB serial number {self.usb_serial}" if self.usb_serial else ""
        return f"{self.name} ({self.description}{number})"


def list_ports() -> list[Port]:
    """No port is opened, since opening one resets an Arduino."""
    return [Port(found.device, found.serial_number or "", found.description) for found in sorted(comports())]


def find_port(settings: PortSettings, device: str) -> str:
    """Return the port's present name. An absent serial number never falls back on `port`, which may be another's."""
    if not settings.usb_serial:
        if settings.port:
            return settings.port
        raise DeviceError(f"The profile names no port for the {device}.", f"Set usb_serial or port. {describe_ports()}")
    wanted = settings.usb_serial.strip().casefold()
    # Windows' FTDI driver appends the channel's letter to the number.
    for spelling in (wanted, wanted + "a"):
        names = [port.name for port in list_ports() if port.usb_serial.casefold() == spelling]
        if len(names) == 1:
            return names[0]
        if settings.port in names:
            return settings.port
        if names:
            raise DeviceError(
                f"{' and '.join(names)} share the USB serial number {settings.usb_serial}.",
                f"Set port as well, to say which is the {device}.",
            )
    raise DeviceError(
        f"The {device} with USB serial number {settings.usb_serial} is not connected.",
        f"Check its cable and power. {describe_ports()}",
    )


def same_port(first: object, second: object) -> bool:
    """Return whether two devices' settings lead to one port today."""
    if not (isinstance(first, PortSettings) and isinstance(second, PortSettings)):
        return False
    try:
        return find_port(first, "device") == find_port(second, "device")
    except DeviceError:
        return False


def describe_ports() -> str:
    ports = list_ports()
    return f"Ports found: {'; '.join(map(str, ports))}." if ports else "This computer shows no serial ports."
