"""The tool that keeps an inspection plan, and judges a part or a batch by it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nelu3d.core.errors import Refusal
from nelu3d.core.files import safe_name
from nelu3d.core.progress import Progress
from nelu3d.ui.presenters.colouring import DEVIATION
from nelu3d.ui.presenters.plan_draft import PlanDraft
from nelu3d.ui.qt.inputs import Entries, button, field, menu_button, primary
from nelu3d.ui.qt.labels import remark, text
from nelu3d.ui.qt.layouts import Children, Swap, row
from nelu3d.ui.qt.shell import Shell
from nelu3d.ui.viewer.measuring import Tool

if TYPE_CHECKING:
    from nelu3d.metrology.inspection import plan as plans
    from nelu3d.metrology.inspection.batch import Batch
    from nelu3d.metrology.inspection.inspection import Inspection, Report

_NO_FEATURES = "To add features, compare a scan with its CAD model or open the model, and use the Feature tool."
_LOOKS = {"pass": "figure good", "fail": "figure bad"}


def ask_to_save(shell: Shell, draft: PlanDraft, then: Callable[[], object]) -> None:
    """Go on at once, or when the technician has saved the plan or given it up."""

    def save(path: Path) -> None:
        draft.save(path)
        then()

    if not draft.unsaved:
        then()
        return
    saving = partial(shell.browse, "Save the plan", save, [".toml"], "plan.toml")
    shell.ask("The inspection plan has changes that are not saved.", {"Save…": saving, "Discard them": then})


class Plan(Tool):
    _judged_by: object = None  # the draft's state when the verdict was asked for

    def follow(self) -> None:
        if self.found and self._judged_by != self.draft.state:
            self.found = self.shown.report = None

    def _begin(self) -> Callable[[Report | Batch], None]:
        """Clear the verdict, and return what shows the next one."""
        self.found = self.shown.report = None
        state = self.draft.state

        def show(report: Report | Batch) -> None:
            self.found, self.shown.report, self._judged_by = report, report, state

        return show

    def _finish_plan(self) -> plans.Plan:
        plan = self.draft.finished()
        return plan.with_units("in") if self.scene.units == "in" else plan

    def _inspect(self) -> None:
        show, plan, cad_file = self._begin(), self._finish_plan(), self.draft.cad_file
        judged: list[Report] = []

        def work(shown: Inspection, progress: Progress) -> Inspection:
            compared = shown.compared(cad_file, progress) if cad_file and not shown.deviation else shown
            judged.append(compared.judge(plan))
            return judged[0].inspection

        def done() -> None:
            show(judged[0])
            self.shown.on_verdict(judged[0])

        self.shown.alter("Inspecting", work, DEVIATION, then=done)

    def _choose_batch(self) -> None:
        plan, cad_file = self._finish_plan(), self.draft.cad_file
        if not cad_file:
            raise Refusal("A batch needs the parts' CAD model.", "Compare a scan with it first, or open it.")

        def run(folder: Path) -> None:
            def work(_shown: Inspection, progress: Progress) -> Report | Batch:
                from nelu3d.metrology.inspection.batch import inspect

                return inspect(folder, cad_file, plan=plan, progress=progress)

            self.shown.measure(f"Inspecting {folder.name}", work, self._begin())

        self.shown.shell.browse_folder("A folder of results or mesh files", run)

    def _save_report(self, report: Report | Batch, folder: Path) -> None:
        opened = partial(self.shown.shell.open_file, folder / "report.pdf")
        self.shown.measure("Writing the report", lambda *_: report.save(folder), lambda _: opened())

    def controls(self) -> Children:
        draft, typed = self.draft, self.draft.typed

        def listed(_plan: object) -> Children:
            yield from map(remark, draft.plan.lines or [_NO_FEATURES])
            removals: Entries = {name: partial(draft.remove, name) for name in draft.plan.features}
            yield menu_button("Remove a feature", removals) if removals else None

        choose = partial(self.browse, "Open a plan", draft.read, [".toml"])
        opening = button("Open…", partial(ask_to_save, self.shown.shell, draft, choose), grow=1)
        saving = button("Save…", partial(self.browse, "Save the plan", draft.save, [".toml"], "plan.toml"), grow=1)
        return [
            *super().controls(),
            field("Whole surface, ± mm", typed, "tolerance", "not judged"),
            field("Three datums, with commas", typed, "datums", "best fit"),
            row([field("Drawing", typed, "drawing", grow=2), field("Revision", typed, "revision", grow=1)], gap=6),
            Swap(lambda: draft.plan, listed, gap=4),
            row([opening, saving], gap=6),
        ]

    def footer(self) -> Children:
        inspecting = primary("Inspect", self._inspect, not (self.shown.preview or self.shown.surface.model), grow=1)
        return [row([button("Batch…", self._choose_batch, grow=1), inspecting], gap=6)]

    def report(self, found: Report | Batch) -> Children:
        save, name = partial(self._save_report, found), f"{safe_name(self.shown.name)} report"
        lines = [*found.notes, *found.details]
        notes = partial(self.shown.shell.show_text, "Notes", plainText="\n\n".join(lines))
        yield text(found.outcome.capitalize(), _LOOKS.get(found.outcome, "figure"))
        yield remark(found.summary)
        saving = button("Save the report…", partial(self.browse, "Save the report", save, [], name), grow=1)
        yield row([saving, button(f"Notes ({len(lines)})", notes) if lines else None], gap=6)
