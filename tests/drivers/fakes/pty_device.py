"""The device's end of a real pseudo-terminal, and the faults that any serial line can have."""

import fcntl
import os
import select
import struct
import termios
import threading
import time
import tty


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)


class PtyDevice:
    """Plugged in while it is used as a context manager. Subclasses fill in `opened`, `receive` and `tick`."""

    def __init__(self):
        self.lock = threading.RLock()
        self.heard = b""
        self.silent = False  # it hears, but its answers are lost
        self.spoil_reply = self.spoil_request = lambda data: data
        self._master = self._slave = self._failure = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self):
        self.plug_in()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._thread.join()
        self.unplug()
        if self._failure:
            raise self._failure

    def plug_in(self):
        """As with USB, `port` may then have another name."""
        with self.lock:
            self._master, self._slave = os.openpty()
            self.port = os.ttyname(self._slave)
            tty.setraw(self._slave)
            os.set_blocking(self._master, False)
            # A pty has no DTR. Packet mode shows instead the flush that pyserial makes on opening.
            fcntl.ioctl(self._master, termios.TIOCPKT, struct.pack("i", 1))

    def unplug(self):
        with self.lock:
            if self._master is not None:
                os.close(self._master)
                os.close(self._slave)
                self._master = None

    def line_settings(self):
        return termios.tcgetattr(self._slave)

    def send(self, data):
        with self.lock:
            if self._master is not None and not self.silent:
                data = self.spoil_reply(data)
                if select.select([], [self._master], [], 0)[1]:
                    os.write(self._master, data)

    def opened(self):
        pass

    def receive(self, data):
        raise NotImplementedError

    def tick(self, seconds):
        pass

    def _serve(self):
        then = time.monotonic()
        try:
            while not self._ended.wait(0.001):
                with self.lock:
                    now = time.monotonic()
                    self.tick(now - then)
                    then = now
                    self._read()
        except Exception as error:
            self._failure = error

    def _read(self):
        if self._master is None or not select.select([self._master], [], [], 0)[0]:
            return
        packet = os.read(self._master, 4096)
        if packet[0] & termios.TIOCPKT_FLUSHREAD:
            self.opened()
        elif packet[1:]:
            self.heard += packet[1:]
            self.receive(self.spoil_request(packet[1:]))
