"""What the viewer shows, and the jobs that change it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from nelu3d.scanner.inspection.inspection import Inspection
from nelu3d.ui.viewer.colouring import DEVIATION, VIEWS, Colouring, Legend, colouring
from nelu3d.ui.viewer.scene import Scene
from nelu3d.ui.viewer.viewpoint import Viewpoint
from nelu3d.ui.widgets.shell import Shell

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result

Coloured = tuple[Inspection, str, Colouring]


class Shown:
    def __init__(self, shell: Shell) -> None:
        self.shell, self.scene, self.worker = shell, Scene(shell), shell.worker()
        self.inspection: Inspection | None = None
        self.name = ""
        self.folder: Path | None = None  # None for a preview, which is not kept
        self.view = VIEWS[0]
        self.legend = Legend("")
        self.shows_fit = False  # a fit's residuals, in place of the view
        self.on_new_surface: Callable[[], object] = lambda: None

    def open(self, load: Callable[[], Result], name: str, folder: Path | None, then: Callable[[], object]) -> None:
        def work(_progress: Progress) -> Coloured:
            result = load()
            if not len(result.mesh.triangles):
                raise Refusal(f"{name} has no surface to show.", "Check that the part stood inside the volume.")
            return _coloured(Inspection.of(result), self.view)

        def done(outcome: Coloured) -> None:
            self.name, self.folder = name, folder
            self._adopt(outcome)
            then()

        self.worker.start(f"Opening {name}", work, done)

    def measure(self, title: str, work: Callable[[Inspection, Progress], Any], done: Callable[[Any], object]) -> None:
        """`done` is skipped if another surface has taken this one's place meanwhile."""
        if inspection := self.inspection:
            self.shell.dismiss()

            def deliver(outcome: Any) -> None:
                if self.inspection is inspection:
                    done(outcome)

            self.worker.start(title, lambda progress: work(inspection, progress), deliver)

    def alter(self, title: str, make: Callable[[Inspection, Progress], Inspection], view: str | None = None) -> None:
        self.measure(title, lambda shown, progress: _coloured(make(shown, progress), view or self.view), self._adopt)

    def choose_view(self, view: str) -> None:
        self.alter("Colouring", lambda inspection, _: inspection, view)

    def clear_fit(self) -> None:
        if self.shows_fit:
            self.choose_view(self.view)

    def _adopt(self, outcome: Coloured) -> None:
        before, (self.inspection, self.view, colours) = self.inspection, outcome
        self.paint(colours, shows_fit=False)
        if not before or before.mesh is not self.inspection.mesh:
            self.on_new_surface()

    def paint(self, colours: Colouring, shows_fit: bool) -> None:
        assert self.inspection
        self.legend, self.shows_fit = colours.legend, shows_fit
        self.scene.show_mesh("scan", self.inspection.mesh, colours.colours)

    def mark(self, points_mm: list[np.ndarray], joined: bool = False) -> None:
        if self.inspection:
            size_mm = float(np.linalg.norm(np.ptp(self.inspection.bounds_mm, axis=0)))
            self.scene.show_picks(points_mm, size_mm / 160, joined)

    def reset_viewpoint(self) -> None:
        if self.inspection:
            points_mm = self.inspection.mesh.vertices_mm
            self.scene.look_from(Viewpoint.taking_in(points_mm[:: 1 + len(points_mm) // 20_000], aspect=1.2))


def _coloured(inspection: Inspection, view: str) -> Coloured:
    view = VIEWS[0] if view == DEVIATION and not inspection.deviation else view
    _ = inspection.extrapolated  # the panel shows it in every view, and must not wait for it
    return inspection, view, colouring(inspection, view)
