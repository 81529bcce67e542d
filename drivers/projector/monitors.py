"""This picks the projector from among the computer's monitors."""

from collections.abc import Sequence
from dataclasses import dataclass

from nelu3d.core.errors import DeviceError


@dataclass(frozen=True)
class Monitor:
    name: str  # what `ScreenSettings.monitor` remembers; its place in the list changes between boots
    width: int
    height: int
    refresh_hz: float
    primary: bool
    left: int = 0  # on the desktop
    top: int = 0
    rotation: int = 0  # the system's own code
    scaled: bool = False  # the desktop resamples the picture on its way out

    def __str__(self) -> str:
        return f"{self.name} ({self.width} x {self.height} at {self.refresh_hz:.2f} Hz)"

    def overlaps(self, other: "Monitor") -> bool:
        return (
            self.left < other.left + other.width
            and other.left < self.left + self.width
            and self.top < other.top + other.height
            and other.top < self.top + self.height
        )


def wayland_error() -> DeviceError:
    return DeviceError(
        "This desktop runs Wayland, which hides from programs where their window is, whether it is rescaled, and "
        "whether a night light tints it. The patterns cannot be shown exactly.",
        "Log out, choose an X11 or Xorg session on the login screen, and log in again.",
    )


def find_projector(monitors: Sequence[Monitor], name: str | None, resolution: tuple[int, int] | None) -> Monitor:
    """Return the named monitor, or else the only one beside the main one. It must show pictures pixel for pixel."""
    if name is None:
        matches = [monitor for monitor in monitors if not monitor.primary] if len(monitors) > 1 else []
    else:
        matches = [monitor for monitor in monitors if monitor.name.casefold() == name.casefold()]
    connected = ", ".join(map(str, monitors)) or "none"
    if not matches:
        raise DeviceError(
            f"The projector{f' {name}' if name else ''} is not among the monitors: {connected}.",
            "Turn it on, check its cable, and extend the desktop onto it. If it has moved to another socket, correct "
            "projector.monitor.",
        )
    if len(matches) > 1:
        raise DeviceError(
            f"Several monitors could be the projector: {connected}.", "Set projector.monitor to its name."
        )
    projector = matches[0]
    for other in monitors:
        if other is not projector and other.overlaps(projector):
            raise DeviceError(
                f"The projector {projector.name} mirrors {other.name}.",
                "In the display settings, extend the desktop onto it instead.",
            )
    if projector.scaled:
        raise DeviceError(
            f"The desktop rescales the picture on {projector.name}, which blurs the patterns.",
            "In the display settings, turn off fractional scaling.",
        )
    if resolution not in (None, (projector.width, projector.height)):
        raise DeviceError(
            f"The projector is {projector}, but the profile has {list(resolution or ())}.",
            "Set its native resolution in the display settings, or correct projector.resolution.",
        )
    return projector


def require_plain_ramps(monitor: Monitor, ramps: Sequence[Sequence[int]]) -> None:
    """Refuse 16-bit gamma ramps that are not straight. A night light would differ between a sweep and a scan."""
    for ramp in ramps:
        # Some graphics drivers report zeros until a ramp has been loaded.
        if any(ramp) and any(abs(level / 65535 - index / (len(ramp) - 1)) > 0.006 for index, level in enumerate(ramp)):
            raise DeviceError(
                f"The desktop alters the colours on {monitor.name}.",
                "Turn off its night light, and remove any colour profile or brightness setting for the projector.",
            )
