"""This takes fresh, complete frames from a connected GenICam camera."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from nelu3d.core.errors import DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera import pixels
from nelu3d.drivers.camera.contract import CameraInfo, RawFrame, SpoiledFrame
from nelu3d.drivers.camera.features import Features, Sensor
from nelu3d.drivers.camera.gentl import Link, NoFrame, device_errors
from nelu3d.drivers.camera.linear_state import configure
from nelu3d.profiles.camera import GenicamSettings

log = logging.getLogger(__name__)

SOFTWARE = "Software"
NOT_INPUTS = (SOFTWARE, "Freerun", "FixedRate")  # Allied Vision lists its own clocks among the sources
FIRST_EXPOSURE_US = 10_000
TRANSFER_S = 2.0  # allowed for a frame beyond its exposure
PAIR_GAP_S = 60.0  # the longest that a strobe pauses between two pairs of flashes
QUIET_S = 0.05  # a stream that is silent for this long has nothing on its way
GLANCE_S = 0.001
MAX_OLD_FRAMES = 32
ATTEMPTS = 3
BUFFERS = 4
MAX_BUFFERS = 2048
BURST_MEMORY_BYTES = 2 << 30


class GenicamCamera:
    """Frames are triggered by software if possible. If not, the camera streams only during a grab, so none is old."""

    def __init__(self, link: Link, settings: GenicamSettings, model: str, serial: str) -> None:
        self.resources = ExitStack()
        self._link = link
        self._settings = settings
        self._features = features = Features(link.nodes)
        self._sensor = Sensor(features)
        self._closed = False
        self._idle_on: str | None = None  # the trigger that the stream waits on, with no frame outstanding
        self._buffers = 0
        self._exposure_us = 0.0
        self._gain_db = 0.0
        self._sensor_changed = True
        with self._talking():
            configure(features, settings)
            exposure_limits_us = self._sensor.exposure_limits_us()
            if any(exposure_limits_us):
                self.set_exposure(FIRST_EXPOSURE_US)
            self.set_gain(0)
            self._has_software_trigger = SOFTWARE in self._trigger_sources()
            self._shape = features.get("Height"), features.get("Width")
            self._format: pixels.PixelFormat | None = None
            self.grab()
            assert self._format is not None
            self.info = CameraInfo(
                model=model,
                serial=serial,
                region=(features.get("OffsetX", default=0), features.get("OffsetY", default=0), *self._shape[::-1]),
                pixel_format=self._format.name,
                black_level=settings.black_level or 0,
                clip_level=self._format.clip_level,
                exposure_limits_us=exposure_limits_us,
            )

    def set_exposure(self, exposure_us: float) -> float:
        with self._talking():
            taken_us = self._sensor.set_exposure(exposure_us)
        self._sensor_changed |= taken_us != self._exposure_us
        self._exposure_us = taken_us
        return taken_us

    def set_gain(self, gain_db: float) -> float:
        with self._talking():
            taken_db = self._sensor.set_gain(gain_db)
        self._sensor_changed |= taken_db != self._gain_db
        self._gain_db = taken_db
        return taken_db

    def grab(self, progress: Progress | None = None) -> np.ndarray:
        expose = self._expose_on_trigger if self._has_software_trigger else self._expose_running_free
        with self._talking():
            for _ in range(ATTEMPTS):
                try:
                    image = pixels.decode(self._check_frame(expose()))
                    # All zeros is an unfilled buffer or true darkness. Only darkness repeats.
                    return image if image.any() else pixels.decode(self._check_frame(expose()))
                except SpoiledFrame as spoiled:
                    log.warning("The camera's frame %s", spoiled)
                    fault = str(spoiled)
            raise DeviceError(f"The camera failed {ATTEMPTS} times: the last frame {fault}.", self._link_advice())

    def grab_triggered(self, count: int, fire: Callable[[], None]) -> Iterator[np.ndarray]:
        for frame in self.grab_raw(count, fire):
            yield pixels.decode(frame)

    def grab_raw(self, count: int, fire: Callable[[], None]) -> Iterator[RawFrame]:
        with self._talking():
            self._arm_line(count)
        fire()
        last_id = None
        for index in range(count):
            with self._talking():
                try:
                    pause_s = PAIR_GAP_S if index and index % 2 == 0 else 0
                    frame = self._link.receive(pause_s + self._timeout_s)
                    if last_id is not None and frame.frame_id is not None and frame.frame_id > last_id + 1:
                        raise SpoiledFrame("was dropped")
                    last_id = frame.frame_id
                    frame = pixels.trim_and_check(self._check_frame(frame))
                except SpoiledFrame as spoiled:
                    raise self._burst_error(spoiled, index, count) from spoiled
                # Checked before the last frame is given, since a caller need not ask for more.
                if index == count - 1:
                    self._end_burst(count)
            yield frame

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with self.resources, suppress(DeviceError), device_errors():
            self._link.stop()
            self._features.request("TriggerMode", "Off")  # Otherwise the maker's viewer shows no picture.

    @property
    def _timeout_s(self) -> float:
        return self._exposure_us / 1e6 + TRANSFER_S

    @contextmanager
    def _talking(self) -> Iterator[None]:
        if self._closed:
            raise DeviceError("The camera has been closed.", "Open the rig again.")
        with device_errors():
            yield

    def _expose_on_trigger(self) -> RawFrame:
        self._arm(SOFTWARE, BUFFERS)
        # Some sensors apply a new exposure or gain one frame late.
        for _ in range(2 if self._sensor_changed else 1):
            if not self._wait_until_armed():
                raise SpoiledFrame("could not be triggered")
            self._features.node("TriggerSoftware").execute()
            frame = self._link.receive(self._timeout_s)
        self._sensor_changed = False
        self._idle_on = SOFTWARE
        return frame

    def _wait_until_armed(self) -> bool:
        """Lucid's cameras ignore a trigger that comes sooner."""
        deadline = time.monotonic() + self._timeout_s
        while True:
            overdue = time.monotonic() > deadline
            if (armed := bool(self._features.get("TriggerArmed", default=True))) or overdue:
                return armed
            time.sleep(GLANCE_S)

    def _expose_running_free(self) -> RawFrame:
        self._link.stop()
        self._idle_on = None
        self._features.require("TriggerMode", "Off")
        self._link.start(BUFFERS)
        try:
            # The camera may have kept frames of the last stream. Drop those that wait, and one still on its way.
            self._drain(GLANCE_S)
            with suppress(SpoiledFrame):
                self._link.receive(self._timeout_s)
            return self._link.receive(self._timeout_s)
        finally:
            self._link.stop()

    def _trigger_sources(self) -> tuple[str, ...]:
        # Some cameras hide the sources while triggering is off.
        return self._features.choices("TriggerSource") if self._features.request("TriggerMode", "On") else ()

    def _arm_line(self, count: int) -> None:
        line = self._settings.trigger_line
        if self._idle_on != line or self._sensor_changed:
            self._link.stop()
            self._idle_on = None
            lines = [source for source in self._trigger_sources() if source not in NOT_INPUTS]
            if line not in lines:
                advice = (
                    f"Set camera.trigger_line to one of {', '.join(lines)}"
                    if lines
                    else "A strobe needs a camera that has one"
                )
                raise DeviceError(f"The camera has no trigger input {line}.", f"{advice}.")
        # Room for the whole burst, if memory allows, so that a slow disk drops nothing.
        affordable = BURST_MEMORY_BYTES // self._features.get("PayloadSize", default=1)
        self._arm(line, max(BUFFERS, min(count + 1, affordable, MAX_BUFFERS)))
        self._wait_until_armed()
        self._sensor_changed = False

    def _arm(self, source: str, buffers: int) -> None:
        """Leave the stream running and empty, so that the next frame answers the next trigger."""
        ready = self._idle_on == source and buffers <= self._buffers
        # Until the caller has every frame that it triggers, an interruption must force a restart.
        self._idle_on = None
        if ready and self._is_quiet(GLANCE_S):
            return
        self._link.stop()
        # FLIR's cameras take the trigger's settings while it is off, and others show them only while it is on.
        self._features.require("TriggerMode", "Off")
        self._set_trigger(source, self._features.request)
        self._features.require("TriggerMode", "On")
        self._set_trigger(source, self._features.require)
        self._link.start(buffers)
        self._buffers = buffers
        # Frames left in the camera's own memory come first.
        if not self._drain(QUIET_S):
            raise DeviceError(
                f"The camera sends frames though nothing has triggered {source}.",
                "Check the trigger cable's ground, then unplug the camera and plug it in again.",
            )

    def _set_trigger(self, source: str, setter: Callable[[str, str], object]) -> None:
        setter("TriggerSource", source)
        if source != SOFTWARE:
            setter("TriggerActivation", f"{self._settings.trigger_edge.title()}Edge")
            self._features.request("TriggerDelay", 0)
            self._features.request("TriggerOverlap", "ReadOut")  # Otherwise a pulse during readout is ignored.

    def _drain(self, quiet_s: float) -> bool:
        return any(self._is_quiet(quiet_s) for _ in range(MAX_OLD_FRAMES))

    def _is_quiet(self, duration_s: float) -> bool:
        try:
            self._link.receive(duration_s)
        except SpoiledFrame as spoiled:
            return isinstance(spoiled, NoFrame)
        return False

    def _end_burst(self, count: int) -> None:
        if not self._is_quiet(self._exposure_us / 1e6 + QUIET_S):
            raise DeviceError(
                f"The camera took more than the {count} frames that were triggered, so pattern and white cannot be "
                "told apart.",
                "The trigger line is noisy: check its ground and shielding, then capture again.",
            )
        self._idle_on = self._settings.trigger_line

    def _check_frame(self, frame: RawFrame) -> RawFrame:
        if (frame.height, frame.width) != self._shape:
            raise SpoiledFrame(f"was {frame.width} x {frame.height}, not the region's size")
        sent = pixels.format_of(frame)
        if self._format not in (None, sent):
            raise SpoiledFrame(f"changed its format to {sent.name}")
        self._format = sent
        return frame

    def _burst_error(self, spoiled: SpoiledFrame, index: int, count: int) -> DeviceError:
        if isinstance(spoiled, NoFrame) and index == 0:
            return DeviceError(
                f"No trigger reached the camera on {self._settings.trigger_line}.",
                "Check the trigger cable, camera.trigger_line and camera.trigger_edge.",
            )
        return DeviceError(
            f"Frame {index + 1} of {count} {spoiled}, so pattern and white cannot be told apart.",
            f"Capture again at a lower rate or with a smaller camera.region. {self._link_advice()}",
        )

    def _link_advice(self) -> str:
        packet_bytes = self._features.get("GevSCPSPacketSize")
        if packet_bytes is None:
            return (
                "Plug the camera straight into a USB 3 port with a short cable. On Linux, raise "
                "usbcore.usbfs_memory_mb to 1000."
            )
        if packet_bytes > 1500:
            return (
                f"The camera sends packets of {packet_bytes} bytes, which may be more than the network adapter "
                "takes. Set camera.packet_bytes to 1500, or turn on the adapter's jumbo frames."
            )
        return "Give the camera a gigabit adapter of its own, and let this program through the firewall."
