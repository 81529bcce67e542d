"""Whole machined parts: whether their sizes, small features and verdicts come out right."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.page import Page, table
from benchmarks.plain_parts import ON_ITS_SIDE, UPRIGHT, Presentation, Step, random_presentation, tray
from benchmarks.recordings import THOROUGH, Setup, Studio, calibration_file, calibration_of, images_of
from benchmarks.running import workers
from nelu3d.core.errors import Refusal
from nelu3d.core.views import ViewLabel
from nelu3d.core.whole import Whole
from nelu3d.reconstruction.settings import DEFAULTS, Settings
from nelu3d.reconstruction.whole.merging import merge_views
from nelu3d.reconstruction.whole.solved_view import SolvedView, solve_view, solved_or_refused
from nelu3d.scanner.inspection.cad import CadModel
from nelu3d.scanner.inspection.inspection import Inspection
from nelu3d.scanner.inspection.plan import Plan

_TRIALS = 20
_TOLERANCE_MM = 0.4
_FINE_WIDTHS = 640, 1280

Solved = tuple[dict[ViewLabel, SolvedView | Refusal], SolvedView]  # the views, and the bare table


def scan(setup: Setup, shown: Presentation) -> Solved:
    studio, calibration = Studio(setup.settings), calibration_of(setup)
    studio.clear()
    empty, views = studio.take(images_of(setup)), {}
    for label in shown.staged(studio):
        views[label] = solved_or_refused(replace(studio.take(images_of(setup)), empty=empty), calibration)
    return views, solve_view(empty, calibration)


def merge(setup: Setup, solved: Solved, settings: Settings = DEFAULTS) -> Whole:
    return merge_views(solved[0], calibration_of(setup), solved[1], device="cpu", settings=settings)
