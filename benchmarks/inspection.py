"""Twenty parts through `nelu3d inspect`, as one process that reads the STEP file and writes the report.

    python -m benchmarks.inspection

Each part is the example housing, seen from four sides with about a million triangles, as a merged object has. Every
fifth has a bump. Use an idle machine.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.page import hardware
from tests.inspection.specimens import EXAMPLES, all_round, bump, housing

PARTS = 20


def measure(parts: int = PARTS, pixels: int = 720) -> str:
    with tempfile.TemporaryDirectory() as home:
        results, report = Path(home, "results"), Path(home, "report")
        for index in range(parts):
            warp = bump([6, 8, 26], 0.8 * (index % 5 == 4))
            mesh = all_round(housing(), warp=warp, pixels=pixels, seed=index).mesh
            (results / str(index)).mkdir(parents=True)
            mesh.write_ply(results / str(index) / "mesh.ply")
        files = ["--cad", EXAMPLES / "housing.step", "--plan", EXAMPLES / "housing.toml", "--out", report]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "nelu3d.ui.cli", "inspect", results, *files], capture_output=True)
        seconds = time.perf_counter() - start
        verdicts = Counter(part["verdict"] for part in json.loads((report / "inspection.json").read_bytes())["parts"])
    return (
        f"{parts} parts of {len(mesh.triangles):,} triangles took {seconds / parts:.2f} s each "
        f"({', '.join(f'{count} {verdict}' for verdict, count in verdicts.items())}) on {hardware()}."
    )


if __name__ == "__main__":
    print(measure())
