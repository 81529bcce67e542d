"""harvesters, made safe to call: producers, one camera's stream, and its raw buffers."""

import ctypes
import signal
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from genicam import genapi, gentl
from nelu3d.drivers.camera.raw import RawFrame, SpoiledFrame

from nelu3d.core.errors import DeviceError

with warnings.catch_warnings():  # Importing harvesters replaces the whole program's warning filter.
    from harvesters.core import Callback, Harvester, ImageAcquirer

LIBRARY_ERRORS = (gentl.GenericException, genapi.GenericException)
POLL_S = 0.02

# A producer can be loaded only once in a process, so all its users share it.
_loaded: dict[Path, Any] = {}
_users: Counter[Path] = Counter()
_loading = threading.Lock()


class Device(NamedTuple):
    vendor: str
    model: str
    serial: str


class NoFrame(SpoiledFrame):
    """Nothing came before the deadline."""


@contextmanager
def device_errors() -> Iterator[None]:
    try:
        yield
    except LIBRARY_ERRORS as error:
        raise DeviceError(
            f"The camera stopped answering ({error}). Check its cable and power, then try again."
        ) from error


@contextmanager
def load(producer: Path) -> Iterator[list[Device]]:
    """Keep a producer loaded, and give the cameras that it sees."""
    with _loading:
        if not _users[producer]:
            _loaded[producer] = _start_harvester(producer)
        _users[producer] += 1
    try:
        yield [_describe(info) for info in _loaded[producer].device_info_list]
    finally:
        with _loading:
            _users[producer] -= 1
            if not _users[producer]:
                with suppress(*LIBRARY_ERRORS):  # Releasing an unplugged camera fails, and nothing is left to do.
                    _loaded.pop(producer).reset()


def _start_harvester(producer: Path) -> Any:
    harvester = Harvester()
    try:
        harvester.add_file(str(producer), check_validity=True)
        harvester.update()
    except (OSError, *LIBRARY_ERRORS) as error:
        harvester.reset()
        raise DeviceError(
            f"The GenTL producer {producer} cannot be loaded ({error}). Install the maker's 64-bit SDK again."
        ) from error
    return harvester


def _describe(info: Any) -> Device:
    fields = info.property_dict
    return Device(fields["vendor"] or "", fields["model"] or "", fields["serial_number"] or fields["id_"])


@contextmanager
def connect(producer: Path, serial: str) -> Iterator["Link"]:
    """Take sole control of a camera of a loaded producer."""
    harvester = _loaded[producer]
    index = [_describe(info).serial for info in harvester.device_info_list].index(serial)
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        with device_errors():
            try:
                acquirer = harvester.create(index)
            except (gentl.AccessDeniedException, gentl.ResourceInUseException, gentl.BusyException) as error:
                raise DeviceError(
                    f"The camera {serial} is held by another program, or this user may not open it. Close the "
                    "maker's viewer and any other scan. On Linux, a USB camera also needs the maker's udev rules."
                ) from error
    finally:
        # harvesters takes Ctrl-C for itself and swallows it, which would leave the stage moving.
        if on_interrupt is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield Link(acquirer)
    finally:
        with suppress(*LIBRARY_ERRORS):
            acquirer.destroy()


class _TornFlag(Callback):
    """harvesters discards an incomplete buffer, and tells only a callback."""

    raised = False

    def emit(self, context: object = None) -> None:
        self.raised = True


class Link:
    """A connected camera: its features, and its stream of buffers."""

    def __init__(self, acquirer: Any) -> None:
        self._acquirer = acquirer
        self._torn = _TornFlag()
        self.nodes = acquirer.remote_device.node_map
        acquirer.add_callback(ImageAcquirer.Events.INCOMPLETE_BUFFER, self._torn)

    def start(self, buffers: int) -> None:
        self._acquirer.num_buffers = max(buffers, self._acquirer.min_num_buffers)
        self._acquirer.start()

    def stop(self) -> None:
        """End the stream, and discard every frame that is waiting."""
        self._acquirer.stop()

    def receive(self, timeout_s: float) -> RawFrame:
        """The next frame, copied out of its buffer."""
        self._torn.raised = False
        deadline = time.monotonic() + timeout_s
        overdue = False
        while not overdue:
            # Look once more after the deadline: this thread may have been the one that was late.
            overdue = time.monotonic() > deadline
            # `fetch` can outstay its timeout for good, and a timeout of 0 means none.
            buffer = self._acquirer.try_fetch(timeout=min(POLL_S, timeout_s / 2), is_raw=True)
            if buffer is not None:
                return self._take(buffer)
            if self._torn.raised:
                raise SpoiledFrame("arrived incomplete")
        raise NoFrame(f"did not arrive within {timeout_s:.1f} s")

    def _take(self, buffer: Any) -> RawFrame:
        memory = buffer.raw_buffer
        filled = len(memory)
        try:
            filled = min(filled, _told(buffer, "size_filled", filled))
            return RawFrame(
                data=bytes(memoryview(memory)[_told(buffer, "image_offset", 0) : filled]),
                format_code=_told(buffer, "pixel_format", None) or self.nodes.PixelFormat.get_int_value(),
                width=_told(buffer, "width", None) or self.nodes.Width.value,
                height=_told(buffer, "height", None) or self.nodes.Height.value,
                row_padding=_told(buffer, "padding_x", 0),
                frame_id=_told(buffer, "frame_id", None),
            )
        finally:
            # Rows that the producer fails to fill next time must show as zeros, not as this picture.
            ctypes.memset(memory, 0, filled)
            buffer.parent.queue_buffer(buffer)


def _told(buffer: Any, name: str, default: Any) -> Any:
    """A producer need not tell any of a buffer's properties."""
    try:
        return getattr(buffer, name)
    except gentl.GenericException:
        return default
