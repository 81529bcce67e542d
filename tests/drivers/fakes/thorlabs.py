"""A Thorlabs controller. A BSC starts with no homing speed, and the larger ones are addressed by bay."""

import struct

from nelu3d.profiles.stage import ThorlabsSettings
from tests.drivers.fakes.carriage import FakeStage


class FakeThorlabs(FakeStage):
    Settings = ThorlabsSettings

    def __init__(self, version=3, model="LTS150", bare_endings=False, bay=1, switches=(3, 3), **mechanics):
        self.address, self.switches = 0x20 + bay if model in ("BSC202", "BSC203") else 0x50, switches
        self.version, self.model, self.bare_endings = version, model, bare_endings
        self.counts_per_mm = 409_600 if version >= 3 else 25_600
        self.speed_per_count = 53.68 if version >= 3 else 1
        super().__init__(**mechanics)

    def power_on(self):
        self._zero_mm, self._homed, self._enabled, self._ending = self.carriage.motor_mm, False, False, None
        self._speed_mm_s, self._homing_mm_s = 20.0, 0.0 if self.model.startswith("BSC") else 2.0
        self._unacknowledged = 0

    def hit_limit(self):
        with self.lock:
            self.carriage.brake(0)
            self._ending = 0x0466

    def report_fault(self, words):
        self._say(0x0081, struct.pack("<HH64s", 0, 1, words.encode()))

    def at_rest(self):
        ending, self._ending = self._ending, None
        if ending == 0x0444:
            self._zero_mm, self._homed = 0.0, True
        self._unacknowledged += ending is not None
        if ending is None or self._unacknowledged > 50:
            return
        if ending == 0x0444 or self.bare_endings:
            self.send(struct.pack("<H", ending) + bytes([1, 0, 1, self.address]))
        else:
            self._say(ending, struct.pack("<HiiI", 1, self._counts(), 0, self._bits()))

    def receive(self, data):
        self._text += data
        while len(self._text) >= 6:
            kind, length, destination, source = struct.unpack_from("<HHBB", self._text)
            if destination & 0x7F not in (0x50, 0x11, 0x21, 0x22, 0x23) or source != 0x01:
                self._text = self._text[1:]
                continue
            end = 6 + (length if destination & 0x80 else 0)
            if len(self._text) < end:
                return
            message, self._text = self._text[:end], self._text[end:]
            is_for_rack = kind == 0x0005 and self.address != 0x50
            if destination & 0x7F == (0x11 if is_for_rack else self.address):
                self._obey(kind, message)

    def _obey(self, kind, message):
        if kind == 0x0005:
            model = self.model.encode()
            self._say(0x0006, struct.pack("<i8sH4s48s12sHHH", 45123456, model, 16, b"", b"", b"", self.version, 0, 1))
        elif kind == 0x0210:
            self._enabled = message[3] == 1
        elif kind == 0x0492:
            self._unacknowledged = 0
        elif kind == 0x0411:
            self._say(0x0412, struct.pack("<Hi", 1, self._counts()))
        elif kind == 0x0429:
            self._say(0x042A, struct.pack("<HI", 1, self._bits()))
        elif kind == 0x0413:
            speed = struct.unpack("<Hiii", message[6:])[3]
            self._speed_mm_s = speed / self.counts_per_mm / self.speed_per_count
        elif kind == 0x0424:
            self._say(0x0425, struct.pack("<HHHiiH", 1, *self.switches, 0, 0, 1))
        elif kind == 0x0423:
            self.switches = struct.unpack("<HHHiiH", message[6:])[1:3]
        elif kind == 0x0440:
            self._homing_mm_s = struct.unpack("<HHHii", message[6:])[3] / self.counts_per_mm / self.speed_per_count
        elif kind == 0x0443 and self._enabled:
            self._homed, self._ending = False, 0x0444
            self.carriage.go(0.0, self._homing_mm_s)
        elif kind == 0x0453 and self._enabled:
            self._ending = 0x0464
            target_mm = self._zero_mm + struct.unpack("<Hi", message[6:])[1] / self.counts_per_mm
            self.carriage.go(target_mm, self._speed_mm_s)
        elif kind == 0x0465:
            self._ending = 0x0466
            self.carriage.brake()

    def _counts(self):
        return round((self.carriage.motor_mm - self._zero_mm) * self.counts_per_mm)

    def _bits(self):
        motion = 0x10 if self.carriage.target_mm > self.carriage.motor_mm else 0x20
        return motion * self.carriage.moving | 0x200 * (self._ending == 0x0444) | 0x400 * self._homed | 0x100

    def _say(self, kind, data):
        self.send(struct.pack("<HHBB", kind, len(data), 0x81, self.address) + data)
