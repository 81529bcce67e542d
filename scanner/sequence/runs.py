"""A run of frames: the unit of work, which gives the same results wherever and whenever it is done."""

import logging
import re
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Cancelled, Refusal
from nelu3d.core.folders import list_entries
from nelu3d.core.images import PHOTOGRAPHS
from nelu3d.core.json_files import read_bytes
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.core.version import VERSION
from nelu3d.reconstruction.settings import Method
from nelu3d.scanner.sequence.folder import Burst, shared_empty

if TYPE_CHECKING:
    from nelu3d.reconstruction.field.calibration import Calibration

RUN_FRAMES = 25
_REACH = 2  # frames; a damaged neighbour is passed over

log = logging.getLogger(__name__)


class Recipe(BaseModel):
    """A recipe is all that results must have in common to lie in one folder."""

    calibration: str  # its id
    method: Method
    extrapolate: bool
    warm: bool
    version: str = VERSION


@dataclass(frozen=True)
class Run:
    frames: list[str]  # the first is solved cold
    wanted: frozenset[str]  # those that have no result yet; the others only lead up to them
    surroundings: list[str]  # the frames with their neighbours at either end, whose flashes show the motion
    burst: Burst | None


def plan_runs(names: list[str], wanted: set[str], burst: Burst | None, length: int) -> list[Run]:
    """Runs start at the same frames whatever is already done, and end at their last wanted frame."""
    runs = []
    for start in range(0, len(names), length):
        if places := [place for place in range(start, min(start + length, len(names))) if names[place] in wanted]:
            stop = places[-1] + 1
            surroundings = names[max(start - _REACH, 0) : stop + _REACH]
            runs.append(Run(names[start:stop], frozenset(names[place] for place in places), surroundings, burst))
    return runs


def solve_run(
    folder: Path, run: Run, recipe: Recipe, calibration: "Calibration", device: str, progress: Progress
) -> Iterator[tuple[str, Result | str]]:
    """Yield each wanted frame's name, with its result or with why it has none."""
    from nelu3d.reconstruction.sequence.solver import Neighbour, Solver

    empty = Capture.read(path) if (path := shared_empty(folder)) else None
    solver = Solver(calibration, recipe.method, device, recipe.extrapolate, recipe.warm)

    def read(name: str) -> Capture:
        capture = Capture.read(folder / name)
        return replace(capture, empty=capture.empty or empty)

    @lru_cache(maxsize=2 * _REACH + 1)
    def reading(name: str) -> Future[Capture]:
        return reader.submit(read, name)

    def neighbour(name: str, sense: int) -> Neighbour | None:
        ordered = run.surroundings[::sense]
        for other in ordered[ordered.index(name) + 1 :][:_REACH]:
            with suppress(Refusal):  # that is reported under its own name
                return Neighbour(reading(other).result(), _share(run.burst, name, other))
        return None

    def solved(name: str) -> Result | str:
        try:
            capture, quiet = reading(name).result(), Progress(lambda step: progress.check())
            result = solver.solve(capture, neighbour(name, -1), partial(neighbour, name, 1), quiet)
            result.report["sequence"]["photographs"] = fingerprint(folder / name)
        except Refusal as refusal:
            return refusal.text
        except Cancelled:
            raise
        except Exception as error:  # a bug that one odd frame meets must not cost the other thousand
            log.exception("Frame %s", name)
            return f"nelu3d failed unexpectedly ({error!r}). Please report this, with the frame."
        return result

    with ThreadPoolExecutor(1, "reader") as reader:
        for place, name in enumerate(run.frames):
            progress.check()
            for ahead in run.frames[place : place + 2]:
                reading(ahead)
            outcome = solved(name)
            if name in run.wanted:
                yield name, outcome


def fingerprint(frame: Path) -> str:
    """Every burst has a frame 00000, so a name does not say what a result was made from."""
    checksum = 0
    for path in list_entries(frame):
        if path.suffix.lower() in PHOTOGRAPHS:
            checksum = zlib.crc32(read_bytes(path), checksum)
    return f"{checksum:08x}"


def _share(burst: Burst | None, name: str, other: str) -> float | None:
    ours, theirs = (re.search(r"\d+$", text) for text in (name, other))
    if not (burst and burst.timed and ours and theirs) or int(ours[0]) == int(theirs[0]):
        return None
    return burst.flash_delay_us / ((int(ours[0]) - int(theirs[0])) * burst.period_us)
