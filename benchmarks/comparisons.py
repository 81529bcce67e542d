"""The paper's own experiments, repeated on the virtual rigs."""

from dataclasses import replace

from benchmarks import trials
from benchmarks.page import Page, cell, number, table
from benchmarks.running import Cost, Scorer, alone, workers
from benchmarks.systems import System, prepare
from benchmarks.trials import Trial
from nelu3d.reconstruction.sdf.paper import PUBLISHED

SHORT = replace(PUBLISHED, steps=1000)
_TIMED = replace(PUBLISHED, steps=200)
SYSTEMS: dict[str, System] = {
    "Dense Gray code": "dense",
    "ZNCC": "zncc",
    "LookUp3D": "lookup3d",
    "TurboSL-style, pinhole": "pinhole",
    "TurboSL-style, with distortion": "pinhole with distortion",
    f"Paper, {SHORT.steps:,} steps": SHORT,
    "nelu3d": "default",
}


def families(scorer: Scorer, page: Page, width: int) -> str:
    chosen = trials.families(width)
    scores = scorer(SYSTEMS.values(), chosen)
    labels = [trial.label for trial in chosen]
    rows = [[label, *map(cell, row)] for label, row in zip(labels, scores, strict=True)]
    picture = page.error_maps("families", scores, ["\n".join(label.rsplit(", ", 1)) for label in labels], list(SYSTEMS))
    return f"{table(['Error, mm', *SYSTEMS], rows)}\n\n{picture}"


def _costs(system: System, width: int) -> list[Cost]:
    costs = []
    for trial in trials.counts(width):
        scan = prepare(system, trial)
        if not costs:
            prepare(replace(system, steps=2), trial)() if system == _TIMED else scan()  # loads the compiled kernels
        costs.append(Cost.of(scan))
    return costs


def _prepare_costs(trial: Trial) -> None:
    for system in ("default", "zncc", "lookup3d"):
        prepare(system, trial)


def costs(page: Page, width: int) -> str:
    systems: dict[str, System] = {
        "ZNCC": "zncc",
        "LookUp3D": "lookup3d",
        "TurboSL-style": "pinhole with distortion",
        f"Paper, {_TIMED.steps} steps": _TIMED,
        "nelu3d, preview": "preview",
        "nelu3d, refined": "refined",
        "nelu3d": "default",
    }
    with workers() as pool:  # so that no measured process has rendered or fitted
        list(pool.map(_prepare_costs, trials.counts(width)))
    measured = {name: alone(_costs, system, width) for name, system in systems.items()}
    rows = [[name, *row] for name, row in measured.items()]
    scaled = [f"{number(cost.seconds * PUBLISHED.steps / _TIMED.steps)} s" for cost in rows[3][1:]]
    rows.insert(4, [f"Paper, scaled to {PUBLISHED.steps:,} steps", *scaled])
    return table(["Time, peak memory", "3 patterns", "6 patterns", "11 patterns"], rows)
