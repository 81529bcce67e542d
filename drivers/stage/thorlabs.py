"""This drives Thorlabs' LTS and rotation stages, through the binary APT protocol."""

import re
import struct
import time
from typing import NamedTuple

from nelu3d.drivers.serial_link import POLL_S, SerialLink
from nelu3d.drivers.stage.contract import TURN_DEG
from nelu3d.drivers.stage.controller import Axis, Controller
from nelu3d.profiles.stage import ThorlabsSettings, ThorlabsTableSettings

HOST, UNIT, RACK, FIRST_BAY, HAS_DATA, CHANNEL = 0x01, 0x50, 0x11, 0x21, 0x80, 1

ASK_INFO, INFO, NO_FLASH_PROGRAMMING, FAULT, FAULT_IN_WORDS, ENABLE = 0x0005, 0x0006, 0x0018, 0x0080, 0x0081, 0x0210
ASK_POSITION, POSITION, SET_VELOCITY, ASK_BITS, BITS, HOST_ALIVE = 0x0411, 0x0412, 0x0413, 0x0429, 0x042A, 0x0492
HOME, HOMED, MOVE, MOVED, STOP, STOPPED, UPDATE = 0x0443, 0x0444, 0x0453, 0x0464, 0x0465, 0x0466, 0x0481
SET_LIMITS, ASK_LIMITS, LIMITS, SET_HOMING = 0x0423, 0x0424, 0x0425, 0x0440
DATA_BYTES = {
    INFO: 84,
    FAULT: 0,
    FAULT_IN_WORDS: 68,
    POSITION: 6,
    BITS: 6,
    LIMITS: 16,
    HOMED: 0,
    MOVED: 14,
    STOPPED: 14,
    UPDATE: 14,
}

IN_MOTION_BITS, HOMED_BIT = 0x2F0, 0x400
PROFILED_STOP = 2
BACKWARDS, BACK_SWITCH, NO_SOFT_LIMITS, SWAPPED = 2, 1, 1, 0x80
FOR_HOMING_ONLY = {2: 4, 3: 5, 4: 4, 5: 5}  # a switch that makes or breaks, and its mode that lets a table pass it
HAS_BAYS = "BSC20[23]"
ACCELERATION, MIN_HOMING_SPEED = 20, 1  # in millimetres or degrees, and seconds


class Model(NamedTuple):
    """These are the controller's numbers for one millimetre or degree, per second, and per second squared."""

    counts: float
    speed: float
    acceleration: float
    max_speed: float
    controller: str  # a pattern for the name that it gives


EARLY_LTS = Model(25_600, 25_600, 25_600, 50, r"LTS(\d{3})")
LTS_FROM_VERSION_3 = Model(409_600, 21_987_328, 4_506, 50, EARLY_LTS.controller)
TURNTABLES = {
    "PRM1": Model(1919.6418578623391, 42_941.66, 14.66, 25, "[KT]DC"),
    "PRMTZ8": Model(1919.6418578623391, 42_941.66, 14.66, 25, "[KT]DC"),
    "K10CR1": Model(409_600 / 3, 7_329_109, 1_502, 10, "K10CR1"),
    "HDR50": Model(409_600 * 66 / 360, 4_030_885, 826, 50, "(BSC|SCC|SSC)20"),
}


class Frame(NamedTuple):
    kind: int
    data: bytes


def cut_frame(buffer: bytearray) -> Frame | None:
    """APT has no start byte and no checksum. Bytes are dropped until a known header, of the right length, leads."""
    while len(buffer) >= 6:
        kind, length, destination = struct.unpack_from("<HHB", buffer)
        size = length if destination & HAS_DATA else 0
        # Some controllers end a move with a bare header, which then holds the channel in place of a length.
        bare_ending = kind in (MOVED, STOPPED) and not size and length <= CHANNEL
        if (DATA_BYTES.get(kind) != size and not bare_ending) or destination & ~HAS_DATA != HOST:
            del buffer[0]
            continue
        end = 6 + size
        if len(buffer) < end:
            return None
        frame = Frame(kind, bytes(buffer[6:end]))
        del buffer[:end]
        return frame
    return None


class Thorlabs(Controller[Frame]):
    def __init__(self, settings: ThorlabsSettings | ThorlabsTableSettings) -> None:
        self.axis = Axis.of(settings)
        self.link = SerialLink(settings, f"Thorlabs {self.axis.device}", cut_frame, rts_cts=True)
        self.speed = self.axis.speed
        self.ramp_s = self.speed / ACCELERATION
        self._settings = settings
        self._awaited: int | None = None  # the message that ends the motion under way
        self._seen_homing = False
        self._address = UNIT

    def connect(self) -> None:
        name, version = self.link.ask_until_stable(self._read_identity)
        if isinstance(self._settings, ThorlabsTableSettings):
            self._model, length = TURNTABLES[self._settings.model], TURN_DEG
            if not re.match(self._model.controller, name):
                raise self.fault(
                    f"is a {name!r}, which does not drive a {self._settings.model}",
                    "Correct the turntable's model or port in the profile.",
                )
            if re.match(HAS_BAYS, name):
                self._address = FIRST_BAY + self._settings.bay - 1
        else:
            self._model = LTS_FROM_VERSION_3 if version >= 3 else EARLY_LTS
            if not (known := re.match(self._model.controller, name)):
                raise self.fault(f"is a {name!r}, whose scale is unknown", "Use an LTS150 or an LTS300.")
            self.require_travel(length := int(known[1]))
        if self.speed > self._model.max_speed:
            raise self.fault(
                f"cannot go faster than {self._model.max_speed:g} {self.axis.unit} a second",
                f"Lower {self.axis.speed_key}.",
            )
        self.homing_s = length / MIN_HOMING_SPEED
        if self._read_status_bits() & IN_MOTION_BITS:
            self.halt()

    def start_homing(self) -> None:
        self._read_status_bits()  # the late end of an earlier move comes before this answer
        acceleration, speed = round(ACCELERATION * self._model.acceleration), round(self.speed * self._model.speed)
        if self._model is TURNTABLES["HDR50"]:
            self._set_up_homing(speed)
        self._awaited, self._seen_homing = HOMED, False
        self.link.write(
            self._pack_header(ENABLE, CHANNEL, 1)
            + self._pack_message(SET_VELOCITY, "iii", 0, acceleration, speed)
            + self._pack_header(HOME, CHANNEL)
        )

    def start_move(self, position: float) -> None:
        counts = round(position * self._model.counts)
        if abs(counts) >= 2**31:
            raise self.fault("reports a position far outside its travel", "Switch it off and on.")
        self._awaited = MOVED
        self.link.write(self._pack_message(MOVE, "i", counts))

    def busy(self) -> bool:
        if self._awaited != HOMED:
            self._require_reference()
        elif self._read_status_bits() & IN_MOTION_BITS:
            self._seen_homing = True
        elif self._seen_homing and all(
            self._read_status_bits() & (IN_MOTION_BITS | HOMED_BIT) == HOMED_BIT for _ in range(2)
        ):
            self._awaited = None  # noise ate the message, and homing's deadline is minutes away
        return self._awaited is not None

    def position(self) -> float:
        self._require_reference()
        return int.from_bytes(self._ask(ASK_POSITION, POSITION)[2:], "little", signed=True) / self._model.counts

    def brake(self) -> None:
        self.link.write(self._pack_header(STOP, CHANNEL, PROFILED_STOP))

    def halt(self) -> None:
        self._awaited = None
        deadline = time.monotonic() + self.stopping_s()
        self.brake()
        while self.link.ask_until_stable(lambda: bool(self._read_status_bits() & IN_MOTION_BITS)):
            if time.monotonic() > deadline:
                raise self.ignores_stop()
            self.brake()  # nothing acknowledges the order, so noise may have eaten it
            time.sleep(POLL_S)

    def _set_up_homing(self, speed: int) -> None:
        """A BSC does not know its stage, and may start with no homing speed. The switch's polarity is kept."""
        modes = struct.unpack_from("<2xHH", self.link.ask_until_stable(lambda: self._ask(ASK_LIMITS, LIMITS)))
        if not any(mode & ~SWAPPED in FOR_HOMING_ONLY for mode in modes):
            raise self.fault(
                "ignores its home switch", "Choose the HDR50 for it in Kinesis once, and persist the settings there."
            )
        for_homing = (FOR_HOMING_ONLY.get(mode & ~SWAPPED, mode) | mode & SWAPPED for mode in modes)
        self.link.write(
            self._pack_message(SET_LIMITS, "HHiiH", *for_homing, 0, 0, NO_SOFT_LIMITS)
            + self._pack_message(SET_HOMING, "HHii", BACKWARDS, BACK_SWITCH, speed, 0)
        )

    def _pack_header(self, kind: int, first: int = 0, second: int = 0, address: int | None = None) -> bytes:
        return struct.pack("<HBBBB", kind, first, second, address or self._address, HOST)

    def _pack_message(self, kind: int, layout: str, *values: int) -> bytes:
        data = struct.pack(f"<H{layout}", CHANNEL, *values)
        return struct.pack("<HHBB", kind, len(data), self._address | HAS_DATA, HOST) + data

    def _require_reference(self) -> None:
        if not any(self._read_status_bits() & HOMED_BIT for _ in range(2)):  # once could be noise
            raise self.was_reset()

    def _read_identity(self) -> tuple[str, int]:
        """A controller with bays has an address of its own, and nothing tells it apart until it has answered."""
        may_have_bays = isinstance(self._settings, ThorlabsTableSettings) and self._settings.model == "HDR50"
        request = b"".join(
            self._pack_header(kind, address=address)
            for address in ((UNIT, RACK) if may_have_bays else (UNIT,))
            for kind in (NO_FLASH_PROGRAMMING, ASK_INFO)
        )
        model, version = struct.unpack("<4x8s66xH4x", self._exchange(request, INFO))
        return model.split(b"\0")[0].decode("ascii", "replace").strip(), version

    def _read_status_bits(self) -> int:
        # Over USB the controller stops reporting the ends of moves after 50 of them without this sign of life.
        self.link.write(self._pack_header(HOST_ALIVE))
        return int.from_bytes(self._ask(ASK_BITS, BITS)[2:], "little")

    def _ask(self, question: int, answer: int) -> bytes:
        return self._exchange(self._pack_header(question, CHANNEL), answer)

    def _exchange(self, request: bytes, answer: int) -> bytes:
        def read(frame: Frame) -> bytes | None:
            self._check_reply(frame)
            return frame.data if frame.kind == answer else None

        return self.link.ask(request, read)

    def _check_reply(self, frame: Frame) -> None:
        if frame.kind in (FAULT, FAULT_IN_WORDS):
            words = frame.data[4:].split(b"\0")[0].decode("ascii", "replace")
            raise self.fault(f"reports a fault{f' ({words!r})' if words else ''}", "Switch it off and on, and home it.")
        if frame.kind == STOPPED and self._awaited is not None:
            raise self.fault("stopped short, at a limit switch or by its buttons", "Clear its path and home it again.")
        if frame.kind == self._awaited:
            self._awaited = None
