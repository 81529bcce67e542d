"""The History page: finding a saved scan, looking at it, correcting it, and passing it on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from nelu3d.core.errors import Refusal
from nelu3d.core.files import safe_name
from nelu3d.core.progress import Progress
from nelu3d.scanner.workspace import archive, scan_bin
from nelu3d.scanner.workspace.history import Scan
from nelu3d.ui.qt.inputs import Entries, button, field, menu_button, options, primary, progress_of, tile
from nelu3d.ui.qt.labels import notice, remark, strong
from nelu3d.ui.qt.layouts import Children, Swap, bind, column, either, row, scroll, sidebar
from nelu3d.ui.window.page import Page, thumbnail

_PER_PAGE = 25


class HistoryPage(Page):
    _details: dict[str, str] | None = None  # while they are being corrected
    _found: list[Scan] | None = None
    _count, _total = "Searching…", 0

    @property
    def _in_bin(self) -> bool:
        return self._typed["place"] == "Bin"

    def enter(self) -> None:
        self._asked: object = None
        self._max_listed, self._details = _PER_PAGE, None
        self.scans.viewer.move_into(self._place)

    def tick(self) -> None:
        words, max_listed, in_bin = asked = self._typed["search"], self._max_listed, self._in_bin
        if asked == self._asked or self._filing.jobs:
            return

        def search(_progress: Progress) -> None:
            scans = scan_bin.binned(self.rig.workspace, words) if in_bin else self.rig.workspace.scans(words)
            self._found = scans[:max_listed]
            self._total, self._count = len(scans), f"{len(scans)} scan{'s' * (len(scans) != 1)}"

        self._asked = asked
        self._filing.start("Searching", search)

    def _file(self, title: str, work: Callable[[Progress], object], said: str) -> None:
        """Change what is kept. If the work returns a scan, that is shown."""

        def done(scan: object) -> None:
            self.rig.confirmation, self._asked, self._details = said, None, None
            if isinstance(scan, Scan):
                self._typed["place"] = "Scans"
                self.scans.choose(scan)

        self.rig.shell.dismiss()
        self._filing.start(title, work, done)

    def _choose(self, scan: Scan) -> None:
        self._details = None
        self.scans.choose(scan)

    def _bin(self, scan: Scan) -> None:
        if self.scans.job_of(scan):
            raise Refusal(f"{scan.title} is being reconstructed.", "Cancel that first.")
        self.scans.chosen = None
        said = f"{scan.title} is in the bin. You can restore it from there."
        self._file("Moving", lambda _: scan_bin.move_to_bin(self.rig.workspace, scan), said)

    def _empty_bin(self) -> None:
        self.scans.chosen = None
        self._file("Deleting", lambda _: scan_bin.empty_bin(self.rig.workspace), "The bin is empty.")

    def _export(self, scan: Scan) -> None:
        def save(path: Path) -> None:
            self._file("Exporting", partial(archive.export_scan, scan, path, True), f"Saved {path}")

        self.rig.shell.browse("Export the scan", save, [archive.SUFFIX], safe_name(scan.title) + archive.SUFFIX)

    def _import(self) -> None:
        def load(path: Path) -> None:
            self._file("Importing", partial(archive.import_scan, self.rig.workspace, path), f"Imported {path.name}")

        self.rig.shell.browse("Import a scan", load, [archive.SUFFIX])

    def _show_verdicts(self, scan: Scan) -> None:
        lines = [
            f"{kept.time.astimezone():%Y-%m-%d %H:%M}, against {kept.model}: {kept.outcome.upper()}. {kept.summary}"
            for kept in reversed(scan.verdicts)
        ]
        self.rig.shell.show_text(f"Verdicts on {scan.title}", plainText="\n\n".join(lines))

    def _row(self, scan: Scan) -> QWidget:
        record, name = scan.record, scan.record.part or "Unnamed"
        who = ": ".join(filter(None, [record.operator, record.note]))[:60]
        lines = [strong(name), remark(f"{record.time.astimezone():%Y-%m-%d %H:%M}"), remark(who)]
        verdict = partial(self.scans.last_verdict, scan)
        lines.append(remark(verdict, visible=verdict))
        choose = partial(self._choose, scan)
        return tile(name, lines, lambda: scan == self.scans.chosen, choose, thumbnail(scan.thumbnail))

    def _actions(self, state: tuple[Scan, bool, str]) -> Children:
        scan, details, scans = state[0], self._details, self.scans
        if scan_bin.is_binned(scan):
            restore = partial(scan_bin.restore, self.rig.workspace, scan)
            yield primary("Restore", partial(self._file, "Restoring", lambda _: restore(), ""))
        elif details:
            yield from (field(key.capitalize(), details, key) for key in details)
            save = primary("Save the details", partial(self._file, "Saving", lambda _: scan.correct(**details), ""))
            yield row([save, button("Cancel", partial(setattr, self, "_details", None))], gap=6)
        else:
            more: Entries = {
                "Correct its details": partial(setattr, self, "_details", scan.record.labels),
                "Export as one file…": partial(self._export, scan),
                "Open its folder": partial(self.rig.shell.open_file, scan.folder),
                "Move to the bin": partial(self._bin, scan),
            }
            if scans.last_verdict(scan):
                more["Its verdicts"] = partial(self._show_verdicts, scan)
            yield from (progress_of(lambda: [scans.job_of(scan)]), self.reach_choice())
            again = button("Reconstruct again", partial(scans.reconstruct, scan), lambda: not scans.job_of(scan))
            yield row([bind(again, grow=1), menu_button("More", more)], gap=6)

    def _notice(self, _state: object) -> Children:
        if not (chosen := self.scans.chosen):
            yield notice("Every scan is kept", "Choose one on the left to look at it, measure it or export it.")
        elif self.scans.job_of(chosen) or self.scans.viewer.shown.worker.jobs:
            yield notice(chosen.title, "Its mesh is on the way…")
        elif chosen.record.spoiled:
            yield notice("This capture was spoiled", chosen.record.spoiled)
        else:
            again = primary("Reconstruct", partial(self.scans.reconstruct, chosen))
            yield notice(chosen.title, "Its photographs are kept, but it has no mesh to show.", again)

    def build(self) -> QWidget:
        scans, self._filing, self._place = self.scans, self.rig.shell.worker(), column([])
        self._typed = typed = {"search": ""}
        older = button("Show older scans", lambda: setattr(self, "_max_listed", self._max_listed + _PER_PAGE))
        listed = Swap(lambda: self._found, partial(map, self._row), gap=6)
        emptying = menu_button("Empty the bin", {"Delete these scans for good": self._empty_bin})
        controls = [
            row([options(("Scans", "Bin"), typed, "place"), button("Import…", self._import, grow=1)], gap=6),
            field("Search", typed, "search", "Search by part, operator or note", titled=False),
            remark(lambda: self._count),
            scroll([listed, bind(older, visible=lambda: self._total > self._max_listed)], gap=6),
            bind(emptying, visible=lambda: self._in_bin and self._total and not typed["search"]),
            progress_of(lambda: [job for job in self._filing.jobs if job.step]),
            Swap(
                lambda: scans.chosen and (scans.chosen, self._details is None, scans.last_verdict(scans.chosen)),
                self._actions,
                gap=8,
            ),
        ]
        waiting = Swap(
            lambda: (scans.chosen, scans.job_of(scans.chosen), *scans.viewer.shown.worker.jobs), self._notice
        )
        return row([sidebar(controls), either(lambda: scans.chosen_is_shown, self._place, waiting)])
