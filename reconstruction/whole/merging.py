"""From solved views to a whole object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.limits import require_memory
from nelu3d.core.progress import Progress
from nelu3d.core.views import ViewLabel, listed
from nelu3d.core.whole import Whole
from nelu3d.reconstruction.compute.arithmetic import refusing_breakdown
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.meshing.solid import solid_of
from nelu3d.reconstruction.registration.correspondences import Views
from nelu3d.reconstruction.registration.messages import table_warnings
from nelu3d.reconstruction.registration.register import register
from nelu3d.reconstruction.registration.table_plane import heights_mm, table_among, table_under
from nelu3d.reconstruction.sdf.fusion import fuse
from nelu3d.reconstruction.settings import DEFAULTS, Settings
from nelu3d.reconstruction.uncertainty.merged import sigmas_of
from nelu3d.reconstruction.whole.albedo import albedo_of
from nelu3d.reconstruction.whole.assembly import Assembly
from nelu3d.reconstruction.whole.finishing import finish_whole
from nelu3d.reconstruction.whole.solved_view import SolvedView, projector_of
from nelu3d.reconstruction.whole.vouching import vouched_for

_LEAST_POINTS = 200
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
    """`solved` is in order, with the refusal of any view that gave no surface. `empty` is the bare table, solved."""
    progress = progress or Progress()
    require_room(sum(len(view) for view in solved.values() if isinstance(view, SolvedView)))
    projector_mm = projector_of(calibration)
    assembly, left_out, warnings = _assembled(solved, empty, projector_mm, settings, progress)
    progress.report("Fusing the views", 0, 1)
    fused = fuse(assembly.cloud, assembly.free_space(), assembly.cell_mm(settings.whole))[-1]
    progress.report("Fusing the views", 1, 1)
    solid = vouched_for(assembly, solid_of(fused))
    albedo = albedo_of(assembly, solid, projector_mm)
    if settings.whole.sdf.steps:
        from nelu3d.reconstruction.whole.refining import refined  # this loads torch

        assembly, solid = refined(assembly, fused, solid, calibration, settings.whole.sdf, device, progress)
    progress.report("Meshing", 0, 1)
    warnings += table_warnings(assembly.labels, assembly.adjusted.steps, assembly.pixel_mm)
    whole = finish_whole(assembly, solid, sigmas_of(assembly, solid), albedo, calibration.summary, left_out, warnings)
    progress.report("Meshing", 1, 1)
    return whole


def require_room(points: int) -> None:
    require_memory(_BYTES_PER_POINT * points, "Merging these views")


def _assembled(
    solved: Mapping[ViewLabel, SolvedView | Refusal],
    empty: SolvedView | None,
    projector_mm: np.ndarray,
    settings: Settings,
    progress: Progress,
) -> tuple[Assembly, dict[str, str], list[str]]:
    """With why each other view was left out, and any warnings."""
    usable = _Usable.of(solved, empty, settings)
    depths, outlines = [view.depth for view in usable.views], [view.outline for view in usable.views]
    registration = register(
        Views(depths, outlines, projector_mm, usable.table, settings.registration), usable.labels, progress
    )
    left_out = usable.left_out | {usable.labels[view].name: why for view, why in registration.left_out.items()}
    assembly = Assembly.of(usable.labels, usable.views, registration)
    return assembly, left_out, usable.warnings + registration.warnings


@dataclass(frozen=True, eq=False)
class _Usable:
    """The views that show some of the object, without the table."""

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
        _require_most(refusals, len(solved), settings)
        table, warnings = _table(list(views.values()), empty)
        for label, view in list(views.items()):
            if table is not None:
                clearance_mm = settings.registration.table_clearance_px * view.depth.pixel_mm
                views[label] = view.only(heights_mm(view.depth.points_mm, table) > clearance_mm)
            if len(views[label]) < _LEAST_POINTS:
                refusals[label.name] = Refusal("It shows too little of the object.", "Put the object in the volume.")
                del views[label]
        _require_most(refusals, len(solved), settings)
        left_out = {name: refusal.text for name, refusal in refusals.items()}
        return cls(list(views), list(views.values()), table, left_out, warnings)


def _table(views: Sequence[SolvedView], empty: SolvedView | None) -> tuple[np.ndarray | None, list[str]]:
    depths = [view.depth for view in views]
    if empty is not None:
        return table_under(depths, empty.depth), []
    table = None if all(view.had_background for view in views) else table_among(depths)
    return table, [] if table is None else [_GUESSED_TABLE]


def _require_most(refusals: dict[str, Refusal], count: int, settings: Settings) -> None:
    if len(refusals) > settings.registration.most_left_out * count:
        name, first = next(iter(refusals.items()))
        raise first.within(f"No surface was found in {listed(list(refusals))}. In view {name}:")
