"""Whole machined parts: whether their sizes, small features and verdicts come out right."""

from collections import Counter
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np

from benchmarks.page import Page, number, table
from benchmarks.plain_parts import ON_ITS_SIDE, UPRIGHT, Presentation, Step, random_presentation, tray
from benchmarks.recordings import THOROUGH, Setup, Studio, calibration_file, calibration_of, images_of
from benchmarks.running import workers
from nelu3d.core.errors import Refusal
from nelu3d.core.views import ViewLabel
from nelu3d.core.whole import Whole
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.inspection import Inspection
from nelu3d.metrology.inspection.plan import Plan
from nelu3d.reconstruction.registration.outline import Outline
from nelu3d.reconstruction.settings import DEFAULTS, Settings
from nelu3d.reconstruction.whole.merging import merge_views
from nelu3d.reconstruction.whole.solved_view import SolvedView, solve_view, try_solve_view

_TRIALS, _STOPS = 20, 7
_TOLERANCES_MM = 0.4, 0.25
_FINE_WIDTHS = 640, 1280
_FIXED_POSES = replace(DEFAULTS, whole=replace(DEFAULTS.whole, sdf=replace(DEFAULTS.whole.sdf, free_poses=False)))


@dataclass(frozen=True, eq=False)
class Scanned:
    setup: Setup
    views: dict[ViewLabel, SolvedView | Refusal]
    bare_table: SolvedView

    @classmethod
    def of(cls, setup: Setup, shown: Presentation) -> "Scanned":
        studio, calibration = Studio(setup.settings), calibration_of(setup)
        studio.clear()
        empty, views = studio.take(images_of(setup)), {}
        for label in shown.staged(studio):
            views[label] = try_solve_view(replace(studio.take(images_of(setup)), empty=empty), calibration)
        return cls(setup, views, solve_view(empty, calibration))

    def merge(self, settings: Settings = DEFAULTS) -> Whole:
        return merge_views(self.views, calibration_of(self.setup), self.bare_table, device="cpu", settings=settings)

    def without_outlines(self) -> "Scanned":
        none = Outline(*np.empty((2, 0, 3), np.float32))
        solved = {label: view for label, view in self.views.items() if isinstance(view, SolvedView)}
        return replace(self, views={label: replace(view, outline=none) for label, view in solved.items()})


def measure_sizes(setup: Setup, seed: int) -> dict[str, list[tuple[float, float]] | None]:
    """Each variant's errors in size, with their sigmas, or None if it refused the merge."""
    shown, errors = random_presentation(seed), {}
    scanned = Scanned.of(setup, shown)
    for name, merge in (
        ("nelu3d", scanned.merge),
        ("Poses fixed before the SDF", partial(scanned.merge, _FIXED_POSES)),
        ("No mask loss", scanned.without_outlines().merge),
    ):
        try:
            errors[name] = shown.size_errors_mm(merge())
        except Refusal:
            errors[name] = None
    return errors


def joins(page: Page, width: int) -> str:
    calibration_file(setup := Setup("dlp", "waves-3", width, _STOPS))
    with workers() as pool:
        trials, rows = list(pool.map(partial(measure_sizes, setup), range(_TRIALS))), []
    for name in trials[0]:
        merged = [trial[name] for trial in trials if trial[name] is not None]
        errors_mm, sigmas_mm = np.abs([size for sizes in merged for size in sizes]).T
        figures = map(number, (errors_mm.mean(), errors_mm.max(), np.median(sigmas_mm)))
        rows.append([name, len(merged), len(errors_mm), *figures, f"{(errors_mm / sigmas_mm).max():.1f}"])
    errors = "Mean error, mm", "Worst error, mm", "Median sigma, mm", "Worst error, sigmas"
    return table(["", f"Merged, of {_TRIALS}", "Sizes", *errors], rows)


def measure_step(setup: Setup) -> tuple[float, Step]:
    """With the side of the mesh's cells."""
    shown = Presentation.of(Step().part, (UPRIGHT, ON_ITS_SIDE))
    whole = Scanned.of(setup, shown).merge()
    return whole.report["measured"]["cell_mm"], Step().measure(shown.in_part_frame(whole)[0])


def edges(page: Page, width: int) -> str:
    setups = [Setup("dlp", patterns, side, _STOPS) for patterns in (THOROUGH, "waves-3") for side in _FINE_WIDTHS]
    with workers() as pool:
        found = list(pool.map(measure_step, setups))
    rows = [
        [f"{setup.patterns}, {setup.width} x {setup.width * 3 // 4}", number(cell_mm), *map(number, astuple(step))]
        for setup, (cell_mm, step) in zip(setups, found, strict=True)
    ]
    header = ["", "A pixel, mm", "Round, mm", "Chamfer, mm", "Scratch, mm"]
    return table(header, [["True", "", *map(number, astuple(Step()))], *rows])


def judge_tray(setup: Setup, seed: int) -> list[str]:
    """Its verdict at each tolerance. Every second scan has a second placement."""
    part, model = tray()
    shown = Presentation.of(part, (UPRIGHT, ON_ITS_SIDE)[: 1 + seed % 2], seed=seed)
    try:
        inspection = Inspection.of(Scanned.of(setup, shown).merge())
    except Refusal:
        return ["refused"] * len(_TOLERANCES_MM)
    inspection = inspection.compared(CadModel(part.name, model.vertices, model.faces, "mm"))
    return [inspection.judge(Plan(tolerance_mm=tolerance_mm)).outcome for tolerance_mm in _TOLERANCES_MM]


def repeats(page: Page, width: int) -> str:
    rows = []
    for patterns in THOROUGH, "waves-3":
        calibration_file(setup := Setup("dlp", patterns, width, _STOPS))
        with workers() as pool:
            verdicts = zip(*pool.map(partial(judge_tray, setup), range(_TRIALS)), strict=True)
        rows.append([patterns, *(", ".join(f"{n} {word}" for word, n in Counter(v).most_common()) for v in verdicts)])
    return table(["Patterns", *(f"At ±{tolerance_mm} mm" for tolerance_mm in _TOLERANCES_MM)], rows)
