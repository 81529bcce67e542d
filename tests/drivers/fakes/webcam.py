"""A webcam behind OpenCV's VideoCapture, with a webcam's faults.

It runs free with a rolling shutter, delivers late, and keeps its oldest frames when its queue is full. Settings reach
the sensor some frames after they are written, and each stream starts with everything automatic.
"""

import sys
from collections import deque
from types import SimpleNamespace

import cv2
import cv2_enumerate_cameras
import numpy as np

from nelu3d.drivers.camera import usb, usb_controls
from nelu3d.profiles.camera import UsbSettings

AUTOMATICS = ("exposure", "gain", "white balance", "focus")
BANDS = 8  # of rows, each exposed a little later than the one above
SHARPEST = 35


class FakeWebcam:
    """`light(time_s)` is the scene, mono or RGB, as the share of the sensor's range that it fills in 10 ms."""

    def __init__(self, light, clock, size, backend="V4L2", *, queue=4, delay=2, rate_hz=30, blend=0.0, noise=0.004):
        self.light, self.clock, self.backend = light, clock, getattr(usb_controls, backend)
        self.queue, self.delay, self.period_s, self.blend, self.noise = queue, delay, 1 / rate_hz, blend, noise
        self.sizes = {self.backend.uncompressed: [(32, 24), size], "MJPG": [(32, 24), size]}
        self.rates_hz, self.tells_rate, self._rate_hz = {}, True, rate_hz  # by code and size, where a mode has its own
        self.stuck = set()  # automatics that say they are off, and are not; or "exposure time", which is ignored
        self.mute = self.unplugged = self.busy = self.is_open = False  # a mute camera reads -1 for every control
        self.reads_back = self.sensor_takes = lambda value: value  # of an exposure, on a camera that has steps
        self.automatic = dict.fromkeys(AUTOMATICS, True)
        self.ranges = {
            cv2.CAP_PROP_EXPOSURE: (3, 2047) if self.backend.clamps else (-11, -2),
            cv2.CAP_PROP_GAIN: (0, 255),
            cv2.CAP_PROP_SHARPNESS: (1, 7),
            cv2.CAP_PROP_FOCUS: (0, 250),
            cv2.CAP_PROP_CONTRAST: (0, 255),
            cv2.CAP_PROP_WB_TEMPERATURE: (2800, 6500),
        }
        self.values = {control: (low + high) // 2 for control, (low, high) in self.ranges.items()}
        self.values[cv2.CAP_PROP_FOCUS] = SHARPEST
        self.code, self.size, self._width = self.backend.uncompressed, (32, 24), 32
        self._written = [(-np.inf, dict(self.values))]
        self._waiting, self._arrived = deque(), 0
        self._last, self._streaming = None, False
        self._random = np.random.default_rng(0)

    def plug_in(self, monkeypatch, names=("HD Pro Webcam C920",), **settings):
        """The last of the names is this camera's."""
        listed = [
            SimpleNamespace(name=name, path=f"/dev/video{90 + index}", index=90 + index, vid=0x46D, pid=0x82D)
            for index, name in enumerate(names)
        ]
        monkeypatch.setitem(usb.BACKENDS, sys.platform, self.backend)
        monkeypatch.setattr(cv2_enumerate_cameras, "enumerate_cameras", lambda api: listed)
        monkeypatch.setattr(cv2, "VideoCapture", lambda index, api: self._open(index == listed[-1].index, api))
        return UsbSettings(**settings)

    def _open(self, is_ours, api):
        assert api == self.backend.api
        self.is_open = is_ours and not self.busy
        self._streaming = False
        self._waiting.clear()
        self._arrived = int(self.clock.now() / self.period_s)
        return self

    def isOpened(self):
        return self.is_open

    def release(self):
        self.is_open = False

    def get(self, control):
        stream = {
            cv2.CAP_PROP_FRAME_WIDTH: self.size[0],
            cv2.CAP_PROP_FRAME_HEIGHT: self.size[1],
            cv2.CAP_PROP_FPS: self.rates_hz.get((self.code, self.size), self._rate_hz) if self.tells_rate else 0,
            cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*self.code),
        }
        off = 0 if self.backend.clamps else 2
        flags = {cv2.CAP_PROP_AUTOFOCUS: self.automatic["focus"] or off}
        flags[cv2.CAP_PROP_AUTO_WB] = self.automatic["white balance"]
        return float((stream if self.mute else stream | flags | self.values).get(control, -1))

    def set(self, control, value):
        if control == cv2.CAP_PROP_FOURCC:
            self.code = value.to_bytes(4, "little").decode()
            self._resize(self.size)
        elif control == cv2.CAP_PROP_FRAME_WIDTH:
            self._width = value
        elif control == cv2.CAP_PROP_FRAME_HEIGHT:
            if not self.backend.clamps:  # DirectShow goes back to the uncompressed format with each new size
                self.code = self.backend.uncompressed
            self._resize((self._width, value))
        elif control == cv2.CAP_PROP_AUTO_EXPOSURE:
            manual = value == (1 if self.backend.clamps else 0)
            self.automatic |= dict.fromkeys(("exposure", "gain"), not manual)
        elif control in (cv2.CAP_PROP_AUTO_WB, cv2.CAP_PROP_AUTOFOCUS):
            self.automatic["focus" if control == cv2.CAP_PROP_AUTOFOCUS else "white balance"] = value == 1
        else:
            return self._write(control, value)
        return True

    def _resize(self, wanted):
        """DirectShow finds a size in any format, if the present one lacks it."""
        codes = [self.code] if self.backend.clamps or self.code == "MJPG" else self.sizes
        offers = [(size, code) for code in codes for size in self.sizes[code]]
        self.size, self.code = min(offers, key=lambda offer: np.abs(np.subtract(offer[0], wanted)).sum())
        self.period_s = 1 / self.rates_hz.get((self.code, self.size), self._rate_hz)
        self._waiting.clear()
        self._arrived = int(self.clock.now() / self.period_s)

    def _write(self, control, value):
        low, high = self.ranges.get(control, (1, 0))
        if low > high or not (self.backend.clamps or low <= value <= high):
            return False
        self.values[control] = min(max(round(value), low), high)
        if control == cv2.CAP_PROP_EXPOSURE:
            self.values[control] = self.reads_back(self.values[control])
        self._written = [*self._written[-200:], (self.clock.now() + 2 * self.period_s, dict(self.values))]
        return True

    def grab(self):
        """DirectShow's only asks whether the device has been reported missing, which one that stalls has not."""
        if self.backend.grab_waits:
            self._grabbed = self._dequeue()
        return self.is_open and not (self.unplugged and self.backend.grab_waits)

    def retrieve(self):
        """DirectShow makes the picture first, and then says whether it could be filled."""
        if self.unplugged or not self.is_open:
            return False, None if self.backend.grab_waits else np.zeros((*self.size[::-1], 3), np.uint8)
        return True, self._develop(self._grabbed if self.backend.grab_waits else self._dequeue())

    def read(self):
        """As in OpenCV, any picture that is not empty counts as a success."""
        frame = self.retrieve()[1] if self.grab() else None
        return frame is not None, frame

    def _dequeue(self):
        """The number of a frame. Frame n ends its exposure at n periods, and arrives `delay` frames later."""
        if not self._streaming:
            self._streaming, self.automatic = True, dict.fromkeys(AUTOMATICS, True)
        if not self._waiting:
            self.clock.sleep((self._arrived + 1) * self.period_s - self.clock.now())
        latest = max(int(self.clock.now() / self.period_s + 1e-6), self._arrived + (not self._waiting))
        self._waiting.extend(range(self._arrived + 1, latest + 1)[: self.queue - len(self._waiting)])
        self._arrived = latest
        return self._waiting.popleft() - self.delay

    def _adjusts(self, what):
        return self.automatic[what] or what in self.stuck

    def gather(self, began_s, exposure_s):
        """The share of the sensor's range that one frame fills."""
        rows = np.array_split(np.arange(self.size[1]), BANDS)
        scenes = [self.light(began_s + self.period_s * band / BANDS) for band in range(BANDS)]
        scene = np.concatenate([np.atleast_3d(each)[at, : self.size[0]] for each, at in zip(scenes, rows, strict=True)])
        return scene.astype(np.float32) * np.float32(exposure_s / 0.01)

    def _develop(self, number):
        began_s = (number - 2) * self.period_s
        values = next((values for at_s, values in self._written[::-1] if at_s <= began_s), self._written[0][1])
        obeys = not self._adjusts("exposure") and "exposure time" not in self.stuck
        exposure_us = self.backend.exposure_us(self.sensor_takes(values[cv2.CAP_PROP_EXPOSURE])) if obeys else 10_000
        signal = self.gather(began_s, exposure_us * 1e-6)

        focus = SHARPEST + 60 * (number // 7 % 2) if self._adjusts("focus") else values[cv2.CAP_PROP_FOCUS]
        if focus != SHARPEST:
            signal = np.atleast_3d(cv2.GaussianBlur(signal, (0, 0), abs(focus - SHARPEST) / 30))
        boost = min(0.3 / max(signal.mean(), 1e-6), 30)
        if self._adjusts("exposure"):
            signal = signal * boost
        signal = signal + self.noise * np.sqrt(np.abs(signal)) * self._random.standard_normal(signal.shape, np.float32)
        if self._adjusts("gain") and not self._adjusts("exposure"):
            signal *= boost
        if self._adjusts("white balance"):
            signal *= ((signal.mean() + 0.01) / (signal.mean((0, 1)) + 0.01)) ** 0.5
        frame = 255 * (signal * (1 + values[cv2.CAP_PROP_GAIN] / 32)).clip(0, 1) ** (1 / 2.2)

        if self.blend:  # noise reduction: frames that were not decoded leave their trace too
            last_number, last = self._last or (number - 1, frame)
            frame = frame + self.blend ** (number - last_number) * (last - frame)
            self._last = number, frame
        bgr = np.rint(frame[..., ::-1]).astype(np.uint8).repeat(3 // frame.shape[2], 2)
        return cv2.imdecode(cv2.imencode(".jpg", bgr)[1], cv2.IMREAD_COLOR) if self.code == "MJPG" else bgr


class Lamp:
    """A scene that remembers how it was lit at each moment."""

    def __init__(self, clock, scene):
        self._clock, self._history = clock, [(-np.inf, scene)]

    def show(self, scene):
        self._history = [*self._history[-30:], (self._clock.now(), scene)]

    def __call__(self, time_s):
        return next((scene for since_s, scene in self._history[::-1] if since_s <= time_s), self._history[0][1])
