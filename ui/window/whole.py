"""The Whole object page: the table turns, and the model grows view by view."""

from functools import partial

from PySide6.QtWidgets import QWidget

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.whole import Whole
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.setup.typed_numbers import parse_count
from nelu3d.scanner.turning.view_session import MIN_VIEWS, View, ViewSession
from nelu3d.scanner.workspace.history import Scan
from nelu3d.ui.presenters.checks import Check, judge_coverage
from nelu3d.ui.presenters.colouring import UNSEEN
from nelu3d.ui.qt.inputs import Entries, button, field, menu_button, primary, progress_of
from nelu3d.ui.qt.jobs import Job
from nelu3d.ui.qt.labels import remark, text
from nelu3d.ui.qt.layouts import Children, Swap, column, either, row, scroll, sidebar
from nelu3d.ui.qt.theme import State
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.window.page import Page, live_check, thumbnail


class WholePage(Page):
    _session: ViewSession | None = None
    _scanner: object = None  # to which the session belongs
    _unfinished: Scan | None = None
    _merging: Job | None = None
    _coverage: Check | None = None
    _changes = _merged_at = 0  # of the views: so far, and when they were last merged
    _modelled = _finished = _undecided = False

    def enter(self) -> None:
        if self._session:
            super().enter()
            return
        self.place_part()
        if scanner := self.rig.opened:
            self._scanner, found = scanner, partial(setattr, self, "_unfinished")
            self.viewer.shown.worker.start("", lambda _: scanner.unfinished_views(), found)

    def tick(self) -> None:
        if self._scanner is not self.rig.opened and self.rig.opened:
            self._end()
        session = self._session
        if session and self._merged_at != self._changes and len(session.views) >= MIN_VIEWS and not self._busy():
            self._merge(final=False)
        super().tick()

    def space(self) -> None:
        """Take the views that are missing or, if none is, those of the part as it has been turned over."""
        if not self.rig.ready():
            return
        count, labels = parse_count(self._typed["views"], "views", 8), self.rig.typed_labels().values()

        def work(progress: Progress) -> None:
            self._session = self._session or self.rig.scanner.begin_views(count, *labels, quick=self.rig.quick)
            if not self._session.views_missing:
                self._session.next_placement(count)
            self._session.capture_placement(progress, self._changed)

        self.rig.use("Turning the part", work)

    def _changed(self, _outcome: object = None) -> None:
        self._changes, self._finished, self._undecided = self._changes + 1, False, False

    def _busy(self) -> Job | None:
        return self.rig.computing.running(self._merging)

    def _merge(self, final: bool = True) -> None:
        session, self._merged_at = self._session, self._changes
        assert session

        def opened() -> None:
            if not self._modelled:
                self.viewer.shown.look_from("Corner")
            self._modelled = session is self._session

        def done(whole: Whole) -> None:
            if session is self._session:
                self._coverage, self._undecided = judge_coverage(whole.report), False
                self._finished = final and self._merged_at == self._changes
                self.viewer.shown.view = "Shaded" if final else UNSEEN
                self.viewer.shown.open(whole, session.scan.title, opened, preview=not final)

        def refused(error: Exception) -> None:
            undecided = isinstance(error, Refusal) and error.action is Action.add_placement
            if not isinstance(error, Refusal) or (final and not undecided):
                self.rig.shell.fail(error)
            elif session is self._session:
                self._undecided = undecided and not session.views_missing and self._merged_at == self._changes
                title = "Another placement is needed" if self._undecided else "No model yet"
                self._coverage = Check(False, title, error.text)

        if job := self._busy():
            job.cancel()
        title, work = ("Merging", session.merge) if final else ("Growing the model", session.preview)
        self._merging = self.rig.computing.start(title, work, done, refused)

    def _resume(self) -> None:
        self._session = self.rig.scanner.resume_views(self._unfinished)
        self._changed()

    def _end(self) -> None:
        """An object that was not finished keeps its views, and can be merged from History."""
        if session := self._session:
            self.rig.computing.start("Closing", lambda _: session.close())
        self._session, self._coverage = None, None
        self._modelled = self._finished = self._undecided = False
        self.enter()

    def _listed(self, session: ViewSession, view: View) -> QWidget:
        use, name = partial(self.rig.use, done=self._changed), view.name
        actions: Entries = {
            f"Retake view {name}": partial(use, "Retaking", partial(session.retake, name)),
            f"Drop view {name}": partial(use, "Dropping", lambda _: session.drop(name)),
        }
        where = f"Side {view.placement}" + ("" if view.angle_deg is None else f", {view.angle_deg:.0f}°")
        words = column([text(where), text(view.problem.text, "small bad") if view.problem else None], gap=0, grow=1)
        return row([thumbnail(view.thumbnail), words, menu_button(name, actions, enabled=self.rig.idle)], gap=8)

    def _verb(self) -> str:
        if not self._session:
            return "Scan all round"
        if self._session.views_missing:
            return "Take the missing views"
        return "It lies that way: go on" if self._undecided else "It is turned over: go on"

    def _progress(self, session: ViewSession) -> Children:
        idle = self.rig.idle
        turn = remark(
            OperatorAction.TURN_OVER, visible=lambda: idle() and not (session.views_missing or self._undecided)
        )
        views = Swap(lambda: (session.views, self._changes), lambda now: map(partial(self._listed, session), now[0]), 4)
        live = self.small_live_view(lambda: self._modelled and idle())
        yield scroll([live_check(lambda: self._coverage, State.CAUTION), turn, live, views], gap=8)
        finish = primary("Finish", self._merge, lambda: idle() and not self._finished, grow=1)
        yield row([finish, button("Next object", self._end, idle)], gap=6)

    def build(self) -> QWidget:
        rig, self.viewer, self._typed = self.rig, Viewer(self.rig.shell), {"views": "8"}
        form = [
            *self.label_fields(),
            self.pace_choice(),
            field("Views in one turn", self._typed, "views"),
            remark(
                "You will be asked to turn the part by hand.", visible=lambda: not rig.scanner.profile.has_turntable
            ),
            button("Go on with the last object", self._resume, visible=lambda: self._unfinished),
        ]
        controls = [
            primary(self._verb, self.space, rig.idle, minimumHeight=44),
            progress_of(lambda: [*rig.devices.jobs[:1], self._busy()]),
            either(lambda: self._session, Swap(lambda: self._session, self._progress, gap=8), scroll(form, gap=8)),
        ]
        aim = self.large_live_view("Stand the part in the middle of the volume.")
        return self.needing_calibration(row([sidebar(controls), either(lambda: self._modelled, self.viewer, aim)]))
