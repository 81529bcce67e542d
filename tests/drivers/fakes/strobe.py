"""The real strobe sketch, compiled and run on a simulated Arduino Uno behind a pty."""

import ctypes
import functools
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from nelu3d.profiles.projector import StrobeSettings
from tests.drivers.fakes.pty_device import PtyDevice

PATTERN, WHITE, TRIGGER = 1, 2, 4
CYCLES_PER_US = 16
TIMSK1 = 0x6F

ON_BYTE = ctypes.CFUNCTYPE(None, ctypes.c_int)
ON_PINS = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_int)


class Pulse(NamedTuple):
    start_us: float
    end_us: float

    @property
    def length_us(self):
        return self.end_us - self.start_us


@functools.cache
def build():
    """The simulator's library and the sketch's image."""
    sketch = files("nelu3d.drivers.projector") / "strobe_firmware" / "strobe_firmware.ino"
    with tempfile.TemporaryDirectory() as folder:
        hardware = ["-hardware", "/usr/share/arduino/hardware", "-hardware", "/usr/share/arduino-builder"]
        # Debian's Arduino core needs a macro that Debian's avr-gcc leaves out.
        mend = ["-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"]
        board = ["-tools", "/usr/bin", "-fqbn", "arduino:avr:uno", "-build-path", folder]
        subprocess.run(["arduino-builder", "-compile", *hardware, *mend, *board, sketch], check=True)
        source, library = Path(__file__).with_name("avr_board.c"), f"{folder}/avr_board.so"
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-lsimavr", "-o", library], check=True)
        simulator = ctypes.CDLL(library)
        simulator.board_open.restype, simulator.board_run.restype = ctypes.c_void_p, ctypes.c_uint64
        return simulator, Path(folder, "strobe_firmware.ino.elf").read_bytes()


class SimulatedStrobe(PtyDevice):
    """Simulated time never runs ahead of the clock, so a busy machine only makes the host look quicker."""

    def __init__(self):
        super().__init__()
        self._simulator, image = build()
        self.now_us = 0.0
        self.edges = []  # (time in us, the lines that are then active)
        self.on_edge = lambda lines: None
        self._callbacks = ON_BYTE(lambda byte: self._said.append(byte)), ON_PINS(self._pins_changed)
        self._said = bytearray()
        self._powered = False
        with tempfile.NamedTemporaryFile() as elf:
            elf.write(image)
            elf.flush()
            self._board = ctypes.c_void_p(self._simulator.board_open(elf.name.encode(), *self._callbacks))

    def __exit__(self, *error):
        super().__exit__(*error)
        self._simulator.board_close(self._board)

    def settings(self, **changes):
        return StrobeSettings(port=self.port, **changes)

    @property
    def active(self):
        return self.edges[-1][1] if self.edges else 0

    def pulses(self, line):
        """The finished ones."""
        changes, was = [], 0
        for time_us, lines in list(self.edges):
            if lines & line != was:
                changes.append(time_us)
                was = lines & line
        return [Pulse(*pair) for pair in zip(changes[::2], changes[1::2], strict=False)]

    def run(self, microseconds):
        with self.lock:
            cycle = self._simulator.board_run(self._board, ctypes.c_uint64(round(microseconds * CYCLES_PER_US)))
            assert cycle, "the simulated processor crashed"
            self.now_us = cycle / CYCLES_PER_US
            if end := self._said.rfind(b"\n") + 1:
                self.send(bytes(self._said[:end]))
                del self._said[:end]

    def hang(self):
        self._simulator.board_hang(self._board)

    def kill_timer(self):
        self._simulator.board_poke(self._board, TIMSK1, 0)

    def opened(self):
        self._simulator.board_reset(self._board)
        self._powered = True

    def receive(self, data):
        for byte in data:
            self._simulator.board_receive(self._board, byte)

    def tick(self, seconds):
        if self._powered:
            self.run(min(seconds, 0.005) * 1e6)

    def _pins_changed(self, cycle, lines):
        self.edges.append((cycle / CYCLES_PER_US, lines))
        self.on_edge(lines)
