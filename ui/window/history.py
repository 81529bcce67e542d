"""The History page: finding a saved scan, looking at it, and reconstructing it again."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import typer
from nelu3d.scanner.workspace.history import Scan
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, Field, Picture, Text
from nelu3d.ui.widgets.layout import Column, Element, Row, Scroll
from nelu3d.ui.widgets.parts import card, notice, primary, progress_of, remark
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.scans import Scans, name_of

from nelu3d.core.errors import Refusal
from nelu3d.core.images import read_image
from nelu3d.core.progress import Progress

_PER_PAGE = 25


@dataclass(frozen=True)
class _Found:
    scans: list[tuple[Scan, np.ndarray | None]]  # with their thumbnails
    total: int


class HistoryPage:
    def __init__(self, rig: Connection, scans: Scans, viewer: Viewer) -> None:
        self._workspace, self._scans, self._viewer = rig.workspace, scans, viewer
        self._searching = rig.shell.worker()
        self._typed = {"search": ""}
        self._most = _PER_PAGE
        self._asked: tuple[str, int] | None = None
        self._found: _Found | None = None

    def enter(self) -> None:
        self._asked, self._most = None, _PER_PAGE

    def tick(self) -> None:
        words, most = asked = self._typed["search"], self._most
        if asked == self._asked or self._searching.jobs:
            return

        def search(_progress: Progress) -> _Found:
            scans = self._workspace.scans(words)
            return _Found([(scan, _thumbnail(scan)) for scan in scans[:most]], len(scans))

        self._asked = asked
        self._searching.start("Searching", search, lambda found: setattr(self, "_found", found))

    def space(self) -> None:
        pass

    def _more(self) -> None:
        self._most += _PER_PAGE

    def _row(self, scan: Scan, thumbnail: np.ndarray | None) -> Element:
        record = scan.record
        words = [
            Text(record.part or "Unnamed", theme.Type.STRONG, most_lines=1),
            remark(f"{record.time.astimezone():%Y-%m-%d %H:%M}", most_lines=1),
            remark(": ".join(filter(None, [record.operator, record.note])), most_lines=1),
        ]
        picture = Element(width=72) if thumbnail is None else Picture(thumbnail, width=72, height=54)
        fill = theme.CHOSEN if scan == self._scans.chosen else theme.RAISED
        choose = partial(self._scans.choose, scan)
        return Row([picture, Column(words, gap=0, grow=1)], pad=(8, 8), fill=fill, on_click=choose)

    def view(self) -> Element:
        found, chosen = self._found or _Found([], 0), self._scans.chosen
        rows = [self._row(*entry) for entry in found.scans]
        more = Button("Show older scans", self._more) if found.total > len(rows) else None
        controls: list[Element | None] = [
            Field("search", self._typed, "Search by part, operator or note"),
            remark(f"{found.total} scan{'s' * (found.total != 1)}" if self._found else "Searching…"),
            Scroll("history", Column([*rows, more], gap=6), grow=1),
        ]
        if chosen:
            job = self._scans.job_of(chosen)
            controls += [
                self._scans.reach.view(),
                progress_of(job) if job else Button("Reconstruct again", partial(self._scans.reconstruct, chosen)),
                Button("Open its folder", partial(typer.launch, str(chosen.folder))),
            ]
        return Row([card(controls, gap=8, width=280), self._stage(chosen)], gap=12, grow=1)

    def _stage(self, chosen: Scan | None) -> Element:
        if self._scans.chosen_is_shown:
            return self._viewer.view()
        if not chosen:
            return notice("Every scan is kept", "Choose one on the left to look at it, measure it or export it.")
        if self._scans.job_of(chosen) or self._viewer.shown.worker.jobs:
            return notice(name_of(chosen), "Its mesh is on the way…")
        if chosen.record.spoiled:
            return notice("This capture was spoiled", chosen.record.spoiled)
        again = primary("Reconstruct", partial(self._scans.reconstruct, chosen))
        return notice(name_of(chosen), "Its photographs are kept, but it has no mesh to show.", again)


def _thumbnail(scan: Scan) -> np.ndarray | None:
    with suppress(Refusal):
        return read_image(scan.thumbnail)
    return None
