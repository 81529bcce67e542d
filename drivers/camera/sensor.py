"""A GenICam camera's exposure in microseconds and its gain in decibels, however its maker counts them."""

import math

from genicam import genapi

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.camera.features import Features, limits

EXPOSURE = ("ExposureTime", "ExposureTimeAbs")
FRAME_RATE = ("AcquisitionFrameRate", "AcquisitionFrameRateAbs")
FRAME_PER_EXPOSURE = 1.1


class Sensor:
    def __init__(self, features: Features) -> None:
        self._features = features
        self._slowed = False

    def exposure_limits_us(self) -> tuple[float, float]:
        """Zeros if it cannot be set. The longest is found by trying, so set the exposure afterwards."""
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
        if exposure_us > limits(node)[1] and self._features.request("AcquisitionFrameRateEnable", True):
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
