"""This drives the analog LED projector. CONTRIBUTING.md gives the protocol, and strobe_firmware/ the sketch."""

import binascii
import math
import re
import threading
from contextlib import suppress

from nelu3d.core.errors import DeviceError
from nelu3d.drivers import serial_link
from nelu3d.drivers.projector.contract import StrobeProjector
from nelu3d.drivers.serial_link import NoAnswer, SerialLink, cut_line
from nelu3d.profiles.projector import StrobeSettings

PROTOCOL = 1
RISE_US = 6
MIN_FLASH_US = 100
MAX_PERIOD_US = 60_000_000
MAX_PAIRS = 1_000_000_000
HEARTBEAT_S = 0.1


def frame(number: int, words: str) -> bytes:
    body = f"{number} {words}".encode()
    return b"#%s*%04X\n" % (body, binascii.crc_hqx(body, 0))


def parse_reply(line: str) -> tuple[int, str] | None:
    found = re.search(r"#(\d{1,5}) ([a-z0-9 -]+)\*[0-9A-F]{4}$", line)
    if found and frame(int(found[1]), found[2]) == f"{found[0]}\n".encode():
        return int(found[1]), found[2]
    return None


def open_strobe(settings: StrobeSettings) -> StrobeProjector:
    """Connect with the LEDs off."""
    link = SerialLink(settings, "strobe controller", cut_line)
    try:
        return SerialStrobe(link, settings.readout_us)
    except BaseException:
        link.close()
        raise


class SerialStrobe:
    def __init__(self, link: SerialLink[str], readout_us: int) -> None:
        self._link = link
        self._readout_us = readout_us
        self._talking = threading.RLock()
        self._number = 0
        self._max_flash_us, self._duty_percent = self._greet()
        self._firing = False
        self._closed = threading.Event()
        self._heartbeat = threading.Thread(target=self._keep_alive, name="strobe heartbeat", daemon=True)
        self._heartbeat.start()

    def fire(self, pairs: int, exposure_us: float, period_us: float = 0) -> None:
        order = self._format_fire_order(pairs, exposure_us, period_us)
        with self._talking:
            try:
                answer = self._ask(order, tries=1)  # a repeat could trigger the camera twice
            except BaseException:
                with suppress(DeviceError):
                    self.off()
                raise
            if answer == "error busy":
                raise DeviceError(
                    f"{self._link.label} is still firing.", "Wait until the burst has ended, or turn the strobe off."
                )
            if answer != "ok":
                raise DeviceError(
                    f"{self._link.label} refused `{order}` ({answer}).", "Upload the bundled sketch again."
                )
            self._firing = True

    def off(self) -> None:
        with self._talking:
            self._firing = False
            try:
                self._ask("off")
            except DeviceError as error:
                raise DeviceError(
                    f"{error.cause} It turns its LEDs off by itself within a second.", error.remedy
                ) from error

    def close(self) -> None:
        try:
            with suppress(DeviceError):
                self.off()
        finally:
            self._closed.set()
            self._heartbeat.join()
            self._link.close()

    def _format_fire_order(self, pairs: int, exposure_us: float, period_us: float) -> str:
        if not 1 <= pairs <= MAX_PAIRS:
            raise DeviceError(f"The strobe cannot fire {pairs} pairs.", f"Ask for 1 to {MAX_PAIRS:,}.")
        if not 0 < exposure_us <= self._max_flash_us:
            raise DeviceError(
                f"The strobe's LEDs may flash for up to {self._max_flash_us} µs, not {exposure_us:g} µs.",
                "Shorten the exposure, and open the aperture or raise the gain instead.",
            )
        if not 0 <= period_us <= MAX_PERIOD_US:
            raise DeviceError(f"The strobe cannot keep a period of {period_us:g} µs.", "Ask for up to a minute.")
        flash_us = max(math.ceil(exposure_us), MIN_FLASH_US)  # the camera's shutter cuts a longer flash short
        for_camera_us = 2 * (RISE_US + flash_us + self._readout_us)
        for_leds_us = math.ceil(flash_us * 100 / self._duty_percent)
        min_period_us = max(for_camera_us, for_leds_us)
        if period_us and round(period_us) < min_period_us:
            reason, remedy = (
                (f"each LED may be lit only {self._duty_percent}% of the time", "Shorten the exposure")
                if for_leds_us > for_camera_us
                else (f"the camera is given {self._readout_us} µs to read out", "Lower readout_us if it needs less")
            )
            raise DeviceError(
                f"At an exposure of {exposure_us:g} µs the strobe can fire {1e6 / min_period_us:.1f} pairs a second, "
                f"not {1e6 / period_us:.1f}: {reason}.",
                f"{remedy}, or lower the rate.",
            )
        return f"fire {pairs} {flash_us} {self._readout_us} {round(period_us) or min_period_us}"

    def _greet(self) -> tuple[int, int]:
        wrong_sketch = DeviceError(
            f"{self._link.label} does not run this version's sketch.", "Check the port, or upload strobe_firmware."
        )
        self._link.wait_for(parse_reply, serial_link.BOOT_S)
        try:
            found = re.fullmatch(rf"nelu3d-strobe {PROTOCOL} ([1-9]\d*) ([1-9]\d*)", self._ask("hello"))
        except NoAnswer as error:
            raise wrong_sketch from error
        if not found:
            raise wrong_sketch
        return int(found[1]), int(found[2])

    def _keep_alive(self) -> None:
        """Ping without waiting for an answer, so that `off` is never held up and a lost answer costs no burst."""
        while not self._closed.wait(HEARTBEAT_S):
            with self._talking, suppress(DeviceError):
                if self._firing:
                    self._firing = (self._number, "idle") not in map(parse_reply, self._link.listen(0))
                    self._link.write(frame(self._number, "ping"))

    def _ask(self, words: str, tries: int = serial_link.TRIES) -> str:
        self._number = self._number % 60_000 + 1

        def read(line: str) -> str | None:
            reply = parse_reply(line)
            return reply[1] if reply and reply[0] == self._number else None

        return self._link.ask(frame(self._number, words), read, tries)
