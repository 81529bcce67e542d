"""The Motion page: recording a burst, reconstructing it, and playing it."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from nelu3d.scanner.setup.typed_numbers import parse_count, parse_rate_hz
from nelu3d.scanner.workspace.kept_bursts import KeptBurst
from nelu3d.ui.presenters import errands
from nelu3d.ui.qt.inputs import button, field, primary, progress_of, tile
from nelu3d.ui.qt.jobs import Job
from nelu3d.ui.qt.labels import notice, remark, strong
from nelu3d.ui.qt.layouts import Children, Swap, bind, either, row, scroll, sidebar
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.window.page import Page

_MAX_LISTED = 50


class MotionPage(Page):
    _chosen: Path | None = None  # None shows the live view
    _last: KeptBurst | None = None  # to be reconstructed
    _in_viewer: KeptBurst | None = None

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
            read = partial(KeptBurst.newest, self.rig.workspace, _MAX_LISTED)
            self._reading.start("Reading", lambda _: read(), lambda bursts: setattr(self, "_bursts", bursts))
        if (burst := self._burst) and burst.results and not self._job_of(burst) and not self._reading.jobs:
            if burst != self._in_viewer:
                self._in_viewer = burst
                self.viewer.player.open(burst.name, burst.results)
        elif not self._chosen and self._can_record():
            super().tick()

    def space(self) -> None:
        if not self._chosen:
            self._record()
        elif self._playable():
            self.viewer.player.toggle()

    def _record(self) -> None:
        if self._can_record() and self.rig.idle():
            frames, rate_hz = parse_count(self._typed["frames"]), parse_rate_hz(self._typed["rate"])
            labels = [self._typed["scene"].strip(), self.rig.typed_labels()["operator"]]
            work = partial(errands.record, self.rig.scanner, frames, rate_hz, labels)
            self.rig.use("Recording a burst", work, self._reconstruct)

    def _reconstruct(self, burst: KeptBurst, afresh: bool = False) -> None:
        self._chosen, self._last, self._in_viewer = burst.folder, burst, None
        self.rig.shell.dismiss()
        work = partial(burst.reconstruct, afresh=afresh, extrapolate=self.rig.extrapolate)
        self._jobs[burst.folder] = self.rig.computing.start(burst.name, work)

    def reconstruct_afresh(self) -> None:
        if self._last:
            self._reconstruct(self._last, afresh=True)

    def _playable(self) -> bool:
        return self._burst is not None and self._burst == self._in_viewer

    def _row(self, burst: KeptBurst) -> QWidget:
        state = remark(lambda: "Reconstructing" if self._job_of(burst) else burst.state)
        lines = [strong(burst.name), remark(f"{burst.taken.time.astimezone():%Y-%m-%d %H:%M}"), state]
        choose = partial(setattr, self, "_chosen", burst.folder)
        return tile(burst.name, lines, lambda: burst.folder == self._chosen, choose)

    def _actions(self, burst: KeptBurst) -> Children:
        onwards = primary("Go on reconstructing" if burst.results else "Reconstruct", partial(self._reconstruct, burst))
        yield progress_of(lambda: [self._job_of(burst)])
        yield bind(onwards, visible=lambda: not (burst.finished or self._job_of(burst)))
        back = button("Live view", partial(setattr, self, "_chosen", None))
        yield row([back, button("Open its folder", partial(self.rig.shell.open_file, burst.folder))], gap=6)

    def _waiting(self) -> str:
        if (burst := self._burst) and not self._job_of(burst) and not burst.results:
            return "Its photographs are kept, but it has no meshes yet."
        return "Its meshes are on the way. If you cancel, you can go on later."

    def build(self) -> QWidget:
        """It has a viewer of its own, so that the last scan stays on the Scan page."""
        self.viewer, self._reading = Viewer(self.rig.shell), self.rig.shell.worker()
        self._bursts: list[KeptBurst] = []
        self._jobs: dict[Path, Job] = {}
        self._typed = typed = {"scene": "", "frames": "50", "rate": ""}
        rate = field("Frames a second", typed, "rate", "up to 200", grow=1)
        controls = [
            field("Scene", typed, "scene"),
            row([field("Frames", typed, "frames", grow=1), rate]),
            self.reach_choice(),
            button("Record", self._record, lambda: self._can_record() and self.rig.idle(), look="primary title"),
            self.device_progress(),
            scroll([Swap(lambda: self._bursts, partial(map, self._row), gap=6)]),
            Swap(lambda: self._burst, self._actions, gap=8),
        ]
        why = "Only the analog projector lights a whole frame with one pattern. Try virtual-analog to see how."
        unable = notice("This rig cannot record motion", why, primary("Choose a rig", partial(self.go, "Rig")))
        aim = either(self._can_record, self.large_live_view("Keep the motion in the volume."), unable)
        burst = either(self._playable, self.viewer, notice("The burst is saved", self._waiting))
        return row([sidebar(controls), either(lambda: self._chosen, burst, self.needing_calibration(aim))])
