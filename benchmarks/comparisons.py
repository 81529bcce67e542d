"""The paper's own experiments, repeated on the virtual rigs."""

from dataclasses import replace

from benchmarks import trials
from benchmarks.page import Page, cell, number, table
from benchmarks.running import Cost, Scorer, alone
from benchmarks.scoring import mean
from benchmarks.systems import System, prepare
from nelu3d.reconstruction.sdf.paper import PUBLISHED

SHORT = replace(PUBLISHED, steps=1000)
_TIMED = replace(PUBLISHED, steps=400)
SYSTEMS: dict[str, System] = {
    "Dense Gray code": "dense",
    "ZNCC": "zncc",
    "LookUp3D": "lookup3d",
    "TurboSL-style, pinhole": "pinhole",
    "TurboSL-style, with distortion": "pinhole with distortion",
    f"Paper, {SHORT.steps:,} steps": SHORT,
    "nelu3d": "default",
}


def _side_by_side(name: str, chosen: list[trials.Trial], scorer: Scorer, page: Page) -> str:
    scores, labels = scorer(SYSTEMS.values(), chosen), [f"{trial.scene}, {trial.setup.patterns}" for trial in chosen]
    rows = [
        [label, *(cell(score, score.mean_mm, mean(score.error_px)) for score in row)]
        for label, row in zip(labels, scores, strict=True)
    ]
    picture = page.error_maps(name, scores, [label.replace(", ", "\n") for label in labels], list(SYSTEMS))
    return f"{table(['Error, mm / projector px', *SYSTEMS], rows)}\n\n{picture}"


def families(scorer: Scorer, page: Page, width: int) -> str:
    return _side_by_side("families", trials.families(width), scorer, page)


def lcd(scorer: Scorer, page: Page, width: int) -> str:
    return _side_by_side("lcd", trials.cheap_lcd(width), scorer, page)


def losses(scorer: Scorer, page: Page, width: int) -> str:
    schedules = {
        "Full model, as published": PUBLISHED,
        "Full model": SHORT,
        "LookUp loss only, no ambient": replace(SHORT, lookup_share=1, ambient="none"),
        "Pattern loss only, no ambient": replace(SHORT, lookup_share=0, ambient="none"),
        "Unconstrained ambient": replace(SHORT, ambient="unbounded"),
    }
    pawn = trials.counts(width)[0]
    (on_pawn,) = scorer(schedules.values(), [pawn])
    (on_bowl,) = scorer(list(schedules.values())[1:], [replace(pawn, scene="bowl")])
    rows = [
        [name, f"{schedule.steps:,}", cell(first), cell(second) if second else "not run"]
        for (name, schedule), first, second in zip(schedules.items(), on_pawn, [None, *on_bowl], strict=True)
    ]
    return table(["Configuration", "Steps", "Pawn, mm", "Bowl, mm"], rows)


def _costs(system: System, width: int) -> list[Cost]:
    costs = []
    for trial in trials.counts(width):
        scan = prepare(system, trial)
        if not costs:
            prepare(replace(system, steps=2), trial)() if system == _TIMED else scan()  # loads the compiled kernels
        costs.append(Cost.of(scan))
    return costs


def _prepare_costs(width: int) -> None:
    for trial in trials.counts(width):
        for system in ("zncc", "lookup3d", "default"):
            prepare(system, trial)


def costs(page: Page, width: int) -> str:
    systems: dict[str, System] = {
        "ZNCC": "zncc",
        "LookUp3D": "lookup3d",
        "TurboSL-style": "pinhole with distortion",
        f"Paper, {_TIMED.steps} steps": _TIMED,
        "nelu3d, preview": "preview",
        "nelu3d": "default",
        "nelu3d, with the SDF": "sdf",
    }
    alone(_prepare_costs, width)  # so that no measured process has rendered or fitted
    measured = {name: alone(_costs, system, width) for name, system in systems.items()}
    rows = [[name, *row] for name, row in measured.items()]
    scaled = [f"{number(cost.seconds * PUBLISHED.steps / _TIMED.steps)} s" for cost in rows[3][1:]]
    rows.insert(4, [f"Paper, scaled to {PUBLISHED.steps:,} steps", *scaled])
    return table(["Time, peak memory", "3 patterns", "6 patterns", "11 patterns"], rows)
