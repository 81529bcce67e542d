"""A stand-in for harvesters and one camera, behind the real driver, with our own pictures and faults on demand.

    camera = FakeCamera(lambda exposure_us: light * exposure_us / 10_000, width=64, height=48)
    driver = open_camera(camera.plug_in(monkeypatch, tmp_path))

The scene gives the whole sensor's signal as a share of full scale, (height, width) or RGB.
"""

import ctypes
import re
import time
from collections import deque
from types import SimpleNamespace

import numpy as np
from genicam import genapi, gentl

from nelu3d.drivers.camera import gentl as driver
from nelu3d.drivers.camera.pixels import pfnc
from nelu3d.profiles.camera import GenicamSettings
from tests.drivers.fakes.genicam_nodes import as_left_by_a_viewer, node_map

ADAPTER_MTU = 1500
IDS_CODES = {
    "Mono10g40IDS": 0x4000000F,
    "Mono12g24IDS": 0x4000001F,
    "BayerRG10g40IDS": 0x40000001,
    "BayerGR12g24IDS": 0x40000013,
}


class FakeCamera:
    def __init__(
        self,
        scene,
        width=64,
        height=48,
        formats=("Mono8", "Mono12"),
        triggers=("Software", "Line0"),
        features=None,
        serial="4001",
        **quirks,
    ):
        """`features` adds to the description, or with None removes from it. `quirks` go to `node_map`."""
        described = as_left_by_a_viewer(width, height, formats, triggers) | (features or {})
        self.nodes = node_map({name: spec for name, spec in described.items() if spec is not None}, **quirks)
        self.scene = scene
        self.serial = serial
        self.faults = deque()  # one for each coming frame: None, torn, short, empty, unfilled, band, lost or ignored
        self.kept_frames = 0  # copies of the last picture that stay in the camera when a stream ends
        self.row_padding = 0
        self.sends = None  # a format other than the one that PixelFormat names
        self.held = False
        self.unplugged = False
        self.exposures = 0
        self.starts = 0
        self.frame_id = 0
        self._latched_us = 5000.0
        self._last_picture = None
        self._in_memory = []
        self._streaming = False
        self._free, self._filled = deque(), deque()

    def plug_in(self, monkeypatch, folder, beside=(), **settings):
        """Put this camera, and any beside it, behind the driver. Returns the settings that reach it."""
        monkeypatch.setattr(driver, "Harvester", lambda: _Harvester([*beside, self]))
        producer = folder / "stand-in.cti"
        producer.touch()
        return GenicamSettings(**{"producers": [producer], "serial": self.serial} | settings)

    def pulse(self, line="Line0", edge="FallingEdge"):
        """An edge on a trigger input."""
        if self._waits_on(line) and self.value("TriggerActivation") == edge:
            self._expose()

    def value(self, name, default=None):
        node = getattr(self.nodes, name, None)
        return default if node is None else node.value

    # What harvesters' ImageAcquirer offers.

    min_num_buffers = 1
    num_buffers = 3

    @property
    def remote_device(self):
        return SimpleNamespace(node_map=_Remote(self))

    def add_callback(self, event, callback):
        self._on_incomplete = callback

    def start(self):
        self._check_cable()
        self.starts += 1
        self._streaming = True
        self._latched_us = self._exposure_us()
        self.nodes.TLParamsLocked.value = 1
        size = self.value("Height") * (self.value("Width") * 4 + self.row_padding)
        self._free = deque(np.zeros(size, np.uint8).tobytes() for _ in range(self.num_buffers))
        for picture in self._in_memory:
            self._send(picture, None)
        self._in_memory = []

    def stop(self):
        if self._streaming:
            self._streaming = False
            self.nodes.TLParamsLocked.value = 0
            self._filled.clear()
            self._in_memory = [self._last_picture] * self.kept_frames if self._last_picture else []
            self._check_cable()

    def destroy(self):
        self.held = False
        self.stop()

    def try_fetch(self, *, timeout, is_raw):
        assert timeout > 0, "harvesters would wait for ever"
        self._check_cable()
        if self._streaming and self.value("TriggerMode", "Off") == "Off" and not self._filled and timeout > 0.001:
            self._expose()
        if not self._filled:
            time.sleep(timeout)
            return None
        buffer = self._filled.popleft()
        if buffer.torn:
            self.queue_buffer(buffer)
            self._on_incomplete.emit(context=self)
            return None
        return buffer

    def queue_buffer(self, buffer):
        self._free.append(buffer.raw_buffer)

    # The sensor and the wire.

    def gain(self):
        return 10 ** (self.value("Gain", 0) / 20)

    def processed(self, signal):
        return signal ** self.value("Gamma", 1)

    def node(self, name):
        return getattr(self.nodes, name)

    def _check_cable(self):
        if self.unplugged:
            raise gentl.IoException("the device is gone")

    def _waits_on(self, source):
        return self._streaming and self.value("TriggerMode") == "On" and self.value("TriggerSource") == source

    def _exposure_us(self):
        return self.value("ExposureTime", self.value("ExposureTimeAbs"))

    def _expose(self):
        fault = self.faults.popleft() if self.faults else None
        if fault == "ignored":
            return
        self.exposures += 1
        # Like many sensors, it applies a new exposure one frame late.
        exposure_us, self._latched_us = self._latched_us, self._exposure_us()
        signal = np.asarray(self.scene(exposure_us), np.float32) * self.gain()
        signal = self.processed(np.clip(signal, 0, 1))
        signal = signal[:, ::-1] if self.value("ReverseX") else signal
        left, top = self.value("OffsetX"), self.value("OffsetY")
        signal = signal[top : top + self.value("Height"), left : left + self.value("Width")]
        name = self.sends or self.value("PixelFormat")
        data = encode(signal, name, self.value("BlackLevel", 0), self.row_padding)
        self._last_picture = data, name, *signal.shape[:2]
        self._send(self._last_picture, fault)

    def _send(self, picture, fault):
        data, name, height, width = picture
        self.frame_id = self.frame_id % 65535 + 1  # GigE Vision's block id
        if fault == "lost" or not self._free or self.value("GevSCPSPacketSize", 0) > ADAPTER_MTU:
            return
        memory = self._free.popleft()
        written = {"unfilled": 0, "band": len(data) // 2}.get(fault, len(data))
        ctypes.memmove(memory, data, written)
        self._filled.append(
            SimpleNamespace(
                raw_buffer=memory,
                size_filled={"empty": 0, "short": len(data) // 2}.get(fault, len(data)),
                image_offset=0,
                pixel_format=IDS_CODES.get(name) or pfnc.dict_by_names[name],
                width=width,
                height=height,
                padding_x=self.row_padding,
                frame_id=self.frame_id,
                parent=self,
                torn=fault == "torn",
            )
        )


def encode(signal, name, black_level=0, row_padding=0):
    """The bytes that the Pixel Format Naming Convention gives for a picture."""
    layout, bits, packing = re.fullmatch(r"(\D+)(\d+)(p|Packed|g\d\dIDS)?", name).groups()
    bits = int(bits)
    if layout.startswith("Bayer"):
        first, second = layout[-2:]
        other = {"RG": "GB", "GR": "BG", "GB": "RG", "BG": "GR"}[first + second]
        mosaic = np.empty(signal.shape[:2])
        for index, colour in enumerate(first + second + other):
            rows, columns = slice(index // 2, None, 2), slice(index % 2, None, 2)
            mosaic[rows, columns] = signal[rows, columns, "RGB".index(colour)]
        signal = mosaic
    elif layout != "Mono":
        signal = np.dstack([np.ones(signal.shape[:2]) if c == "a" else signal[..., "RGB".index(c)] for c in layout])
    full_scale = 2**bits - 1
    counts = np.minimum(np.rint(signal * full_scale + black_level), full_scale).astype("<u2").reshape(len(signal), -1)
    runs = counts if row_padding else counts.reshape(1, -1)
    return b"".join(_pack(run, bits, packing) + b"\xa5" * row_padding for run in runs)


def _pack(counts, bits, packing):
    if packing == "p":  # Least significant bit first, with no gaps.
        return np.packbits((counts[:, None] >> np.arange(bits) & 1).astype(np.uint8), bitorder="little").tobytes()
    if packing == "Packed":  # Two pixels' high bytes around a byte of their low bits.
        (first, second), spare = counts.reshape(-1, 2).T, bits - 8
        low = (first % 2**spare) | (second % 2**spare) << 4
        return np.column_stack([first >> spare, low, second >> spare]).astype(np.uint8).tobytes()
    if packing:  # IDS: the high bytes of a group, then its low bits with the first pixel's lowest.
        spare = bits - 8
        groups = counts.reshape(-1, 8 // spare)
        low = sum(column % 2**spare * 2 ** (spare * index) for index, column in enumerate(groups.T))
        return np.column_stack([groups >> spare, low]).astype(np.uint8).tobytes()
    return (counts.astype(np.uint8) if bits == 8 else counts).tobytes()


class _Remote:
    def __init__(self, camera):
        self._camera = camera

    def __getattr__(self, name):
        camera = self._camera
        camera._check_cable()
        if name == "TriggerSoftware":
            return SimpleNamespace(
                get_access_mode=lambda: genapi.EAccessMode.WO,
                execute=lambda: camera._waits_on("Software") and camera._expose(),
            )
        return camera.node(name)


class _Harvester:
    def __init__(self, cameras):
        self._cameras = cameras
        self.device_info_list = [
            SimpleNamespace(property_dict={"vendor": "nelu3d", "model": "Stand-in", "serial_number": camera.serial})
            for camera in cameras
        ]

    def add_file(self, path, check_validity):
        pass

    def update(self):
        pass

    def reset(self):
        pass

    def create(self, index):
        camera = self._cameras[index]
        if camera.held:
            raise gentl.AccessDeniedException("access denied")
        camera.held = True
        return camera
