"""Numbers as people type them: 239.5, 239,5, 239.5 mm or 9.43 in."""

import math
from contextlib import suppress

from nelu3d.core.errors import Refusal
from nelu3d.core.units import split_inches


def parse_mm(text: str, what: str) -> float:
    number, mm_per_unit = split_inches(text)
    return mm_per_unit * _parse_number(number, "mm", f"Type the {what} as a number of millimetres, such as 42.5.")


def parse_rate_hz(text: str) -> float | None:
    """Return none if it is left empty."""
    advice = "Type the frames a second as a number, such as 100, or leave it empty."
    return _parse_number(text, "hz", advice) if text.strip() else None


def parse_count(text: str, what: str = "frames", example: int = 200) -> int:
    with suppress(ValueError):
        return int(text)
    raise Refusal("That is not a whole number.", f"Type the {what} as a whole number, such as {example}.")


def _parse_number(text: str, unit: str, advice: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text.strip().lower().removesuffix(unit).replace(",", "."))):
            return number
    raise Refusal("That is not a number.", advice)
