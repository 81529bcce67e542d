"""A Logitech C920 that looks at the virtual world, with its modes scaled down to that world's size."""

import cv2
import numpy as np

from tests.drivers.fakes.webcam import FakeWebcam

ROLLING_S = 0.03  # from its first row to its last


class C920(FakeWebcam):
    """It gathers the light of each row at that row's own time, and a long exposure slows its frames."""

    def __init__(self, world, clock, backend, lag_s):
        size = world.settings.width, world.settings.height
        super().__init__(None, clock, size, backend, queue=6)
        plain, largest = self.backend.uncompressed, (size[0] + 80, size[1] + 120)
        self.sizes = {plain: [(32, 24), size, largest], "MJPG": [(32, 24), size]}
        self.rates_hz = {(plain, largest): 2, (plain, size): 5}
        self.world, self._lag_s, self._pictures, self._steady = world, lag_s, [(-np.inf, None)], {}
        self._frame = None

    def show(self, picture):
        """The projector's light follows each picture at its next frame, and some frames late."""
        self.clock.sleep(-self.clock.now() % (1 / self.world.settings.refresh_hz))
        self._pictures = [*self._pictures[-8:], (self.clock.now() + self._lag_s, picture)]

    def move(self, change):
        change()
        self._steady.clear()

    def _write(self, control, value):
        taken = super()._write(control, value)
        period_s = max(1 / self.rates_hz.get((self.code, self.size), 30), self._exposure_s())
        if control == cv2.CAP_PROP_EXPOSURE and period_s != self.period_s:
            self.period_s, self._arrived = period_s, int(self.clock.now() / period_s)
            self._waiting.clear()
        return taken

    def _exposure_s(self):
        return 1e-6 * self.backend.exposure_us(self.values[cv2.CAP_PROP_EXPOSURE])

    def _develop(self, number):
        """DirectShow decodes even the frames that are dropped. To save time, those from the queue repeat the last."""
        is_queued = self._waiting and self._frame is not None and self._frame.shape[1::-1] == self.size
        self._frame = self._frame if is_queued else super()._develop(number)
        return self._frame

    def gather(self, began_s, exposure_s):
        width, height = self.size
        signal = np.zeros((self.world.settings.height, self.world.settings.width, 3), np.float32)
        began_s += self.period_s - exposure_s  # the frame is read out at the same time, however long it was exposed
        starts_s = np.linspace(began_s, began_s + ROLLING_S, len(signal))
        for (since_s, picture), (until_s, _) in zip(self._pictures, [*self._pictures[1:], (np.inf, None)], strict=True):
            shares = (np.minimum(starts_s + exposure_s, until_s) - np.maximum(starts_s, since_s)).clip(0) / exposure_s
            if shares.any():
                signal += self._expose(picture, began_s, exposure_s) * np.float32(shares)[:, None, None]
        return signal if signal.shape[:2] == (height, width) else cv2.resize(signal, self.size)

    def _expose(self, picture, began_s, exposure_s):
        settings = self.world.settings
        phase = began_s if settings.flicker else round(began_s * settings.refresh_hz % 1, 3) % 1
        if (key := (id(picture), exposure_s, phase)) not in self._steady:
            self._steady = {key: (picture, self.world.expose(picture, began_s, exposure_s, ROLLING_S))} | dict(
                list(self._steady.items())[:2]
            )
        return self._steady[key][1]
