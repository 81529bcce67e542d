"""A GenICam camera is set through its features. Each write is read back from the camera."""

import math
from typing import Any

from genicam import genapi

from nelu3d.core.errors import DeviceError

Value = str | float | bool
_REFUSALS = (genapi.AccessException, genapi.OutOfRangeException, genapi.InvalidArgumentException)
EXPOSURE = ("ExposureTime", "ExposureTimeAbs")
FRAME_RATE = ("AcquisitionFrameRate", "AcquisitionFrameRateAbs")
FRAME_PER_EXPOSURE = 1.1


class Features:
    """This wraps a node map so that a missing feature is no error."""

    def __init__(self, nodes: Any) -> None:
        self._nodes = nodes

    def node(self, *names: str) -> Any:
        """Return the first of these that the camera offers now, or None. Older cameras use older names."""
        for name in names:
            node = getattr(self._nodes, name, None)
            if node is not None and genapi.is_available(node.get_access_mode()):
                return node
        return None

    def get(self, *names: str, default: Any = None) -> Any:
        node = self.node(*names)
        return default if node is None else _read_back(node)

    def choices(self, name: str) -> tuple[str, ...]:
        return tuple(getattr(self.node(name), "symbolics", ()))

    def request(self, name: str, value: Value) -> bool:
        """Set a feature, and say whether it now has that value."""
        node = self.node(name)
        if node is None or (typed := _convert(node, name, value)) is None:
            return False
        if not _is_same(node.value, typed):
            try:
                node.value = typed
            except _REFUSALS:
                return False
        return _is_same(_read_back(node), typed)

    def require(self, name: str, value: Value) -> None:
        """Set a feature if the camera has it, and fail if it keeps another value."""
        if self.node(name) is not None and not self.request(name, value):
            raise DeviceError(
                f"The camera keeps {name} at {self.get(name)}, and scans need {value}.",
                f"Load the default settings in the maker's viewer, set {name} there, and close the viewer.",
            )

    def set_nearest(self, node: Any, value: float) -> float:
        """Set a number as near as its range and step allow, and return what the camera took."""
        low, high = _read_limits(node)
        value = min(max(value, low), high)
        if isinstance(node, genapi.IInteger) or node.has_inc():
            value = low + min(round((value - low) / node.inc), (high - low) // node.inc) * node.inc
        if genapi.is_writable(node.get_access_mode()):
            node.value = int(value) if isinstance(node, genapi.IInteger) else float(value)
        return float(_read_back(node))


def _read_limits(node: Any) -> tuple[float, float]:
    """Read past the cache, because another feature may have changed the limits."""
    node.node.invalidate_node()
    return node.min, node.max


def _convert(node: Any, name: str, value: Value) -> Value | None:
    """Convert to this camera's type, or return None. Hikrobot, for one, spells a binning of 1 `BinningHorizontal1`."""
    off = value is False or value == "Off"
    if isinstance(node, genapi.IEnumeration):
        spellings = ["Off"] if off else ["On"] if value is True else [value, f"{name}{value}", f"X{value}", f"x{value}"]
        return next((entry for entry in spellings if entry in (*node.symbolics, node.value)), None)
    if isinstance(node, genapi.IBoolean):
        return False if off else value if isinstance(value, bool) else None
    if isinstance(value, str):
        return None
    return int(value) if isinstance(node, genapi.IInteger) else float(value)


def _read_back(node: Any) -> Any:
    """Ask the camera itself: the node map would answer from its cache with what was written."""
    node.node.invalidate_node()
    return node.value


def _is_same(found: Any, wanted: Any) -> bool:
    return math.isclose(found, wanted, abs_tol=1e-3) if isinstance(found, float) else bool(found == wanted)


class Sensor:
    """This sets the exposure in microseconds and the gain in decibels, however the camera's maker counts them."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._slowed = False

    def exposure_limits_us(self) -> tuple[float, float]:
        """Return zeros if the exposure cannot be set. The longest is found by trying, so set one afterwards."""
        node = self._features.node(*EXPOSURE)
        return (0.0, 0.0) if node is None else (float(node.min), self.set_exposure(math.inf))

    def set_exposure(self, exposure_us: float) -> float:
        node = self._features.node(*EXPOSURE)
        if node is None:
            raise DeviceError(
                "This camera has no ExposureTime, so it cannot scan.", "Use one whose exposure can be set."
            )
        if self._slowed:
            self._features.set_nearest(node, node.min)
            self._set_frame_rate(math.inf)
            self._features.request("AcquisitionFrameRateEnable", False)
            self._slowed = False
        # Lucid's cameras limit the exposure to one frame, even while their frame rate is not enabled.
        if exposure_us > _read_limits(node)[1] and self._features.request("AcquisitionFrameRateEnable", True):
            self._slowed = True
            self._set_frame_rate(1e6 / (FRAME_PER_EXPOSURE * exposure_us))
        return self._features.set_nearest(node, exposure_us)

    def set_gain(self, gain_db: float) -> float:
        node = self._features.node("Gain", "GainAbs", "GainRaw")
        if node is None:
            return 0.0
        unit = node.unit.strip().lower()
        is_float = isinstance(node, genapi.IFloat) and node.node.name != "GainRaw"
        # Without a unit, decibels start at 0 (Allied Vision) and factors at 1 (IDS).
        if unit == "db" or (is_float and not unit and node.min < 1):
            return self._features.set_nearest(node, gain_db)
        if is_float and unit in ("", "x", "times", "factor"):
            return 20 * math.log10(self._features.set_nearest(node, 10 ** (min(max(gain_db, 0), 200) / 20)))
        self._features.set_nearest(node, node.min)  # In any other unit, only the lowest value is known to be none.
        return 0.0

    def _set_frame_rate(self, rate_hz: float) -> None:
        if (node := self._features.node(*FRAME_RATE)) is not None:
            self._features.set_nearest(node, rate_hz)
