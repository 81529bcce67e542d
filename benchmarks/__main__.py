"""Run the benchmarks on the virtual rigs, and write their tables and error maps into the page. Use an idle machine."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import ablations, commands, comparisons, cores, decoding, defects, field, live, parts, scale, whole
from benchmarks.page import Page, hardware
from benchmarks.recordings import ROOT
from benchmarks.running import Scorer, workers
from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.compute.precompiling import compile_all

SCORED = {
    "defects": defects.defects,
    "families": comparisons.families,
    "field": field.parts,
    "coordinates": ablations.coordinates,
    "stages": ablations.stages,
    "extrapolation": ablations.extrapolation,
    "patterns": ablations.patterns,
}
TIMED = {"costs": comparisons.costs, "scale": scale.scale, "commands": commands.commands}
TIMED |= {"whole": whole.peers, "views": whole.scale}
TIMED |= {"cores": cores.cores, "decoding": decoding.decoding, "live": live.live}
TIMED |= {"joins": parts.joins, "edges": parts.edges, "repeats": parts.repeats}  # each has a pool of its own
OWN_SIZES = "defects", "scale", "commands", "views", "edges", "cores", "decoding", "live"  # these ignore --width
USUAL = [*SCORED, "costs"]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SCORED | TIMED)}; left out, the first eight")
    parser.add_argument("--width", type=int, default=480, help="of the camera, in pixels, from 320 (default: 480)")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "benchmarks.md", help="the page to fill in")
    options = parser.parse_args(arguments)
    names, page, width, start = options.sections or USUAL, Page(options.page), options.width, time.monotonic()
    if unknown := set(names) - {*SCORED, *TIMED}:
        parser.error(f"there is no section named {', '.join(unknown)}; choose from {', '.join(SCORED | TIMED)}")
    if not 320 <= width <= 4000 or not page.path.is_file():
        parser.error("--width must be from 320 to 4000, and --page must name a file")
    for name in names:
        page.block(name)

    def publish(name: str, text: str) -> None:
        camera = "" if name in OWN_SIZES else f" at {width} x {width * 3 // 4}"
        command = f"python -m benchmarks {name}" + ("" if width == parser.get_default("width") else f" --width {width}")
        page.write(name, f"{text}\n\nRendered{camera}. `{command}` on {hardware()}.")
        print(f"\n{name}, after {time.monotonic() - start:.0f} s\n{text}", flush=True)

    compile_all()  # or else the first to be timed would pay for it
    with ThreadPoolExecutor(len(SCORED)) as sections, workers() as pool:
        scorer = Scorer(pool)
        texts = {name: sections.submit(run, scorer, page, width) for name, run in SCORED.items() if name in names}
        for name, text in texts.items():
            publish(name, text.result())
    for name in (name for name in TIMED if name in names):
        publish(name, TIMED[name](page, width))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except Refusal as refusal:
        sys.exit(f"Error: {refusal}")
