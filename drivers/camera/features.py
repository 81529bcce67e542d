"""A camera's GenICam features. Each write is read back from the camera."""

import math
from typing import Any

from genicam import genapi

from nelu3d.core.errors import DeviceError

Value = str | float | bool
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
        return default if node is None else _read_back(node)

    def choices(self, name: str) -> tuple[str, ...]:
        return tuple(getattr(self.node(name), "symbolics", ()))

    def request(self, name: str, value: Value) -> bool:
        """Set a feature, and say whether it now has that value."""
        node = self.node(name)
        if node is None or (typed := _as_typed(node, name, value)) is None:
            return False
        if not _same(node.value, typed):
            try:
                node.value = typed
            except _REFUSALS:
                return False
        return _same(_read_back(node), typed)

    def require(self, name: str, value: Value) -> None:
        """Set a feature if the camera has it, and fail if it keeps another value."""
        if self.node(name) is not None and not self.request(name, value):
            raise DeviceError(
                f"The camera keeps {name} at {self.get(name)}, and scans need {value}.",
                f"Load the default settings in the maker's viewer, set {name} there, and close the viewer.",
            )

    def set_nearest(self, node: Any, value: float) -> float:
        """Set a number as near as its range and step allow, and return what the camera took."""
        low, high = limits(node)
        value = min(max(value, low), high)
        if isinstance(node, genapi.IInteger) or node.has_inc():
            value = low + min(round((value - low) / node.inc), (high - low) // node.inc) * node.inc
        if genapi.is_writable(node.get_access_mode()):
            node.value = int(value) if isinstance(node, genapi.IInteger) else float(value)
        return float(_read_back(node))


def limits(node: Any) -> tuple[float, float]:
    """As they are now: another feature may have changed them."""
    node.node.invalidate_node()
    return node.min, node.max


def _as_typed(node: Any, name: str, value: Value) -> Value | None:
    """The value in this camera's type, or None. Makers differ: Hikrobot's binning of 1 is `BinningHorizontal1`."""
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


def _same(found: Any, wanted: Any) -> bool:
    return math.isclose(found, wanted, abs_tol=1e-3) if isinstance(found, float) else bool(found == wanted)
