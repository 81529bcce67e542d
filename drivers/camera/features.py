"""A camera's GenICam features: each write is read back, and a camera is put in one known, linear state."""

import math
from typing import Any

from genicam import genapi
from nelu3d.drivers.camera.pixels import best_format, pixel_format
from nelu3d.profiles.camera import GenicamSettings

from nelu3d.core.errors import DeviceError

# A camera keeps whatever its last program left. These are set wherever they exist, in this order.
PLAIN_STATE: dict[str, str | int | bool] = {
    "AcquisitionMode": "Continuous",
    "ExposureAuto": "Off",
    "GainAuto": "Off",
    "BalanceWhiteAuto": "Off",
    "BlackLevelAuto": "Off",
    "ExposureMode": "Timed",
    "GammaEnable": False,
    "LUTEnable": False,
    "SharpeningEnable": False,
    "TestPattern": "Off",
    "BinningHorizontal": 1,
    "BinningVertical": 1,
    "DecimationHorizontal": 1,
    "DecimationVertical": 1,
}
# These do no harm to the pixels where a camera insists on them.
PREFERRED_STATE: dict[str, str | int | bool] = {
    "AcquisitionFrameRateEnable": False,  # It would cap the exposure and the trigger rate.
    "ChunkModeActive": False,
    "GainSelector": "All",
    "BlackLevelSelector": "All",
}
_REFUSALS = (genapi.AccessException, genapi.OutOfRangeException, genapi.InvalidArgumentException)


class Features:
    """A node map in which a missing feature is no error."""

    def __init__(self, nodes: Any) -> None:
        self._nodes = nodes

    def node(self, *names: str) -> Any:
        """The first of these that the camera offers now, or None. Older cameras use older names."""
        for name in names:
            node = getattr(self._nodes, name, None)
            if node is not None and genapi.is_available(node.get_access_mode()):
                return node
        return None

    def get(self, *names: str, default: Any = None) -> Any:
        node = self.node(*names)
        return default if node is None else node.value

    def choices(self, name: str) -> tuple[str, ...]:
        return tuple(getattr(self.node(name), "symbolics", ()))

    def request(self, name: str, value: str | float | bool) -> bool:
        """Set a feature, and say whether it now has that value."""
        node = self.node(name)
        if node is None:
            return False
        if not _same(node.value, value):
            try:
                node.value = value
            except _REFUSALS:
                return False
        return _same(_read_back(node), value)

    def require(self, name: str, value: str | float | bool) -> None:
        """Set a feature if the camera has it, and fail if it keeps another value."""
        if self.node(name) is not None and not self.request(name, value):
            raise DeviceError(
                f"The camera keeps {name} at {self.get(name)}, and scans need {value}. Load the default settings in "
                f"the maker's viewer, set {name} there, and close the viewer."
            )

    def set_nearest(self, node: Any, value: float) -> float:
        """Set a number as near as its range and step allow, and return what the camera took."""
        low, high = node.min, node.max
        value = min(max(value, low), high)
        if isinstance(node, genapi.IInteger) or node.has_inc():
            value = low + min(round((value - low) / node.inc), (high - low) // node.inc) * node.inc
        if genapi.is_writable(node.get_access_mode()):
            node.value = int(value) if isinstance(node, genapi.IInteger) else float(value)
        return float(_read_back(node))


def _read_back(node: Any) -> Any:
    """Ask the camera itself: the node map would answer from its cache with what was written."""
    node.node.invalidate_node()
    return node.value


def _same(found: Any, wanted: Any) -> bool:
    return math.isclose(found, wanted, abs_tol=1e-3) if isinstance(found, float) else bool(found == wanted)


def configure(features: Features, settings: GenicamSettings) -> None:
    """Turn off all that bends, moves or adapts the picture, and apply the profile."""
    _turn_triggers_off(features)
    # A mirrored readout renames the Bayer formats, and the format decides which other features exist.
    for name in ("ReverseX", "ReverseY"):
        features.require(name, False)
    _set_pixel_format(features, settings.pixel_format)
    for name, value in PLAIN_STATE.items():
        features.require(name, value)
    for name, value in PREFERRED_STATE.items():
        features.request(name, value)
    if features.get("GammaEnable", default=True):
        features.require("Gamma", 1.0)
    if settings.black_level is None:
        _zero_black_level(features)
    _set_region(features, settings.region)
    if settings.packet_bytes and (packet := features.node("GevSCPSPacketSize")) is not None:
        features.set_nearest(packet, settings.packet_bytes - (settings.packet_bytes - packet.min) % packet.inc)


def _turn_triggers_off(features: Features) -> None:
    """Any trigger left on, such as AcquisitionStart's, would hold back every frame."""
    for selector in features.choices("TriggerSelector"):
        features.require("TriggerSelector", selector)
        features.require("TriggerMode", "Off")
    if not features.request("TriggerSelector", "FrameStart"):
        features.request("TriggerSelector", "ExposureStart")
    features.require("TriggerMode", "Off")


def _set_pixel_format(features: Features, wanted: str | None) -> None:
    offered = features.choices("PixelFormat")
    readable = [name for name in offered if pixel_format(name)]
    best = best_format(readable)
    if best is None:
        raise DeviceError(f"The camera offers only {', '.join(offered)}. Use one with a Mono, Bayer or RGB format.")
    chosen = next((name for name in readable if name.lower() == (wanted or best).lower()), None)
    if chosen is None:
        raise DeviceError(
            f"This camera cannot scan in {wanted}. Set camera.pixel_format to one of {', '.join(readable)}."
        )
    features.require("PixelFormat", chosen)


def _zero_black_level(features: Features) -> None:
    for name in ("BlackLevel", "BlackLevelRaw"):
        if features.node(name) is not None:
            if not features.request(name, 0):
                raise DeviceError(
                    f"The camera's black level is {features.get(name):g} and cannot be set to zero. Cap the lens, "
                    "read the mean count in the maker's viewer, and set camera.black_level to it."
                )
            return


def _set_region(features: Features, region: tuple[int, int, int, int] | None) -> None:
    # An offset limits the size, so clear the offsets first and set them last.
    for name in ("OffsetX", "OffsetY"):
        features.require(name, 0)
    left, top, width, height = region or (0, 0, None, None)
    for name, wanted in (("Width", width), ("Height", height), ("OffsetX", left), ("OffsetY", top)):
        node = features.node(name)
        if node is None:
            if wanted:
                raise DeviceError(f"This camera has no {name}. Start camera.region at 0, 0, or leave it out.")
        elif wanted is None:
            features.set_nearest(node, node.max)
        elif not features.request(name, wanted):
            raise DeviceError(
                f"The camera cannot take the region's {name} of {wanted}. It allows {node.min} to {node.max} in steps "
                f"of {node.inc}. Correct camera.region."
            )
