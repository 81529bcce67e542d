"""The viewer: a 3D view with its legend, and the tools beside it."""

from pathlib import Path

import numpy as np
from nelu3d.ui.viewer.colouring import DEVIATION, VIEWS, Legend
from nelu3d.ui.viewer.files import Compare, Export
from nelu3d.ui.viewer.measuring import Crop, Distance, Fitting, Tool
from nelu3d.ui.viewer.model import Shown
from nelu3d.ui.viewer.player import Player
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, Picture, State, Text
from nelu3d.ui.widgets.layout import Column, Element, Row, Scroll
from nelu3d.ui.widgets.parts import card, check, choice, fact, notice, progress_of, remark, title
from nelu3d.ui.widgets.shell import Shell

_ABOUT = "About this scan"
_BEYOND = "The board never stood there, so it is less sure. Shaded shows it in amber."


class About(Tool):
    def view(self) -> list[Element | None]:
        inspection = self.shown.inspection
        assert inspection
        report = inspection.result.report
        capture = report.get("capture") or {}
        left_out = {reason: count for reason, count in report.get("left_out", {}).items() if count}
        return [
            *(check(State.CAUTION, warning) for warning in report.get("warnings", [])),
            fact("Size", " x ".join(f"{mm:.1f}" for mm in np.ptp(inspection.bounds_mm, axis=0)) + " mm"),
            fact("Triangles", f"{len(inspection.mesh.triangles):,}"),
            *(fact(key.title(), capture[key]) for key in ("operator", "note") if capture.get(key)),
            remark("Pixels left out") if left_out else None,
            *(Row([remark(why.replace("_", " "), grow=1), remark(f"{count:,}")]) for why, count in left_out.items()),
        ]


class Viewer:
    def __init__(self, shell: Shell) -> None:
        shown = self.shown = Shown(shell)
        self._tools: dict[str, Tool] = {
            "Distance": Distance(shown),
            "Plane": Fitting(shown, "plane"),
            "Sphere": Fitting(shown, "sphere"),
            "Crop": Crop(shown),
            "CAD": Compare(shown),
            "Export": Export(shown),
            _ABOUT: About(shown),
        }
        self._tool = _ABOUT
        shown.on_new_surface = self._take_up_tool
        self._player: Player | None = None

    def play(self, name: str, frames: list[Path]) -> None:
        """Show the first of these results. `tick` must then be called all the while."""
        self._player = Player(self.shown, name, frames)

    def tick(self) -> None:
        if self._player:
            self._player.tick()

    def toggle_playing(self) -> None:
        if self._player:
            self._player.toggle()

    def _choose_tool(self, name: str) -> None:
        self.shown.clear_fit()
        self._tool = name
        self._take_up_tool()

    def _take_up_tool(self) -> None:
        self.shown.scene.on_click = self.shown.scene.on_frame = None
        self.shown.mark([])
        self._tools[self._tool].take_up()

    def view(self) -> Element:
        shown, player = self.shown, self._player
        playing = player.view() if player else None
        if not shown.inspection or (player and not player.begun):
            return Column([notice("Opening…" if shown.worker.jobs else "Nothing to show", ""), playing], grow=1)
        views = [*VIEWS, DEVIATION] if shown.inspection.deviation else VIEWS
        bar = Row(choice(views, "" if shown.shows_fit else shown.view, shown.choose_view, grow=0), gap=6)
        foot = Row([_legend(shown.legend), Button("Reset view", shown.reset_viewpoint, height=34)], gap=20, height=52)
        stage = Column([bar, shown.scene.view(), playing, foot], gap=8, pad=(12, 12), fill=theme.PANEL, grow=1)
        tools = choice(self._tools, self._tool, self._choose_tool)
        slow = [job for job in shown.worker.jobs if job.title not in ("Picking", "Colouring")]
        beyond = shown.inspection.extrapolated
        side = [
            title(shown.name),
            None if shown.folder else check(State.CAUTION, "Preview: not yet refined"),
            None
            if beyond is None
            else check(State.CAUTION, f"{max(beyond.mean(), 0.01):.0%} is extrapolated", _BEYOND),
            Column([Row(tools[:3], gap=6), Row(tools[3:6], gap=6), Row(tools[6:])], gap=6),
            Scroll("tool", Column(self._tools[self._tool].view()), grow=1),
            progress_of(slow[0]) if slow and not (player and player.playing) else None,
        ]
        return Row([stage, card(side, width=296)], gap=12, grow=1)


def _legend(legend: Legend) -> Element:
    if legend.ramp is None:
        return remark(legend.caption, grow=1)
    ticks = [Text(tick, theme.Type.SMALL, align=index / 2, grow=1) for index, tick in enumerate(legend.ticks)]
    return Column([remark(legend.caption), Picture(legend.ramp, stretch=True, height=12), Row(ticks)], gap=2, grow=1)
