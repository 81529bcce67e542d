"""The Motion page: recording a burst, reconstructing it, and playing it."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import typer
from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.setup.typed import typed_count, typed_rate_hz
from nelu3d.scanner.workspace.kept_bursts import KeptBurst
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.controls import Button, Field, Text
from nelu3d.ui.widgets.jobs import Job
from nelu3d.ui.widgets.layout import Column, Element, Row, Scroll
from nelu3d.ui.widgets.parts import card, labelled, notice, primary, progress_of, remark
from nelu3d.ui.window.connection import Connection
from nelu3d.ui.window.reach import Reach

from nelu3d.core.progress import Progress

_MOST_LISTED = 50


class MotionPage:
    def __init__(self, rig: Connection, reach: Reach, go: Callable[[str], None]) -> None:
        self._rig, self._reach, self._go = rig, reach, go
        self._reading = rig.shell.worker()
        self._typed = {"scene": "", "frames": "50", "rate": ""}
        self._bursts: list[KeptBurst] = []
        self._chosen: Path | None = None  # None shows the live view
        self._jobs: dict[Path, Job] = {}
        self._listed_during: list[Job] | None = None
        self._last: KeptBurst | None = None  # to be reconstructed
        self._in_viewer: KeptBurst | None = None

    @cached_property
    def viewer(self) -> Viewer:
        """Its own, so that the last scan stays on the Scan page."""
        return Viewer(self._rig.shell)

    @property
    def _can_record(self) -> bool:
        return self._rig.readiness.can_scan and self._rig.scanner.profile.is_strobe

    @property
    def _burst(self) -> KeptBurst | None:
        return next((burst for burst in self._bursts if burst.folder == self._chosen), None)

    def _job_of(self, burst: KeptBurst) -> Job | None:
        job = self._jobs.get(burst.folder)
        return job if job in self._rig.computing.jobs else None

    def enter(self) -> None:
        self._listed_during = None
        self._rig.restart_live_view()

    def tick(self) -> None:
        """The list is read again whenever a job has ended, however it ended."""
        running = [*self._rig.devices.jobs, *self._rig.computing.jobs]
        if running != self._listed_during and not self._reading.jobs:
            self._listed_during = running
            read = partial(KeptBurst.newest, self._rig.workspace, _MOST_LISTED)
            self._reading.start("Reading", lambda _: read(), lambda bursts: setattr(self, "_bursts", bursts))
        if (burst := self._burst) and burst.results and not self._job_of(burst) and not self._reading.jobs:
            if burst != self._in_viewer:
                self._in_viewer = burst
                self.viewer.play(burst.name, burst.results)
            self.viewer.tick()
        elif not self._chosen and self._can_record:
            self._rig.keep_looking(find_board=False)

    def space(self) -> None:
        if not self._chosen:
            self._record()
        elif self._in_viewer and self._in_viewer == self._burst:
            self.viewer.toggle_playing()

    def _record(self) -> None:
        if not (self._can_record and self._rig.idle):
            return
        scanner, frames, name = self._rig.scanner, typed_count(self._typed["frames"]), self._typed["scene"].strip()
        rate_hz = typed_rate_hz(self._typed["rate"])

        def work(progress: Progress) -> KeptBurst:
            scanner.simulate(OperatorAction.PLACE_OBJECT)
            return KeptBurst.open(scanner.burst(frames, name, rate_hz=rate_hz, progress=progress))

        self._rig.use("Recording a burst", work, self._reconstruct)

    def _reconstruct(self, burst: KeptBurst, afresh: bool = False) -> None:
        self._chosen, self._last, self._in_viewer = burst.folder, burst, None
        self._rig.shell.dismiss()
        work = partial(burst.reconstruct, afresh=afresh, extrapolate=self._reach.extrapolate)
        self._jobs[burst.folder] = self._rig.computing.start(burst.name, work)

    def reconstruct_afresh(self) -> None:
        if self._last:
            self._reconstruct(self._last, afresh=True)

    def _row(self, burst: KeptBurst) -> Element:
        words = [
            Text(burst.name, theme.Type.STRONG, most_lines=1),
            remark(f"{burst.taken.time.astimezone():%Y-%m-%d %H:%M}", most_lines=1),
            remark("Reconstructing" if self._job_of(burst) else burst.state, most_lines=1),
        ]
        fill = theme.CHOSEN if burst.folder == self._chosen else theme.RAISED
        return Column(words, gap=0, pad=(10, 6), fill=fill, on_click=partial(setattr, self, "_chosen", burst.folder))

    def view(self) -> Element:
        rig, burst = self._rig, self._burst
        numbers = [
            labelled("Frames", Field("frames", self._typed), grow=1),
            labelled("Frames a second", Field("rate", self._typed, "up to 200"), grow=1),
        ]
        controls: list[Element | None] = [
            labelled("Scene", Field("scene", self._typed)),
            Row(numbers),
            self._reach.view(),
            Button("Record", self._record, theme.ACCENT, self._can_record and rig.idle, theme.Type.TITLE, height=56),
            *map(progress_of, rig.devices.jobs[:1]),
            Scroll("bursts", Column([*map(self._row, self._bursts)], gap=6), grow=1),
        ]
        if burst:
            job, verb = self._job_of(burst), "Go on reconstructing" if burst.results else "Reconstruct"
            onwards = None if burst.finished else primary(verb, partial(self._reconstruct, burst))
            others = [
                Button("Live view", partial(setattr, self, "_chosen", None), grow=2),
                Button("Open its folder", partial(typer.launch, str(burst.folder)), grow=3),
            ]
            controls += [progress_of(job) if job else onwards, Row(others, gap=6)]
        return Row([card(controls, gap=10, width=280), self._stage(burst)], gap=12, grow=1)

    def _stage(self, burst: KeptBurst | None) -> Element:
        if burst and burst == self._in_viewer:
            return self.viewer.view()
        if burst and not self._job_of(burst) and not burst.results:
            return notice(burst.name, "Its photographs are kept, but it has no meshes yet.")
        if self._chosen:
            return notice("The burst is saved", "Its meshes are on the way. If you cancel, you can go on later.")
        if unready := self._rig.unready(self._go):
            return unready
        if not self._can_record:
            why = "Only the analog projector lights a whole frame with one pattern. Try virtual-analog to see how."
            return notice("This rig cannot record motion", why, primary("Choose a rig", partial(self._go, "Rig")))
        hint = remark("Keep the motion inside the blue box. Press Record or the space bar.", align=0.5)
        return card([self._rig.live_view(), hint], grow=1)
