"""Reading the lines that GRBL 1.1 and grblHAL print. Noise may come before any of them."""

import re
from dataclasses import dataclass

NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
POINT = rf"{NUMBER}(?:,{NUMBER}){{2,8}}"

ALARMS = {
    1: "hit a limit switch. Move the carriage off it, and lower travel_mm",
    2: "was sent past its soft limit. Lower travel_mm, or correct $130 to $132",
    3: "was reset while moving",
    6: "was reset while homing",
    8: "could not pull off its home switch. Check the switch's wiring, $5 and $27",
    9: 'did not find its home switch. Stock GRBL homes Z first: with one axis, set homing to "axis" or "none"',
}
ERRORS = {
    3: 'This build cannot home one axis alone: set homing to "all" or "none".',
    5: 'Homing is turned off: set $22=1, or set homing to "none".',
    9: "It is locked by an alarm: home it again.",
}


@dataclass(frozen=True)
class Status:
    state: str
    machine: tuple[float, ...] | None  # in the units of $13; None where the report does not tell


def banner(line: str) -> str | None:
    """The version that a starting controller announces."""
    found = re.search(r"Grbl(?:HAL)? (\d\.\d)", line)
    return found[1] if found else None


def is_ok(line: str) -> bool:
    # A start-up block answers ">G54:ok", which acknowledges nothing of ours.
    return line.endswith("ok") and not line.endswith(":ok")


def is_limit_alarm(line: str) -> bool:
    return line.endswith(("ALARM:1", "ALARM:2"))


def complaint(line: str) -> str | None:
    """What an alarm or an error means, worded to follow the device's name."""
    if found := re.search(r"ALARM:(\d{1,3})$", line):
        return f"{ALARMS.get(int(found[1]), 'raised an alarm')} ({found[0]}). Then home it again."
    if found := re.search(r"(?<!:)error:(\d{1,3})$", line):
        return f"refused an order ({found[0]}). {ERRORS.get(int(found[1]), 'Check its cable and settings.')}"
    return None


def setting(line: str) -> tuple[int, float] | None:
    found = re.search(rf"\$(\d{{1,3}})=({NUMBER})$", line)
    return (int(found[1]), float(found[2])) if found else None


def status(line: str) -> Status | None:
    found = re.search(rf"<([A-Za-z]+(?::\d+)?)\|([MW])Pos:({POINT})((?:\|[^<>]*)?)>$", line)
    if not found:
        return None
    state, frame, position, rest = found.groups()
    if frame == "M":
        return Status(state, _point(position))
    offset = re.search(rf"\|WCO:({POINT})(?:\||$)", rest)
    if not offset:
        return Status(state, None)
    return Status(state, tuple(work + shift for work, shift in zip(_point(position), _point(offset[1]), strict=False)))


def _point(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))
