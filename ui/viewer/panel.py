"""The viewer: a 3D view with its legend, and the tools beside it."""

from functools import partial
from pathlib import Path

import numpy as np
from nelu3d.ui.qt.binding import Children, Following, Swap, bound, fill
from nelu3d.ui.qt.painted import Picture
from nelu3d.ui.qt.parts import (
    CENTRE,
    RIGHT,
    button,
    card,
    check,
    choice,
    column,
    fact,
    menu_button,
    notice,
    progress_of,
    remark,
    row,
    scroll,
    text,
    title,
)
from nelu3d.ui.qt.shell import Shell
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.colouring import DEVIATION, VIEWS, Legend
from nelu3d.ui.viewer.files import Compare, Export
from nelu3d.ui.viewer.measuring import Crop, Distance, Fitting, Tool
from nelu3d.ui.viewer.model import Shown
from nelu3d.ui.viewer.player import Player
from nelu3d.ui.viewer.viewpoint import DIRECTIONS
from PySide6.QtWidgets import QVBoxLayout, QWidget

from nelu3d.core.files import atomic, safe_name

_ABOUT = "About this scan"
_BEYOND = "The board never stood there, so it is less sure. Shaded shows it in amber."


class About(Tool):
    def controls(self) -> Children:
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
            *(fact(why.replace("_", " "), f"{count:,}", "small") for why, count in left_out.items()),
        ]


class Viewer(Following):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.shown = shown = Shown(shell)
        self.player = Player(shown)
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
        nothing = notice(
            lambda: "Opening…" if shown.worker.jobs else "Nothing to show", visible=lambda: not shown.inspection
        )
        (layout := QVBoxLayout(bound(self, grow=1))).setContentsMargins(0, 0, 0, 0)
        fill(layout, [nothing, row([self._stage(), self._side()], grow=1, visible=lambda: shown.inspection)])

    def follow(self) -> None:
        self.player.tick()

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
        self._take_up_tool()

    def _take_up_tool(self) -> None:
        scene = self.shown.scene
        scene.on_click = scene.on_frame = None
        scene.picks_mm, scene.lines = [], []
        self._tools[self._tool].take_up()

    def _stage(self) -> QWidget:
        shown = self.shown

        def views() -> tuple[str, ...]:
            return (*VIEWS, DEVIATION) if shown.inspection and shown.inspection.deviation else VIEWS

        def chosen() -> str:
            return "" if shown.shows_fit else shown.view

        looks = [(name, "", partial(shown.look_from, name)) for name in DIRECTIONS]
        top = [
            Swap(views, lambda names: [choice(names, chosen, shown.choose_view, grow=0)]),
            bound(QWidget(), grow=1),
            menu_button("View", [*looks, ("Save a picture…", "", self.save_picture)]),
            button("Undo", shown.undo, enabled=lambda: bool(shown.past)),
        ]
        legend = Swap(lambda: shown.legend, _legend, gap=2, minimumHeight=48)
        self._picture = card([shown.scene, legend], gap=6, pad=(0, 0), grow=1)
        return card([row(top, gap=6), self._picture, self.player.build()], gap=8, pad=(12, 12), grow=1)

    def _side(self) -> QWidget:
        shown, names = self.shown, list(self._tools)

        def beyond() -> float:
            marked = shown.inspection.extrapolated if shown.inspection else None
            return 0 if marked is None else max(marked.mean(), 0.01)

        def slow() -> list:
            return [job for job in shown.worker.jobs if job.title not in ("Picking", "Colouring")][
                : not self.player.playing
            ]

        rows = [
            choice(names[start : start + 3], lambda: self._tool, self._choose_tool) for start in range(0, len(names), 3)
        ]
        side = [
            title(lambda: shown.name),
            check(State.CAUTION, "Preview: not yet refined", visible=lambda: shown.preview),
            check(State.CAUTION, lambda: f"{beyond():.0%} is extrapolated", _BEYOND, visible=beyond),
            column(rows, gap=6),
            scroll([Swap(lambda: (self._tools[self._tool], shown.inspection), lambda now: now[0].controls(), gap=8)]),
            progress_of(slow),
        ]
        return card(side, gap=10, width=296)


def _legend(legend: Legend) -> Children:
    yield remark(legend.caption)
    if legend.ramp is not None:
        low, middle, high = (text(tick, "small", grow=1) for tick in legend.ticks)
        yield Picture(legend.ramp, minimumHeight=10)
        yield row([low, bound(middle, alignment=CENTRE), bound(high, alignment=RIGHT)])
