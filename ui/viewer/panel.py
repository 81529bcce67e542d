"""The viewer: a 3D view with its legend, and the tools beside it."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from nelu3d.core.files import atomic, safe_name
from nelu3d.ui.presenters.colouring import Legend, views_of
from nelu3d.ui.presenters.plan_draft import PlanDraft
from nelu3d.ui.presenters.viewpoint import DIRECTIONS
from nelu3d.ui.qt.inputs import Entries, button, choice, menu_button, progress_of
from nelu3d.ui.qt.labels import CENTRE, RIGHT, check, notice, remark, table, text, title
from nelu3d.ui.qt.layouts import Children, Following, Swap, bind, card, either, fill, row, scroll, spring
from nelu3d.ui.qt.painted import Picture
from nelu3d.ui.qt.shell import Shell
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.exporting import Export
from nelu3d.ui.viewer.inspecting import CAD, Feature
from nelu3d.ui.viewer.measuring import About, Crop, Distance, Section
from nelu3d.ui.viewer.model import Shown
from nelu3d.ui.viewer.planning import Plan, ask_to_save
from nelu3d.ui.viewer.player import Player

_TOOLS = Distance, Feature, Section, Crop, CAD, Plan, About, Export
_MODEL_TOOLS = ["Feature", "Plan", "About"]
_UNITS = {"mm": "millimetres", "in": "inches"}
_BEYOND = "It lies outside the calibrated volume, so it is less accurate. Shaded shows it in amber."


class Viewer(Following):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.shown, self.draft = Shown(shell, self._activate_tool), PlanDraft()
        self.player, shown = Player(self.shown), self.shown
        self._tools, self._tool = {tool.__name__: tool(shown, self.draft) for tool in _TOOLS}, "About"
        shell.before_closing = partial(ask_to_save, shell, self.draft)
        nothing = notice(lambda: "Opening…" if shown.worker.jobs else "Nothing to show")
        fill(bind(self, grow=1), [either(lambda: shown.inspection, row([self._stage(), self._side()]), nothing)])

    def follow(self) -> None:
        self.player.tick()
        self._tools[self._tool].follow()
        self.shown.read_under_cursor()

    def move_into(self, place: QWidget) -> None:
        """Pages that show the same scan share one viewer."""
        if layout := place.layout():
            layout.addWidget(self)
            self.show()

    def save_picture(self) -> None:
        picture = self._picture.grab()

        def save(path: Path) -> None:
            with atomic(path, force=True) as draft:
                if not picture.save(str(draft), "PNG"):
                    raise OSError("the picture could not be written")

        self.shown.shell.browse("Save a picture", save, [".png"], f"{safe_name(self.shown.name)}.png")

    def _choose_tool(self, name: str) -> None:
        self.shown.clear_fit()
        self._tool = name
        self._activate_tool()

    def _activate_tool(self) -> None:
        self.shown.report = None
        self._tools[self._tool].activate()

    def _stage(self) -> QWidget:
        shown = self.shown

        def views(names: list[str]) -> Children:
            return [
                choice(
                    names, lambda: "" if shown.shows_fit else shown.view, shown.choose_view, 6 if len(names) < 7 else 4
                )
            ]

        looks: Entries = {name: partial(shown.look_from, name) for name in DIRECTIONS}
        looks |= {f"Lengths in {name}": partial(setattr, shown.scene, "units", units) for units, name in _UNITS.items()}
        top = [
            Swap(lambda: views_of(shown.surface), views),
            spring(),
            menu_button("View", looks | {"Save a picture…": self.save_picture}),
            button("Undo", shown.undo, lambda: shown.past),
        ]
        legend = Swap(lambda: shown.legend, _legend, gap=2, minimumHeight=48)
        self._picture = card([shown.scene, legend], gap=6, pad=(0, 0), grow=1)
        checks = Swap(lambda: shown.report, lambda report: [table(report.HEADINGS, report.rows)], maximumHeight=170)
        return card([row(top, gap=6), self._picture, checks, self.player.build()], gap=8, pad=(12, 12), grow=1)

    def _side(self) -> QWidget:
        shown = self.shown

        def beyond() -> float:
            return 0 if (marked := shown.surface.extrapolated) is None else max(marked.mean(), 0.01)

        def tools(names: list[str]) -> Children:
            return [choice(names, lambda: self._tool, self._choose_tool, across=3)]

        def in_use() -> tuple:
            return self._tools[self._tool], shown.inspection

        side = [
            title(lambda: shown.name),
            check(State.CAUTION, "Preview: not yet finished", visible=lambda: shown.preview),
            check(State.CAUTION, lambda: f"{beyond():.0%} is extrapolated", _BEYOND, visible=beyond),
            Swap(lambda: _MODEL_TOOLS if shown.surface.model else list(self._tools), tools),
            scroll([Swap(in_use, lambda now: now[0].controls(), gap=8)]),
            Swap(in_use, lambda now: now[0].footer(), gap=6),
            progress_of(lambda: [job for job in shown.worker.jobs if job.title][: not self.player.playing]),
        ]
        return card(side, gap=10, width=296)


def _legend(legend: Legend) -> Children:
    yield remark(legend.caption)
    if legend.ramp is not None:
        low, middle, high = (text(tick, "small", grow=1) for tick in legend.ticks)
        yield Picture(legend.ramp, minimumHeight=10)
        yield row([low, bind(middle, alignment=CENTRE), bind(high, alignment=RIGHT)])
