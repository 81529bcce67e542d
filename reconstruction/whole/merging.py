"""Solved views are merged here into a whole object: registered, fused, refined and meshed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.limits import require_memory
from nelu3d.core.progress import Progress
from nelu3d.core.views import ViewLabel, describe_views
from nelu3d.core.whole import Whole
from nelu3d.reconstruction.compute.numerics import refusing_breakdown
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.fusion import fuse
from nelu3d.reconstruction.meshing.solid import extract_solid
from nelu3d.reconstruction.registration.correspondences import Views
from nelu3d.reconstruction.registration.messages import table_warnings
from nelu3d.reconstruction.registration.register import register
from nelu3d.reconstruction.registration.table_plane import find_table_among, find_table_under, heights_mm
from nelu3d.reconstruction.settings import DEFAULTS, Settings
from nelu3d.reconstruction.whole.assembly import Assembly
from nelu3d.reconstruction.whole.holes import fair_holes
from nelu3d.reconstruction.whole.refining import refine_surface
from nelu3d.reconstruction.whole.solved_view import SolvedView
from nelu3d.reconstruction.whole.vertex_sigmas import drop_unsupported, estimate_sigmas
from nelu3d.reconstruction.whole.whole_result import estimate_albedo, finish_whole
from nelu3d.threads import run_together

_MIN_POINTS = 200
_BYTES_PER_POINT = 300  # beyond the solved views themselves; the least that has been seen, with many views
_GUESSED_TABLE = (
    "There is no scan of the bare table, so a plane that stays in place was taken for the table, and all below it "
    "was left out. If that plane belongs to the object, scan the bare table and merge again."
)


@refusing_breakdown("Merging the views")
def merge_views(
    solved: Mapping[ViewLabel, SolvedView | Refusal],
    calibration: Calibration,
    empty: SolvedView | None = None,
    progress: Progress | None = None,
    device: str = "auto",
    settings: Settings = DEFAULTS,
) -> Whole:
    """Merge the views in `solved`, in order, where one with no surface is its refusal. `empty` is the bare table."""
    progress = progress or Progress()
    require_room(sum(len(view) for view in solved.values() if isinstance(view, SolvedView)))
    projector_mm = calibration.light_rays.projector_mm
    assembly, left_out, warnings = _assemble(solved, empty, projector_mm, settings, progress)
    progress.report("Fusing the views", 0, 1)
    fused = fuse(assembly.cloud, assembly.min_distance_mm, assembly.cell_mm(settings.whole))
    progress.report("Fusing the views", 1, 1)
    solid = extract_solid(fused)
    albedo, solid = run_together(
        partial(estimate_albedo, assembly, solid, projector_mm), partial(drop_unsupported, assembly, solid)
    )
    if settings.whole.sdf.steps:
        assembly, solid = refine_surface(assembly, fused, solid, calibration, settings.whole.sdf, device, progress)
    progress.report("Meshing", 0, 1)
    warnings += table_warnings(assembly.labels, assembly.adjusted.steps, assembly.pixel_mm)
    sigmas, faired = run_together(partial(estimate_sigmas, assembly, solid), partial(fair_holes, solid))
    whole = finish_whole(assembly, faired, sigmas, albedo, calibration.summary, left_out, warnings)
    progress.report("Meshing", 1, 1)
    return whole


def require_room(points: int) -> None:
    require_memory(_BYTES_PER_POINT * points, "Merging these views")


def _assemble(
    solved: Mapping[ViewLabel, SolvedView | Refusal],
    empty: SolvedView | None,
    projector_mm: np.ndarray,
    settings: Settings,
    progress: Progress,
) -> tuple[Assembly, dict[str, str], list[str]]:
    """Register the views. Returns their assembly, why each other view was left out, and any warnings."""
    usable = _Usable.of(solved, empty, settings)
    depths, outlines = [view.depth for view in usable.views], [view.outline for view in usable.views]
    views = Views(depths, outlines, projector_mm, usable.table, settings.registration)
    registration = register(views, usable.labels, progress)
    left_out = usable.left_out | {usable.labels[view].name: why for view, why in registration.left_out.items()}
    assembly = Assembly.of(usable.labels, usable.views, registration)
    return assembly, left_out, usable.warnings + registration.warnings


@dataclass(frozen=True, eq=False)
class _Usable:
    """These views show some of the object, and the table has been cut out of them."""

    labels: list[ViewLabel]
    views: list[SolvedView]
    table: np.ndarray | None  # in every camera's frame
    left_out: dict[str, str]
    warnings: list[str]

    @classmethod
    def of(
        cls, solved: Mapping[ViewLabel, SolvedView | Refusal], empty: SolvedView | None, settings: Settings
    ) -> "_Usable":
        if len(solved) < 2:
            raise Refusal("A whole object needs at least two views.", "Add views, or reconstruct the one as a scan.")
        views = {label: view for label, view in solved.items() if isinstance(view, SolvedView)}
        refusals = {label.name: view for label, view in solved.items() if isinstance(view, Refusal)}
        _require_few_refusals(refusals, len(solved), settings)
        table, warnings = _find_table(list(views.values()), empty)
        for label, view in list(views.items()):
            if table is not None:
                clearance_mm = settings.registration.table_clearance_px * view.depth.pixel_mm
                views[label] = view.only(heights_mm(view.depth.points_mm, table) > clearance_mm)
            if len(views[label]) < _MIN_POINTS:
                refusals[label.name] = Refusal("It shows too little of the object.", "Put the object in the volume.")
                del views[label]
        _require_few_refusals(refusals, len(solved), settings)
        left_out = {name: refusal.text for name, refusal in refusals.items()}
        return cls(list(views), list(views.values()), table, left_out, warnings)


def _find_table(views: Sequence[SolvedView], empty: SolvedView | None) -> tuple[np.ndarray | None, list[str]]:
    depths = [view.depth for view in views]
    if empty is not None:
        return find_table_under(depths, empty.depth), []
    table = None if all(view.had_background for view in views) else find_table_among(depths)
    return table, [] if table is None else [_GUESSED_TABLE]


def _require_few_refusals(refusals: dict[str, Refusal], count: int, settings: Settings) -> None:
    if len(refusals) > settings.registration.most_left_out * count:
        name, first = next(iter(refusals.items()))
        raise first.within(f"No surface was found in {describe_views(list(refusals))}. In view {name}:")
