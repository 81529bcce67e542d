"""The tools that need only the mesh: its facts, distances, sections and cropping."""

from functools import partial
from typing import Any

import numpy as np
from PySide6.QtWidgets import QFrame

from nelu3d.ui.presenters.checks import list_report_facts, list_report_notes, pixels_left_out
from nelu3d.ui.presenters.plan_draft import PlanDraft
from nelu3d.ui.presenters.viewpoint import Pixel, Viewpoint
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.inputs import button, options
from nelu3d.ui.qt.labels import check, fact, facts, remark, text
from nelu3d.ui.qt.layouts import Children, Swap
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.model import Shown

_DISTANCES = "Between the points", "Across", "Down", "In depth"


class Tool:
    """Its class's name is the name on its button."""

    hint = ""  # what to do, until there is something to show

    def __init__(self, shown: Shown, draft: PlanDraft) -> None:
        self.shown, self.draft, self.scene, self.browse = shown, draft, shown.scene, shown.shell.browse
        self.typed: dict[str, str] = {}

    def activate(self) -> None:
        """This is called when the tool is chosen, and again when the surface changes."""
        self.found: Any = None
        self.scene.on_click, self.scene.on_frame = self._clicked, None
        self.scene.picks_mm, self.scene.lines = [], []

    def _clicked(self, viewpoint: Viewpoint, pixel: Pixel) -> None:
        def done(point_mm: np.ndarray | None) -> None:
            if point_mm is not None and self.scene.on_click == self._clicked:
                self.picked(point_mm)

        on_model = self.shown.on_model
        self.shown.measure("", lambda inspection, _: inspection.pick(*viewpoint.ray(pixel), on_model), done)

    def picked(self, point_mm: np.ndarray) -> None:
        pass

    def controls(self) -> Children:
        yield text(self.hint, visible=lambda: self.hint and not self.found)
        yield Swap(lambda: self.found, self.report, gap=8)

    def report(self, found: Any) -> Children:
        return self.figures(found)

    def figures(self, values: dict[str, str], headline: bool = True) -> list[QFrame]:
        """Show facts whose lengths follow the choice of units."""
        live = {name: partial(self.scene.in_units, value) for name, value in values.items()}
        return facts(live) if headline else [fact(*item) for item in live.items()]

    def footer(self) -> Children:
        """These controls stay in view while the others scroll."""
        return []

    def follow(self) -> None:
        """This is called at each refresh."""


class About(Tool):
    def controls(self) -> Children:
        inspection = self.shown.surface
        for note in list_report_notes(inspection.report):
            yield check(State.of(note.ok, State.CAUTION), note.text, note.advice)
        size = " x ".join(f"{mm:.1f}" for mm in inspection.size_mm)
        own = {"Size": f"{size} mm", "Triangles": f"{len(inspection.mesh.triangles):,}"}
        yield from self.figures(own | list_report_facts(inspection.report), headline=False)
        if left_out := pixels_left_out(inspection.report):
            yield from (remark("Pixels left out"), *(fact(*item, "small") for item in left_out.items()))

    def footer(self) -> Children:
        words = "Stand it as the CAD does" if self.shown.surface.deviation else "Stand it square"
        return [button(words, self.shown.stand_square, not self.shown.surface.model)]


class Distance(Tool):
    hint = "Click two points on the surface."

    def picked(self, point_mm: np.ndarray) -> None:
        picks = self.scene.picks_mm = [*self.scene.picks_mm, point_mm] if len(self.scene.picks_mm) < 2 else [point_mm]
        self.scene.lines, self.found = [], None
        if len(picks) == 2:
            apart_mm = np.abs(self.shown.surface.view_from_mesh @ (picks[1] - picks[0]))
            lengths = zip(_DISTANCES, (np.linalg.norm(apart_mm), *apart_mm), strict=True)
            self.found = {name: f"{mm:.2f} mm" for name, mm in lengths}
            self.scene.lines = [(np.array([picks]), theme.CAUTION)]


class Section(Tool):
    hint = "Choose the axis that the cut is square to, and click a point that it passes through."

    def picked(self, point_mm: np.ndarray) -> None:
        def done(section: Any) -> None:
            self.found, self.scene.lines = section, [(section.lines_mm, theme.CAUTION)]

        self.shown.measure("Cutting", lambda inspection, _: inspection.section(self.typed["axis"], point_mm), done)

    def controls(self) -> Children:
        return [options(("x", "y", "z"), self.typed, "axis"), *super().controls()]

    def report(self, found: Any) -> Children:
        yield from self.figures(found.facts)
        for kind in (".csv", ".dxf"):
            save = partial(self.browse, "Save the section", partial(found.save, force=True), [kind], f"section{kind}")
            yield button(f"Save as {kind[1:].upper()}…", save)


class Crop(Tool):
    hint = "Drag a frame over the view, to keep or to remove what lies in it."

    def activate(self) -> None:
        super().activate()
        self.scene.on_frame = self._framed

    def _framed(self, viewpoint: Viewpoint, corner: Pixel, opposite: Pixel) -> None:
        keep = viewpoint.frames(self.shown.surface.mesh.vertices_mm, corner, opposite) == (self.typed["way"] == "Keep")
        self.shown.alter("Cropping", lambda inspection, _: inspection.cropped(keep))

    def controls(self) -> Children:
        note = remark("Measurements and exports use what is left. The saved scan stays whole, and Undo goes back.")
        return [text(self.hint), options(("Keep", "Remove"), self.typed, "way"), note]
