"""The Motion page: recording a burst, reconstructing it, and playing it."""

from functools import partial
from pathlib import Path

from nelu3d.scanner.operators import OperatorAction
from nelu3d.scanner.setup.typed import typed_count, typed_rate_hz
from nelu3d.scanner.workspace.kept_bursts import KeptBurst
from nelu3d.ui.qt.binding import Children, Swap, bound
from nelu3d.ui.qt.jobs import Job
from nelu3d.ui.qt.parts import (
    button,
    card,
    column,
    field,
    notice,
    primary,
    progress_of,
    remark,
    row,
    scroll,
    strong,
    tile,
)
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.window.page import Page
from PySide6.QtWidgets import QWidget

from nelu3d.core.progress import Progress

_MOST_LISTED = 50


class MotionPage(Page):
    _chosen: Path | None = None  # None shows the live view
    _last: KeptBurst | None = None  # to be reconstructed
    _in_viewer: KeptBurst | None = None

    @property
    def _can_record(self) -> bool:
        return self.rig.readiness.can_scan and self.rig.scanner.profile.is_strobe

    @property
    def _burst(self) -> KeptBurst | None:
        return next((burst for burst in self._bursts if burst.folder == self._chosen), None)

    def _job_of(self, burst: KeptBurst) -> Job | None:
        return self.rig.computing.running(self._jobs.get(burst.folder))

    def enter(self) -> None:
        self._listed_during: list[Job] | None = None
        super().enter()

    def tick(self) -> None:
        """The list is read again whenever a job has ended, however it ended."""
        running = [*self.rig.devices.jobs, *self.rig.computing.jobs]
        if running != self._listed_during and not self._reading.jobs:
            self._listed_during = running
            read = partial(KeptBurst.newest, self.rig.workspace, _MOST_LISTED)
            self._reading.start("Reading", lambda _: read(), lambda bursts: setattr(self, "_bursts", bursts))
        if (burst := self._burst) and burst.results and not self._job_of(burst) and not self._reading.jobs:
            if burst != self._in_viewer:
                self._in_viewer = burst
                self.viewer.player.open(burst.name, burst.results)
        elif not self._chosen and self._can_record:
            self.live.keep_looking(find_board=False)

    def space(self) -> None:
        if not self._chosen:
            self._record()
        elif self._in_viewer and self._in_viewer == self._burst:
            self.viewer.player.toggle()

    def _record(self) -> None:
        if not (self._can_record and self.rig.idle):
            return
        scanner, frames, name = self.rig.scanner, typed_count(self._typed["frames"]), self._typed["scene"].strip()
        rate_hz, operator = typed_rate_hz(self._typed["rate"]), self.rig.typed_labels()["operator"]

        def work(progress: Progress) -> KeptBurst:
            scanner.simulate(OperatorAction.PLACE_OBJECT)
            return KeptBurst.open(scanner.burst(frames, name, operator, rate_hz=rate_hz, progress=progress))

        self.rig.use("Recording a burst", work, self._reconstruct)

    def _reconstruct(self, burst: KeptBurst, afresh: bool = False) -> None:
        self._chosen, self._last, self._in_viewer = burst.folder, burst, None
        self.shell.dismiss()
        work = partial(burst.reconstruct, afresh=afresh, extrapolate=self.rig.extrapolate)
        self._jobs[burst.folder] = self.rig.computing.start(burst.name, work)

    def reconstruct_afresh(self) -> None:
        if self._last:
            self._reconstruct(self._last, afresh=True)

    def _row(self, burst: KeptBurst) -> QWidget:
        when = remark(f"{burst.taken.time.astimezone():%Y-%m-%d %H:%M}")
        words = column(
            [strong(burst.name), when, remark(lambda: "Reconstructing" if self._job_of(burst) else burst.state)], gap=0
        )
        return tile(
            burst.name, words, lambda: burst.folder == self._chosen, partial(setattr, self, "_chosen", burst.folder)
        )

    def _actions(self, burst: KeptBurst) -> Children:
        verb = "Go on reconstructing" if burst.results else "Reconstruct"
        yield progress_of(lambda: [self._job_of(burst)])
        yield primary(
            verb, partial(self._reconstruct, burst), visible=lambda: not (burst.finished or self._job_of(burst))
        )
        back = button("Live view", partial(setattr, self, "_chosen", None))
        yield row([back, button("Open its folder", partial(self.shell.open_file, burst.folder))], gap=6)

    def _waiting(self) -> str:
        if (burst := self._burst) and not self._job_of(burst) and not burst.results:
            return "Its photographs are kept, but it has no meshes yet."
        return "Its meshes are on the way. If you cancel, you can go on later."

    def build(self) -> QWidget:
        """It has a viewer of its own, so that the last scan stays on the Scan page."""
        self.viewer, self._reading = Viewer(self.shell), self.shell.worker()
        self._bursts: list[KeptBurst] = []
        self._jobs: dict[Path, Job] = {}
        self._typed = typed = {"scene": "", "frames": "50", "rate": ""}
        controls = [
            field("Scene", typed, "scene"),
            row(
                [field("Frames", typed, "frames", grow=1), field("Frames a second", typed, "rate", "up to 200", grow=1)]
            ),
            self.reach_choice(),
            button("Record", self._record, look="primary title", enabled=lambda: self._can_record and self.rig.idle),
            self.device_progress(),
            scroll([Swap(lambda: self._bursts, partial(map, self._row), gap=6)]),
            Swap(lambda: self._burst, self._actions, gap=8),
        ]

        def playable() -> bool:
            return self._burst is not None and self._burst == self._in_viewer

        why = "Only the analog projector lights a whole frame with one pattern. Try virtual-analog to see how."
        other = primary("Choose a rig", partial(self.go, "Rig"))
        unable = notice("This rig cannot record motion", why, other, visible=lambda: not self._can_record)
        aim = column([unable, self.large_live_view("Keep the motion inside the blue box", lambda: self._can_record)])
        stages = [
            bound(self.viewer, visible=playable),
            notice("The burst is saved", self._waiting, visible=lambda: self._chosen and not playable()),
            bound(self.needing_calibration(aim), visible=lambda: not self._chosen),
        ]
        return row([card(controls, gap=8, width=280), *stages])
