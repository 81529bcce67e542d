"""What each of this scanner's own choices earns."""

import numpy as np

from benchmarks.page import Page, cell, number, table
from benchmarks.recordings import THOROUGH, Setup
from benchmarks.running import Scorer
from benchmarks.scoring import mean
from benchmarks.trials import Trial
from nelu3d.reconstruction.settings import Coordinates

_KINDS = "dlp", "lcd"
_SCENES = "pawn", "figure", "bowl", "steps"
_CANDIDATES = "waves-3", "optimised-3", "mixed-3", "random-3", "hilbert-3", "micro-phase-4"
_HARD_SCENES = "figure", "bowl"


def coordinates(scorer: Scorer, page: Page, width: int) -> str:
    fits = (Coordinates.light_ray, 5), (Coordinates.plain, 24), (Coordinates.plain, 48)
    scores = scorer(["default"], [Trial(Setup("dlp", "waves-3", width, stops, kind), "pawn") for kind, stops in fits])
    rows = [[kind.capitalize(), stops, cell(score)] for (kind, stops), (score,) in zip(fits, scores, strict=True)]
    return table(["Coordinates", "Stops", "Error, mm"], rows)


def stages(scorer: Scorer, page: Page, width: int) -> str:
    names = {"Search alone": "search", "Preview": "preview", "Refined": "refined", "SDF: the default": "default"}
    chosen = [Trial(Setup("dlp", name, width), scene) for name in ("waves-3", THOROUGH) for scene in _SCENES]
    chosen.append(Trial(Setup("lcd", "waves-3", width), "pawn"))
    rows = []
    for trial, scores in zip(chosen, scorer(names.values(), chosen), strict=True):
        shared = np.isfinite([score.error_mm + score.error_deg for score in scores]).all(0)
        cells = [f"{mean(score.error_mm[shared]):.4f} / {mean(score.error_deg[shared]):.2f}" for score in scores]
        rows.append([trial.label, *cells])
    return table(["Depth, mm / normals, degrees", *names], rows)


def extrapolation(scorer: Scorer, page: Page, width: int) -> str:
    rows = []
    for kind in _KINDS:
        setup = Setup(kind, "mixed-3", width)
        near, far = setup.settings.near_mm, setup.settings.far_mm
        places = {f"{mm} mm nearer": near - mm for mm in (22, 10)} | {"Middle": (near + far) / 2}
        places |= {f"{mm} mm further": far + mm for mm in (10, 22)}
        scores = scorer(["extrapolated"], [Trial(setup, f"board@{place}") for place in places.values()])
        rows.append([kind.upper(), *(cell(score) for (score,) in scores)])
    return table(["Error, mm", *places], rows)


def patterns(scorer: Scorer, page: Page, width: int) -> str:
    setups = [Setup(kind, name, width) for name in _CANDIDATES for kind in _KINDS]
    scores = scorer(["default"], [Trial(setup, scene, masked=False) for setup in setups for scene in _HARD_SCENES])
    figures = np.reshape([(s.mean_mm, s.coverage, s.ghosts) for (s,) in scores], (len(_CANDIDATES), len(_KINDS), -1, 3))
    rows = [
        [f"`{name}`", *(text for rig in rigs for text in _summary(rig))]
        for name, rigs in zip(_CANDIDATES, figures, strict=True)
    ]
    measures = "error, mm", "coverage", "worst ghosts"
    return table(["Patterns", *(f"{kind.upper()} {measure}" for kind in _KINDS for measure in measures)], rows)


def _summary(scenes: np.ndarray) -> tuple[str, str, str]:
    errors_mm, coverages, ghosts = scenes.T
    return number(mean(errors_mm)), f"{coverages.mean():.1%}", f"{ghosts.max():.2%}"
