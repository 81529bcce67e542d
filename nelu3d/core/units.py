"""Lengths are millimetres everywhere inside nelu3d. Inches are only typed, shown and exported."""

import re

MM_PER_INCH = 25.4
MM_PER_UNIT = {"millimetres": 1.0, "inches": MM_PER_INCH, "centimetres": 10.0, "metres": 1000.0, "micrometres": 0.001}
_INCHES = re.compile(r'\s*(?:in|inch|inches|"|″)\s*$', re.IGNORECASE)
_NUMBER = r"[+-]?\d+(?:\.\d+)?"
_LENGTHS = re.compile(rf"(?:{_NUMBER}(?:, | x | ± | to ))*{_NUMBER} mm(?![²³\w])")


def split_inches(typed: str) -> tuple[str, float]:
    """Return a typed length without any ending for inches, and the millimetres in its unit."""
    number, count = _INCHES.subn("", typed)
    return number, MM_PER_INCH if count else 1.0


def show_lengths(text: str, units: str) -> str:
    """Rewrite figures of ours such as "12.50 ± 0.02 mm" in these units, with as much precision."""

    def convert(number: re.Match) -> str:
        sign, decimals = "+" * number[0].startswith("+"), len(number[0].partition(".")[2])
        return f"{float(number[0]) / MM_PER_INCH:{sign}z.{min(decimals + 2, 4)}f}"

    if units == "mm":
        return text
    return _LENGTHS.sub(lambda lengths: re.sub(_NUMBER, convert, lengths[0]).removesuffix("mm") + "in", text)
