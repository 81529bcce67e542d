"""This parses the lines that GRBL 1.1, grblHAL and FluidNC print. Noise may come before any of them."""

import re
from dataclasses import dataclass

NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"
POINT = rf"{NUMBER}(?:,{NUMBER}){{2,8}}"

_WHEN_NO_SWITCH_IS_FOUND = {
    "GRBL": 'Stock GRBL homes Z first: with one axis, set homing to "axis" or "none".',
    "grblHAL": "Check the switch, and name only the axes that have one in $44 to $46.",
    "FluidNC": "Check the switch, and that max_travel_mm in its configuration spans the whole travel.",
}
_ALARMS = {
    1: ("hit a limit switch", "Move the carriage off it, and lower travel_mm."),
    2: ("was sent past its soft limit", "Lower travel_mm, or correct the controller's own travel ($130 to $132)."),
    3: ("was reset while moving", ""),
    6: ("was reset while homing", ""),
    8: ("could not pull off its home switch", "Check the switch's wiring, its polarity and the pull-off distance."),
}
_ERRORS = {
    3: 'This build cannot home one axis alone: set homing to "all" or "none".',
    5: 'Set homing to "all", or allow one axis to home alone with $22=3.',  # homing itself was seen to be on
    9: "It is locked by an alarm: home it again.",
    19: 'Set allow_single_axis: true in FluidNC\'s configuration, or set homing to "all".',
    152: "Correct the errors that FluidNC finds in its configuration when it starts.",
}


@dataclass(frozen=True)
class Banner:
    firmware: str  # GRBL, grblHAL or FluidNC
    version: float


@dataclass(frozen=True)
class Status:
    state: str
    machine: tuple[float, ...] | None  # in the units of $13; None where the report does not tell


def parse_banner(line: str) -> Banner | None:
    """Return what a starting controller announces."""
    found = re.search(r"Grbl(HAL)? (\d\.\d)", line)
    return found and Banner("FluidNC" if "FluidNC" in line else "grblHAL" if found[1] else "GRBL", float(found[2]))


def is_ok(line: str) -> bool:
    # A start-up block answers ">G54:ok", which acknowledges nothing of ours.
    return line.endswith("ok") and not line.endswith(":ok")


def is_limit_alarm(line: str) -> bool:
    return line.endswith(("ALARM:1", "ALARM:2"))


def ends_answer(line: str) -> bool:
    return is_ok(line) or bool(re.search(r"(?<!:)error:\d{1,3}$", line))


def parse_fault(line: str, firmware: str = "GRBL") -> tuple[str, str] | None:
    """Return what an alarm or an error means, worded to follow the device's name, and what to do."""
    if found := re.search(r"ALARM:(\d{1,3})$", line):
        alarms = _ALARMS | {9: ("did not find its home switch", _WHEN_NO_SWITCH_IS_FOUND[firmware])}
        what, remedy = alarms.get(int(found[1]), ("raised an alarm", ""))
        return f"{what} ({found[0]})", f"{remedy} Then home it again." if remedy else "Home it again."
    if found := re.search(r"(?<!:)error:(\d{1,3})$", line):
        return f"refused a command ({found[0]})", _ERRORS.get(int(found[1]), "Check its cable and settings.")
    return None


def parse_setting(line: str) -> tuple[int, float] | None:
    found = re.search(rf"\$(\d{{1,3}})=({NUMBER})$", line)
    return (int(found[1]), float(found[2])) if found else None


def parse_status(line: str) -> Status | None:
    found = re.search(rf"<([A-Za-z]+(?::\d+)?)\|([MW])Pos:({POINT})((?:\|[^<>]*)?)>$", line)
    if not found:
        return None
    state, frame, position, rest = found.groups()
    if frame == "M":
        return Status(state, _parse_point(position))
    offset = re.search(rf"\|WCO:({POINT})(?:\||$)", rest)
    if not offset:
        return Status(state, None)
    return Status(
        state, tuple(work + shift for work, shift in zip(_parse_point(position), _parse_point(offset[1]), strict=False))
    )


def _parse_point(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))
