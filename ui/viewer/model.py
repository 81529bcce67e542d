"""What the viewer shows, and the jobs that change it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nelu3d.ui.qt.shell import Shell
from nelu3d.ui.viewer.colouring import DEVIATION, VIEWS, Colouring, Legend, colouring
from nelu3d.ui.viewer.renderer import RENDERER
from nelu3d.ui.viewer.scene import Scene
from nelu3d.ui.viewer.viewpoint import DIRECTIONS

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result

if TYPE_CHECKING:
    from nelu3d.scanner.inspection.inspection import Inspection

    Coloured = tuple[Inspection, str, Colouring]

_MOST_UNDONE = 10


class Shown:
    def __init__(self, shell: Shell) -> None:
        self.shell, self.scene, self.worker = shell, Scene(shell), shell.worker()
        self.inspection: Inspection | None = None
        self.name, self.preview = "", False
        self.view, self.legend = VIEWS[0], Legend("")
        self.shows_fit = False  # a fit's residuals, in place of the view
        self.on_new_surface: Callable[[], object] = lambda: None
        self.past: list[Inspection] = []
        self._future: list[Inspection] = []

    def open(self, source: Result | Path, name: str, then: Callable[[], object], preview: bool = False) -> None:
        def work(_progress: Progress) -> Coloured:
            from nelu3d.scanner.inspection.inspection import Inspection  # which loads Open3D

            inspection = Inspection.of(Result.load(source) if isinstance(source, Path) else source)
            if not len(inspection.mesh.triangles):
                raise Refusal(f"{name} has no surface to show.", "Check that the part stood inside the volume.")
            return self._coloured(inspection, self.view)

        def done(outcome: Coloured) -> None:
            self.name, self.preview, self.past, self._future = name, preview, [], []
            self._adopt(outcome)
            then()

        RENDERER.start()
        self.worker.start(f"Opening {name}", work, done)

    def measure(self, title: str, work: Callable[[Inspection, Progress], Any], done: Callable[[Any], object]) -> None:
        """`done` is skipped if another surface has taken this one's place meanwhile."""
        if inspection := self.inspection:
            self.shell.dismiss()
            self.worker.start(
                title,
                lambda progress: work(inspection, progress),
                lambda outcome: self.inspection is inspection and done(outcome),
            )

    def alter(self, title: str, make: Callable[[Inspection, Progress], Inspection], view: str = "") -> None:
        """A change that can be undone."""

        def done(outcome: Coloured) -> None:
            if self.inspection and outcome[0] is not self.inspection:
                self.past, self._future = [*self.past, self.inspection][-_MOST_UNDONE:], []
            self._adopt(outcome)

        self.measure(title, lambda shown, progress: self._coloured(make(shown, progress), view or self.view), done)

    def undo(self) -> None:
        self._step(self.past, self._future)

    def redo(self) -> None:
        self._step(self._future, self.past)

    def _step(self, source: list[Inspection], target: list[Inspection]) -> None:
        def done(outcome: Coloured) -> None:
            target.extend(filter(None, [self.inspection]))
            source.pop()
            self._adopt(outcome)

        if source:
            wanted = source[-1]
            self.measure("Undoing", lambda *_: self._coloured(wanted, self.view), done)

    def choose_view(self, view: str) -> None:
        self.alter("Colouring", lambda inspection, _: inspection, view)

    def clear_fit(self) -> None:
        if self.shows_fit:
            self.choose_view(self.view)

    def paint(self, colours: Colouring, shows_fit: bool) -> None:
        self.scene.painting, self.legend, self.shows_fit = colours.painting, colours.legend, shows_fit

    def look_from(self, direction: str = "Front") -> None:
        if self.inspection:
            self.scene.take_in(self.inspection.mesh.vertices_mm, DIRECTIONS[direction])

    def _coloured(self, inspection: Inspection, view: str) -> Coloured:
        view = VIEWS[0] if view == DEVIATION and not inspection.deviation else view
        _ = inspection.extrapolated  # the panel shows it in every view, and must not wait for it
        return inspection, view, colouring(inspection, view)

    def _adopt(self, outcome: Coloured) -> None:
        before, (self.inspection, self.view, colours) = self.inspection, outcome
        self.paint(colours, shows_fit=False)
        if not before or before.mesh is not self.inspection.mesh:
            self.on_new_surface()
