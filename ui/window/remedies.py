"""Refusals name the command that mends things. In the window, they name a button instead."""

import re
from collections.abc import Callable

from nelu3d.scanner.accuracy.choices import Artefact

RECALIBRATE, RESUME, START_AGAIN = "Recalibrate", "Resume the calibration", "Start again"
CAPTURE_EMPTY, TEST, NEW_RIG, CHECK = "Capture the empty scene", "Test the rig", "New rig", "Check now"
AFRESH, STAY_INSIDE = "Reconstruct afresh", "Stay inside the volume"


def name_of(artefact: Artefact) -> str:
    return artefact.replace("-", " ")


def verify_with(artefact: Artefact) -> str:
    return f"Verify the {name_of(artefact)}"


_RIG = r' --rig (?:"[^"]*"|\S+?(?=[.,]?(?:\s|$)))'
_RUN = r"(?:[Rr]un:? |(?<=recalibrate: ))"

# What is said, what the window says instead, and the button that {} stands for. Narrower patterns come first.
_RULES: list[tuple[str, str, str]] = [
    (rf"Make one with:? (nelu3d fit or )?nelu3d calibrate({_RIG})?", "Calibrate the rig", RECALIBRATE),
    (rf"{_RUN}(nelu3d calibrate{_RIG}|calibrate again with) --empty-only", "press {}", CAPTURE_EMPTY),
    (rf"{_RUN}nelu3d calibrate{_RIG} --resume", "press {}", RESUME),
    (rf"{_RUN}nelu3d calibrate{_RIG}", "press {}", RECALIBRATE),
    (r"Calibrate (from the start, )?without --resume", "press {}", START_AGAIN),
    (r"[Rr]ecalibrate(?=[.,])", "recalibrate", RECALIBRATE),
    (rf"{_RUN}nelu3d check{_RIG}", "press {}", CHECK),
    *((rf"{_RUN}nelu3d verify{_RIG} --artefact {each}", "press {}", verify_with(each)) for each in Artefact),
    (rf"{_RUN}nelu3d doctor", "press {}", TEST),
    (r"nelu3d doctor", "{}", TEST),
    (r"nelu3d rig new", "{}", NEW_RIG),
    (r"(Go on as they were begun, c|C)hoose another folder, [^.]* with --force", "press {}", AFRESH),
    (r", or replace it with --force", "", ""),  # only a new rig's name meets this, and the window replaces no rig
    (r"Leave out --extrapolate", "press {}", STAY_INSIDE),
    (r"Pass --(diameter|spacing)-mm", "Type it", ""),
]


def reworded(text: str) -> tuple[str, list[str]]:
    """The text for the window, and the buttons that it names."""
    buttons = []
    for pattern, words, button in _RULES:
        text, found = re.subn(pattern, _in_place(words.format(f"“{button}”")), text)
        if found and button and button not in buttons:
            buttons.append(button)
    return text + "." * bool(buttons and text.endswith("”")), buttons


def _in_place(words: str) -> Callable[[re.Match[str]], str]:
    return lambda match: words[:1].upper() + words[1:] if match[0][0].isupper() else words
