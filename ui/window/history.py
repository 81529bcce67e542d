"""The History page: finding a saved scan, looking at it, correcting it, and passing it on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from nelu3d.scanner.workspace import archive, scan_bin
from nelu3d.scanner.workspace.history import Scan
from nelu3d.ui.qt.binding import Children, Swap
from nelu3d.ui.qt.parts import (
    button,
    card,
    column,
    field,
    menu_button,
    notice,
    options,
    primary,
    progress_of,
    remark,
    row,
    scroll,
    strong,
    tile,
)
from nelu3d.ui.window.page import Page, thumbnail
from nelu3d.ui.window.scans import Scans
from PySide6.QtWidgets import QWidget

from nelu3d.core.errors import Refusal
from nelu3d.core.files import safe_name
from nelu3d.core.progress import Progress

_PER_PAGE = 25


class HistoryPage(Page):
    def __init__(self, *shared: Any, scans: Scans) -> None:
        super().__init__(*shared)
        self._scans, self._workspace, self._filing = scans, self.rig.workspace, self.shell.worker()
        self._typed = {"search": "", "place": "Scans"}
        self._details: dict[str, str] | None = None  # while they are being corrected
        self._found: list[Scan] = []
        self._count, self._total = "Searching…", 0

    @property
    def _in_bin(self) -> bool:
        return self._typed["place"] == "Bin"

    def enter(self) -> None:
        self._asked: object = None
        self._most, self._details = _PER_PAGE, None
        self._scans.viewer.move_into(self._place)

    def tick(self) -> None:
        words, most, in_bin = asked = self._typed["search"], self._most, self._in_bin
        if asked == self._asked or self._filing.jobs:
            return

        def search(_progress: Progress) -> None:
            scans = scan_bin.binned(self._workspace, words) if in_bin else self._workspace.scans(words)
            self._found = scans[:most]
            self._total, self._count = len(scans), f"{len(scans)} scan{'s' * (len(scans) != 1)}"

        self._asked = asked
        self._filing.start("Searching", search)

    def _file(self, title: str, work: Callable[[Progress], object], said: str) -> None:
        """Change what is kept. If the work returns a scan, that is shown."""

        def done(scan: object) -> None:
            self.rig.confirmation, self._asked, self._details = said, None, None
            if isinstance(scan, Scan):
                self._typed["place"] = "Scans"
                self._scans.choose(scan)

        self.shell.dismiss()
        self._filing.start(title, work, done)

    def _choose(self, scan: Scan) -> None:
        self._details = None
        self._scans.choose(scan)

    def _bin(self, scan: Scan) -> None:
        if self._scans.job_of(scan):
            raise Refusal(f"{scan.title} is being reconstructed.", "Cancel that first.")
        self._scans.chosen = None
        said = f"{scan.title} is in the bin. You can restore it from there."
        self._file("Moving", lambda _: scan_bin.move_to_bin(self._workspace, scan), said)

    def _empty_bin(self) -> None:
        self._scans.chosen = None
        self._file("Deleting", lambda _: scan_bin.empty_bin(self._workspace), "The bin is empty.")

    def _export(self, scan: Scan) -> None:
        def save(path: Path) -> None:
            self._file("Exporting", partial(archive.export_scan, scan, path, True), f"Saved {path}")

        self.shell.browse("Export the scan", save, [archive.SUFFIX], safe_name(scan.title) + archive.SUFFIX)

    def _import(self) -> None:
        def load(path: Path) -> None:
            self._file("Importing", partial(archive.import_scan, self._workspace, path), f"Imported {path.name}")

        self.shell.browse("Import a scan", load, [archive.SUFFIX])

    def _row(self, scan: Scan) -> QWidget:
        record, name = scan.record, scan.record.part or "Unnamed"
        words = [
            strong(name),
            remark(f"{record.time.astimezone():%Y-%m-%d %H:%M}"),
            remark(": ".join(filter(None, [record.operator, record.note]))[:60]),
        ]
        content = row([thumbnail(scan.thumbnail), column(words, gap=0, grow=1)], gap=8)
        return tile(name, content, lambda: scan == self._scans.chosen, partial(self._choose, scan))

    def _actions(self, state: tuple[Scan, bool]) -> Children:
        scan, details = state[0], self._details
        if scan_bin.is_binned(scan):
            yield primary(
                "Restore", partial(self._file, "Restoring", lambda _: scan_bin.restore(self._workspace, scan), "")
            )
        elif details:
            yield from (field(key.capitalize(), details, key) for key in details)
            save = primary("Save the details", partial(self._file, "Saving", lambda _: scan.corrected(**details), ""))
            yield row([save, button("Cancel", partial(setattr, self, "_details", None))], gap=6)
        else:
            actions = [
                ("Correct its details", "", partial(setattr, self, "_details", scan.record.labels)),
                ("Export as one file…", "", partial(self._export, scan)),
                ("Open its folder", "", partial(self.shell.open_file, scan.folder)),
                ("Move to the bin", "", partial(self._bin, scan)),
            ]
            more = menu_button("More", actions)
            again = button(
                "Reconstruct again",
                partial(self._scans.reconstruct, scan),
                enabled=lambda: not self._scans.job_of(scan),
                grow=1,
            )
            yield from (progress_of(lambda: [self._scans.job_of(scan)]), self.reach_choice(), row([again, more], gap=6))

    def _notice(self, _state: object) -> Children:
        if not (chosen := self._scans.chosen):
            yield notice("Every scan is kept", "Choose one on the left to look at it, measure it or export it.")
        elif self._scans.job_of(chosen) or self._scans.viewer.shown.worker.jobs:
            yield notice(chosen.title, "Its mesh is on the way…")
        elif chosen.record.spoiled:
            yield notice("This capture was spoiled", chosen.record.spoiled)
        else:
            again = primary("Reconstruct", partial(self._scans.reconstruct, chosen))
            yield notice(chosen.title, "Its photographs are kept, but it has no mesh to show.", again)

    def build(self) -> QWidget:
        scans = self._scans
        places = options(("Scans", "Bin"), self._typed, "place", grow=0)
        listed = Swap(lambda: self._found, partial(map, self._row), gap=6)
        older = button(
            "Show older scans",
            lambda: setattr(self, "_most", self._most + _PER_PAGE),
            visible=lambda: self._total > self._most,
        )
        controls = [
            row([places, button("Import…", self._import, grow=1)], gap=6),
            field("Search", self._typed, "search", "Search by part, operator or note", titled=False),
            remark(lambda: self._count),
            scroll([listed, older], gap=6),
            menu_button(
                "Empty the bin",
                [("Delete these scans for good", "", self._empty_bin)],
                visible=lambda: self._in_bin and self._total and not self._typed["search"],
            ),
            progress_of(lambda: [job for job in self._filing.jobs if job.step]),
            Swap(lambda: scans.chosen and (scans.chosen, self._details is None), self._actions, gap=8),
        ]
        self._place = column([], grow=1, visible=lambda: scans.chosen_is_shown)

        def state() -> object:
            return scans.chosen, scans.job_of(scans.chosen), bool(scans.viewer.shown.worker.jobs)

        waiting = Swap(state, self._notice, grow=1, visible=lambda: not scans.chosen_is_shown)
        return row([card(controls, gap=8, width=280), self._place, waiting])
