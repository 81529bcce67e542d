"""Whether a long day of scans leaks memory, threads or handles: python benchmarks/endurance.py

One process calibrates a tiny virtual rig, and scans again and again. Most scans use the fast method, and every tenth
the default. Growth is counted from the end of the first tenth of the scans, by when every cache has been filled.
"""

import argparse
import gc
import operator
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from nelu3d import Scanner, Workspace

RIG = "virtual-dlp"
TINY = {"width": 320, "height": 240, "projector_width": 640, "projector_height": 400}


class Held(NamedTuple):
    """What the process holds."""

    memory_mb: float
    objects: int
    threads: int
    handles: int

    @classmethod
    def now(cls) -> "Held":
        gc.collect()
        process = psutil.Process()
        if sys.platform == "win32":
            handles = process.num_handles()
        else:
            handles = process.num_fds()
        return cls(process.memory_info().rss / 1e6, len(gc.get_objects()), process.num_threads(), handles)

    def since(self, earlier: "Held") -> "Held":
        return Held(*map(operator.sub, self, earlier))

    def __str__(self) -> str:
        return f"{self.memory_mb:.1f} MB, {self.objects:,} objects, {self.threads} threads, {self.handles} handles"


def endure(scanner: Scanner, scans: int, every: int) -> Iterator[Held]:
    """What is held after each round of `every` scans. Each scan is deleted, to spare the disk."""
    for index in range(scans):
        scan = scanner.capture()
        scan.reconstruct("preview" if index % 10 else "sdf", device="cpu")
        shutil.rmtree(scan.folder)
        if (index + 1) % every == 0:
            yield Held.now()


def main(home: Path, scans: int) -> None:
    workspace, every = Workspace(home), max(scans // 10, 1)
    workspace.edit_rig(RIG, {f"virtual.{key}": value for key, value in TINY.items()} | {"sweep.stops": 7})
    with Scanner.open(RIG, workspace) as scanner:
        scanner.calibrate(device="cpu")
        rounds = endure(scanner, scans, every)
        first = next(rounds)
        print(f"After {every} scans: {first}", flush=True)
        for number, held in enumerate(rounds, 2):
            print(f"After {number * every}, grown by: {held.since(first)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=500)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), **vars(parser.parse_args()))
