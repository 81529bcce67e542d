"""The tools of an inspection: features, comparison with CAD, and the plan with its verdict."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nelu3d.core.files import safe_name
from nelu3d.core.progress import Progress
from nelu3d.scanner.setup.typed_numbers import parse_mm
from nelu3d.ui.presenters.colouring import DEVIATION, Colouring, colour_residuals
from nelu3d.ui.qt.inputs import Entries, button, field, menu_button, options, primary
from nelu3d.ui.qt.labels import check, fact, facts, remark, strong, text
from nelu3d.ui.qt.layouts import Children, Swap, column, row, spring
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.measuring import Tool

if TYPE_CHECKING:
    from nelu3d.metrology.inspection import features
    from nelu3d.metrology.inspection.inspection import Inspection, Report


class Feature(Tool):
    hint = "Click a plane, a cylinder, a hole or a sphere. Click a second for the distance and the angle."

    def activate(self) -> None:
        super().activate()
        self._last: features.Feature | None = None

    def picked(self, point_mm: np.ndarray) -> None:
        kind, before, self.found = self.typed["kind"].lower(), self._last, None
        self.scene.picks_mm = [*self.scene.picks_mm[-1:], point_mm] if before else [point_mm]

        def work(inspection: Inspection, _progress: Progress) -> tuple[tuple, Colouring]:
            feature = inspection.select(point_mm, None if kind == "any" else kind)
            found = feature, feature.facts, before, inspection.relate(before, feature) if before else {}
            return found, colour_residuals(inspection.mesh, feature.vertices, feature.residuals_mm, feature.kind)

        def done(outcome: tuple[tuple, Colouring]) -> None:
            self.found, self._last = outcome[0], outcome[0][0]
            self.shown.paint(outcome[1], shows_fit=True)

        self.shown.clear_fit()
        self.shown.measure("Measuring", work, done)

    def controls(self) -> Children:
        yield options(("Any", "Plane", "Hole", "Cylinder", "Sphere"), self.typed, "kind", across=3)
        yield from super().controls()

    def report(self, found: tuple) -> Children:
        feature, measured, before, related = found
        yield strong(feature.kind.capitalize())
        yield from facts(measured)
        yield strong(f"From the {before.kind} before") if related else None
        yield from (fact(*item) for item in related.items())
        if asked := self.draft.questions(feature, before, related):
            typed = {"name": self.draft.free_name(feature)}
            yield strong("Tolerances for the plan")
            yield from (field(label, typed, key) for key, label in asked.items())
            yield primary("Add to the plan", partial(self.draft.add, feature, before, typed))
            yield check(State.GOOD, "It is in the plan", visible=lambda: self.draft.name_of(feature))


class CAD(Tool):
    def _compare(self, path: Path) -> None:
        """The last model's map goes first, so that a refusal cannot leave it on the screen."""

        def compare() -> None:
            self.shown.alter("Comparing with CAD", lambda shown, progress: shown.compared(path, progress), DEVIATION)

        self.draft.cad_file, self.shown.range_mm = path, 0
        self.shown.alter("", lambda shown, _: shown.without_cad() if shown.deviation else shown, then=compare)

    def _set_range(self) -> None:
        self.shown.range_mm = abs(parse_mm(self.typed.get("range") or "0", "range"))
        self.shown.choose_view(DEVIATION)

    def controls(self) -> Children:
        from nelu3d.metrology.inspection.cad import SUFFIXES

        yield primary("Compare with CAD…", partial(self.browse, "CAD model", self._compare, SUFFIXES))
        if not (found := self.shown.surface.deviation):
            yield button("Use the last model", partial(self._compare, last)) if (last := self.draft.cad_file) else None
            yield remark("STEP or a mesh. The model may lie in any pose. Crop away fixtures first.")
            return
        yield check(State.CAUTION, found.misfit) if found.misfit else None
        yield from facts(found.facts)
        entry = field("Range of the colours, ± mm", self.typed, "range", f"{found.range_mm:g}", grow=1)
        yield row([entry, column([spring(), button("Set", self._set_range)], gap=0)], gap=6)


class Plan(Tool):
    def _inspect(self) -> None:
        plan, cad_file = self.draft.finished(), self.draft.cad_file

        def work(shown: Inspection, progress: Progress) -> Inspection:
            compared = shown.compared(cad_file, progress) if cad_file and not shown.deviation else shown
            judged.append(compared.judge(plan))
            return judged[0].inspection

        def done() -> None:
            self.found = self.shown.report = judged[0]

        judged: list[Report] = []
        self.found = self.shown.report = None
        self.shown.alter("Inspecting", work, DEVIATION, then=done)

    def _save_report(self, report: Report, folder: Path) -> None:
        opened = partial(self.shown.shell.open_file, folder / "report.pdf")
        self.shown.measure("Writing the report", lambda *_: report.save(folder), lambda _: opened())

    def controls(self) -> Children:
        draft = self.draft

        def listed(_plan: object) -> Children:
            yield from map(remark, draft.plan.lines or ["Compare with CAD, and add features with the Feature tool."])
            removals: Entries = {name: partial(draft.remove, name) for name in draft.plan.features}
            yield menu_button("Remove a feature", removals) if removals else None

        opening = button("Open…", partial(self.browse, "Open a plan", draft.read, [".toml"]), grow=1)
        saving = button("Save…", partial(self.browse, "Save the plan", draft.save, [".toml"], "plan.toml"), grow=1)
        return [
            row([opening, saving, primary("Inspect", self._inspect, not self.shown.preview, grow=1)], gap=6),
            *super().controls(),
            field("Whole surface, ± mm", draft.typed, "tolerance", "not judged"),
            field("Three datums, with commas", draft.typed, "datums", "best fit"),
            Swap(lambda: draft.plan, listed, gap=4),
        ]

    def report(self, found: Report) -> Children:
        save, name = partial(self._save_report, found), f"{safe_name(self.shown.name)} report"
        yield text(found.verdict.capitalize(), "figure good" if found.passed else "figure bad")
        yield from map(remark, [found.summary, *found.notes])
        yield button("Save the report…", partial(self.browse, "Save the report", save, [], name))
