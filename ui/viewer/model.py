"""What the viewer shows, and the jobs that change it. A job with no title is too quick to be listed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.core.whole import Whole
from nelu3d.ui.presenters.colouring import DEVIATION, MODEL, Colouring, Legend, colour_view, views_of
from nelu3d.ui.presenters.viewpoint import DIRECTIONS
from nelu3d.ui.qt.shell import Shell
from nelu3d.ui.viewer.renderer import RENDERER
from nelu3d.ui.viewer.scene import Scene

if TYPE_CHECKING:
    from nelu3d.metrology.inspection.batch import Batch
    from nelu3d.metrology.inspection.features import Feature
    from nelu3d.metrology.inspection.inspection import Inspection, Report

    Change = Callable[[Inspection, Progress], Inspection]
    Coloured = tuple[Inspection, str, Colouring]

_MAX_UNDONE = 10


class Shown:
    def __init__(self, shell: Shell, on_new_surface: Callable[[], object]) -> None:
        self.shell, self.scene, self.worker = shell, Scene(shell), shell.worker()
        self.inspection: Inspection | None = None
        self.report: Report | Batch | None = None
        self.on_verdict: Callable[[Report], object] = lambda _: None
        self.name, self.preview = "", False
        self.view, self.legend = "Shaded", Legend("")
        self.range_mm = 0.0  # of the deviation's colours; 0 leaves it to the deviation
        self.shows_fit = False  # a feature's residuals, in place of the view
        self.past: list[Inspection] = []
        self._future: list[Inspection] = []
        self._on_new_surface, self._read_at = on_new_surface, self.scene.pointer

    @property
    def surface(self) -> Inspection:
        assert self.inspection
        return self.inspection

    @property
    def on_model(self) -> bool:
        return self.view == MODEL

    def open(
        self,
        source: Result | Whole | Path,
        name: str,
        then: Callable[[], object],
        preview: bool = False,
        as_model: bool = False,
    ) -> None:
        def work(_progress: Progress) -> Coloured:
            from nelu3d.metrology.inspection.inspection import Inspection  # which loads Open3D

            read = Inspection.of_model if as_model else Inspection.open
            inspection = read(source) if isinstance(source, Path) else Inspection.of(source)
            if not len(inspection.mesh.triangles):
                raise Refusal(f"{name} has no surface to show.", "Check that the part stood inside the volume.")
            return self._colour(inspection.upright())

        def done(outcome: Coloured) -> None:
            self.name, self.preview, self.past, self._future = name, preview, [], []
            self._adopt(outcome)
            then()

        RENDERER.start()
        self.worker.start(f"Opening {name}", work, done)

    def measure(self, title: str, work: Callable[[Inspection, Progress], Any], done: Callable[[Any], object]) -> None:
        """`done` is skipped if another surface has taken this one's place meanwhile."""
        inspection = self.surface
        self.shell.dismiss()
        self.worker.start(title, partial(work, inspection), lambda made: self.inspection is inspection and done(made))

    def alter(self, title: str, make: Change, view: str = "", then: Callable[[], object] = lambda: None) -> None:
        """Make a change that can be undone."""

        def done(outcome: Coloured) -> None:
            if outcome[0] is not self.surface:
                self.past, self._future = [*self.past, self.surface][-_MAX_UNDONE:], []
            self._adopt(outcome)
            then()

        self.measure(title, lambda shown, progress: self._colour(make(shown, progress), view), done)

    def undo(self, again: bool = False) -> None:
        source, target = (self._future, self.past) if again else (self.past, self._future)

        def done(outcome: Coloured) -> None:
            target.append(self.surface)
            source.pop()
            self._adopt(outcome)

        if source and not self.worker.jobs:
            self.measure("Undoing", lambda *_: self._colour(source[-1]), done)

    def choose_view(self, view: str) -> None:
        self.alter("", lambda inspection, _: inspection, view)

    def clear_fit(self) -> None:
        if self.shows_fit:
            self.choose_view(self.view)

    def paint(self, colours: Colouring, shows_fit: bool) -> None:
        self.scene.painting, self.legend, self.shows_fit = colours.painting, colours.legend, shows_fit

    def look_from(self, direction: str = "") -> None:
        direction = direction or ("Corner" if self.surface.model else "Front")
        self.scene.take_in(self.surface.mesh.vertices_mm, DIRECTIONS[direction], self.surface.view_from_mesh)

    def stand_square(self, *features: Feature) -> None:
        self.alter(
            "Standing it square", lambda shown, _: shown.squared(*features), then=partial(self.look_from, "Corner")
        )

    def read_under_cursor(self) -> None:
        scene, inspection = self.scene, self.inspection
        if self.view != DEVIATION or self.shows_fit or scene.moving:
            scene.cursor_text = ""
        elif inspection and scene.pointer != self._read_at and not self.worker.jobs:
            self._read_at, ray = scene.pointer, scene.viewpoint.ray(scene.pointer)

            def work(_progress: Progress) -> str:
                value_mm = None if (point_mm := inspection.pick(*ray)) is None else inspection.deviation_at(point_mm)
                return "" if value_mm is None else f"{value_mm:+.3f} mm"

            self.worker.start("", work, partial(setattr, scene, "cursor_text"))

    def _colour(self, inspection: Inspection, view: str = "") -> Coloured:
        view = view if (view := view or self.view) in views_of(inspection) else views_of(inspection)[0]
        _ = (
            inspection.size_mm,
            inspection.extrapolated,
            inspection.coverage and inspection.coverage.facts,
        )  # or the panel would wait
        return inspection, view, colour_view(inspection, view, self.range_mm)

    def _adopt(self, outcome: Coloured) -> None:
        before, (self.inspection, self.view, colours) = self.inspection, outcome
        self.paint(colours, shows_fit=False)
        if before is not self.inspection:
            self.scene.frame = self.inspection.cad_from_mesh[:3, :3]
            self._on_new_surface()
