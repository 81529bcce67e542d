"""The tools that select features and compare a scan with its CAD model."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nelu3d.core.mesh_files import CAD_SUFFIXES
from nelu3d.core.progress import Progress
from nelu3d.scanner.setup.typed_numbers import parse_mm
from nelu3d.ui.presenters.colouring import DEVIATION, Colouring, colour_feature
from nelu3d.ui.presenters.plan_draft import DATUMS, ZONE, ZONE_KIND
from nelu3d.ui.qt.inputs import button, field, menu_choice, primary
from nelu3d.ui.qt.labels import check, remark, strong
from nelu3d.ui.qt.layouts import Children, Swap, column, row, spring
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.measuring import Tool

if TYPE_CHECKING:
    from nelu3d.metrology.inspection import features
    from nelu3d.metrology.inspection.inspection import Inspection

_KINDS = "Any kind", "Plane", "Hole", "Cylinder", "Sphere", "Cone", "Slot", "Surface"


class Selected(NamedTuple):
    feature: features.Feature
    facts: dict[str, str]
    before: features.Feature | None
    related: dict[str, str]  # how it lies to the one before
    typed: dict[str, str]  # its name and tolerances


class Feature(Tool):
    hint = "Click a face. Click a second for the distance and the angle between the two."

    def activate(self) -> None:
        super().activate()
        self._last: features.Feature | None = None

    def picked(self, point_mm: np.ndarray) -> None:
        kind = None if self.typed["kind"] == _KINDS[0] else self.typed["kind"].lower()
        before, on_model, self.found = self._last, self.shown.on_model, None
        self.scene.picks_mm = [*self.scene.picks_mm[-1:], point_mm] if before else [point_mm]

        def work(inspection: Inspection, _progress: Progress) -> tuple[Selected, Colouring]:
            feature = inspection.select(point_mm, kind, on_model)
            found = Selected(feature, feature.facts, before, inspection.relate(before, feature) if before else {}, {})
            return found, colour_feature(inspection, feature, on_model)

        def done(outcome: tuple[Selected, Colouring]) -> None:
            self.found, self._last = outcome[0], outcome[0].feature
            self.found.typed["name"] = self.draft.free_name(self._last)
            self.shown.paint(outcome[1], shows_fit=True)

        self.shown.clear_fit()
        self.shown.measure("Measuring", work, done)

    def controls(self) -> Children:
        yield menu_choice(_KINDS, self.typed, "kind")
        yield from super().controls()

    def report(self, found: Selected) -> Children:
        from nelu3d.metrology.inspection.plan import CHARACTERISTICS

        feature, measured, before, related, typed = found
        figures = [strong(feature.kind.capitalize()), *self.figures(measured)]
        asked = [
            field(label, typed, key, grow=1) for key, label in self.draft.questions(feature, before, related).items()
        ]
        yield from figures[:2]
        yield strong(f"From the {before.kind} before") if before and related else None
        yield from self.figures(related, headline=False)
        if asked:
            zone = [field("Zone, mm", typed, ZONE, grow=1), field("To the datums", typed, DATUMS, grow=1)]
            yield from (row(asked[at : at + 2], gap=6) for at in range(0, len(asked), 2))
            yield menu_choice([name.capitalize() for name in CHARACTERISTICS], typed, ZONE_KIND)
            yield row(zone, gap=6)
        yield from figures[2:]
        if not (feature.face or self.shown.surface.model):
            yield button("Stand it on this", partial(self.shown.stand_square, feature))
            both = partial(self.shown.stand_square, before, feature) if before else None
            yield button("Stand it on these two", both) if both else None

    def footer(self) -> Children:
        def adding(found: Selected) -> Children:
            yield check(State.GOOD, "It is in the plan", visible=lambda: self.draft.name_of(found.feature))
            yield primary("Add to the plan", partial(self.draft.add, found.feature, found.before, found.typed))

        return [Swap(lambda: self.found if self.found and self.found.feature.face else None, adding, gap=6)]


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
        yield primary("Compare with CAD…", partial(self.browse, "CAD model", self._compare, CAD_SUFFIXES))
        if not (found := self.shown.surface.coverage):
            yield button("Use the last model", partial(self._compare, last)) if (last := self.draft.cad_file) else None
            yield remark("STEP or a mesh. The model may lie in any pose. Crop away fixtures first.")
            return
        yield check(State.CAUTION, misfit) if (misfit := found.deviation.misfit) else None
        yield from self.figures(found.facts)
        entry = field("Range of the colours, ± mm", self.typed, "range", f"{found.range_mm:g}", grow=1)
        yield row([entry, column([spring(), button("Set", self._set_range)], gap=0)], gap=6)
