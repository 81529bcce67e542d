"""A serial link yields whole messages from an open port, with a deadline on every wait."""

import errno
import logging
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

import serial

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.serial_ports import describe_ports, find_port
from nelu3d.profiles.table import PortSettings

Message = TypeVar("Message")
Answer = TypeVar("Answer")

POLL_S = 0.01
REPLY_S = 1.0
WRITE_S = 2.0
TRIES = 3
BOOT_S = 2.5  # opening the port resets an Arduino, and its bootloader listens for up to 2 s
MAX_LINE_BYTES = 512

log = logging.getLogger(__name__)


class NoAnswer(DeviceError):
    """The port is there, but nothing that makes sense comes out of it."""


class SerialLink(Generic[Message]):
    """Any thread may write; one at a time may read. `cut` takes the first whole message off a buffer."""

    def __init__(
        self,
        settings: PortSettings,
        device: str,
        cut: Callable[[bytearray], Message | None],
        baud: int = 115200,
        rts_cts: bool = False,
    ) -> None:
        name = find_port(settings, device)
        self.label = f"The {device} on {name}"
        self._cut = cut
        self._buffer = bytearray()
        self._writing = threading.RLock()
        try:
            self._port = serial.Serial(
                name, baud, timeout=POLL_S, write_timeout=WRITE_S, rtscts=rts_cts, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise DeviceError(f"{self.label} cannot be opened.", opening_advice(error, sys.platform)) from error

    def write(self, data: bytes) -> None:
        log.debug("%s is sent %r", self.label, data)
        with self._writing, self._connected():
            self._port.write(data)

    def listen(self, seconds: float) -> Iterator[Message]:
        """Yield the messages that arrive in that time. The port is always read once more after the time is up."""
        deadline = time.monotonic() + seconds
        late = False
        while True:
            while (message := self._cut(self._buffer)) is not None:
                log.debug("%s says %r", self.label, message)
                yield message
            if late:
                return
            late = time.monotonic() >= deadline
            with self._connected():
                self._buffer += self._port.read(self._port.in_waiting or (0 if late else 1))

    def wait_for(self, read: Callable[[Message], Answer | None], seconds: float) -> Answer | None:
        """Return what `read` makes of the first message that it understands."""
        return next((answer for answer in map(read, self.listen(seconds)) if answer is not None), None)

    def ask(self, request: bytes, read: Callable[[Message], Answer | None], tries: int = TRIES) -> Answer:
        """Noise may eat a request or its answer, so the request is repeated. Give `tries=1` where that is unsafe."""
        for _ in range(tries):
            self.write(request)
            if (answer := self.wait_for(read, REPLY_S)) is not None:
                return answer
            self._buffer.clear()
        raise self.no_answer()

    def ask_until_stable(self, query: Callable[[], Answer]) -> Answer:
        """Ask until one answer comes twice running. Without a checksum, noise can turn one number into another."""
        last = query()
        for _ in range(TRIES):
            if last == (last := query()):
                return last
        raise DeviceError(
            f"{self.label} gives another answer each time it is asked.",
            "Check that nothing else moves it, and keep its USB cable away from the motor's.",
        )

    def no_answer(self) -> NoAnswer:
        return NoAnswer(
            f"{self.label} does not answer, or only with garbage.",
            "Check its power and cable, and the profile's driver, port and baud rate.",
        )

    def close(self) -> None:
        with self._writing, suppress(OSError):
            self._port.close()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if not self._port.is_open:
            raise DeviceError(f"{self.label} has been closed.", "Open the rig again.")
        try:
            yield
        except OSError as error:
            raise DeviceError(
                f"{self.label} is no longer connected ({error}).", "Check its cable and power."
            ) from error


def cut_line(buffer: bytearray) -> str | None:
    """Take off a line that ends in CR, LF or both. Bytes outside ASCII stay as marks, to spoil any number."""
    while end := re.search(rb"[\r\n]", buffer):
        line = buffer[: end.start()][-MAX_LINE_BYTES:].decode("ascii", "replace").strip(" ")
        del buffer[: end.start() + 1]
        if line:
            return line
    del buffer[:-MAX_LINE_BYTES]
    return None


def opening_advice(error: Exception, platform: str) -> str:
    # On Windows pyserial sets no errno, and only quotes the system's error.
    code = getattr(error, "errno", None)
    if code in (errno.EAGAIN, errno.EBUSY) or (platform == "win32" and "PermissionError" in str(error)):
        return "Another program holds the port. Close it: the maker's software, a serial monitor or another nelu3d."
    if code == errno.EACCES:
        return "You may not use the port. Run `sudo usermod -aG dialout $USER`, then log out and in again."
    if code == errno.ENOENT or "FileNotFoundError" in str(error):
        return f"There is no such port. Ports get renumbered, so set usb_serial in the profile. {describe_ports()}"
    return f"Check the profile's port and baud rate ({error})."
