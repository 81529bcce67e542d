"""This makes harvesters safe to call, for producers, one camera's stream and its raw buffers."""

import ctypes
import logging
import signal
import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from genicam import genapi, gentl

from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.drivers.camera.contract import FoundCamera, RawFrame, SpoiledFrame

with warnings.catch_warnings():  # Importing harvesters replaces the whole program's warning filter.
    from harvesters import core
    from harvesters.core import Callback, Harvester, ImageAcquirer

POLL_S = 0.02

log = logging.getLogger(__name__)

# A producer can be loaded only once in a process, so all its users share it.
_loaded: dict[Path, Any] = {}
_users: Counter[Path] = Counter()
_loading = threading.Lock()


class NoFrame(SpoiledFrame):
    """Nothing came before the deadline."""


class _ErrorLog(logging.Handler):
    """harvesters swallows a producer's errors, and prints some of them with a traceback. They come here instead."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: deque[str] = deque(maxlen=1)

    def emit(self, record: logging.LogRecord) -> None:
        log.info("harvesters: %s", record.getMessage())
        self.latest.append(record.getMessage())


def _transport_node_map(module: Any, **where: Any) -> Any:
    """Only the camera's own features are used, so a transport module's may be missing or unreadable.

    harvesters fails on both: Hikrobot's and FLIR's producers have ports with no description, or one that is not UTF-8.
    """
    try:
        return core.Module._create_node_map(module, **where)
    except (ValueError, genapi.GenericException) as error:
        log.info("The producer's %s has no readable description: %s", type(module).__name__, error)
        return genapi.NodeMap()


_error_log = _ErrorLog()
core._logger.handlers = [_error_log]
core._logger.setLevel(logging.WARNING)
for _module in (core.System, core.Interface, core.Device, core.DataStream):
    _module._create_node_map = _transport_node_map


@contextmanager
def device_errors() -> Iterator[None]:
    """Whatever a maker's library raises becomes a `DeviceError`."""
    try:
        yield
    except (Refusal, SpoiledFrame, MemoryError):
        raise
    except (gentl.GenericException, genapi.GenericException) as error:
        raise DeviceError(
            f"The camera stopped answering ({error}).", "Check its cable and power, then try again."
        ) from error
    except Exception as error:
        raise DeviceError(
            f"The camera's software failed ({type(error).__name__}: {error}).",
            "Update the maker's SDK and the camera's firmware, or set camera.producers to another GenTL producer that "
            "supports this camera.",
        ) from error


@contextmanager
def load(producer: Path) -> Iterator[list[FoundCamera]]:
    """Keep a producer loaded, and give the cameras that it sees."""
    with _loading:
        if not _users[producer]:
            _loaded[producer] = _start_harvester(producer)
        _users[producer] += 1
    try:
        yield [_describe(info, producer) for info in _loaded[producer].device_info_list]
    finally:
        with _loading:
            _users[producer] -= 1
            if not _users[producer]:
                with suppress(Exception):  # Releasing an unplugged camera fails, and nothing is left to do.
                    _loaded.pop(producer).reset()


def _start_harvester(producer: Path) -> Any:
    harvester = Harvester()
    _error_log.latest.clear()
    try:
        harvester.add_file(str(producer), check_validity=True)
        harvester.update()
        if harvester.device_info_list or not _error_log.latest:
            return harvester
        fault = f"failed while it looked for cameras ({_error_log.latest[0]})"
    except Exception as error:
        fault = f"cannot be loaded ({error})"
    with suppress(Exception):
        harvester.reset()
    raise DeviceError(
        f"The GenTL producer {producer} {fault}.",
        "Close the maker's viewer. If that does not help, install the maker's 64-bit SDK and its drivers again.",
    )


def _describe(info: Any, producer: Path) -> FoundCamera:
    fields = info.property_dict
    serial = fields["serial_number"] or fields["id_"] or ""
    return FoundCamera(fields["vendor"] or "", fields["model"] or "", serial, producer)


@contextmanager
def connect(producer: Path, serial: str) -> Iterator["Link"]:
    """Take sole control of a camera of a loaded producer."""
    harvester = _loaded[producer]
    index = [_describe(info, producer).serial for info in harvester.device_info_list].index(serial)
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        with device_errors():
            try:
                acquirer = harvester.create(index)
            except (gentl.AccessDeniedException, gentl.ResourceInUseException, gentl.BusyException) as error:
                raise DeviceError(
                    f"The camera {serial} is held by another program, or this user may not open it.",
                    "Close the maker's viewer and any other scan. On Linux, a USB camera also needs the maker's udev "
                    "rules.",
                ) from error
    finally:
        # harvesters takes Ctrl-C for itself and swallows it, which would leave the stage moving.
        if on_interrupt is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
    try:
        with device_errors():
            link = Link(acquirer)
        yield link
    finally:
        with suppress(Exception):
            acquirer.destroy()


class _TornFlag(Callback):
    """harvesters discards an incomplete buffer, and tells only a callback."""

    raised = False

    def emit(self, context: object = None) -> None:
        self.raised = True


class Link:
    """A link holds a connected camera's features and its stream of buffers."""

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
        """Return the next frame, copied out of its buffer."""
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
            filled = min(filled, _read_property(buffer, "size_filled", filled))
            return RawFrame(
                data=bytes(memoryview(memory)[_read_property(buffer, "image_offset", 0) : filled]),
                format_code=_read_property(buffer, "pixel_format", None) or self.nodes.PixelFormat.get_int_value(),
                width=_read_property(buffer, "width", None) or self.nodes.Width.value,
                height=_read_property(buffer, "height", None) or self.nodes.Height.value,
                row_padding=_read_property(buffer, "padding_x", 0),
                frame_id=_read_property(buffer, "frame_id", None),
            )
        finally:
            # Rows that the producer fails to fill next time must show as zeros, not as this picture.
            ctypes.memset(memory, 0, filled)
            buffer.parent.queue_buffer(buffer)


def _read_property(buffer: Any, name: str, default: Any) -> Any:
    """A producer need not tell any of a buffer's properties."""
    try:
        return getattr(buffer, name)
    except gentl.GenericException:
        return default
