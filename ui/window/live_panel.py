"""The live view, which gives way to every other use of the devices."""

import time
from typing import Any

from PySide6.QtWidgets import QWidget

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.ui.presenters.viewfinder import Look, Viewfinder
from nelu3d.ui.qt.inputs import button, progress_of
from nelu3d.ui.qt.labels import notice
from nelu3d.ui.qt.layouts import column
from nelu3d.ui.qt.painted import Picture
from nelu3d.ui.window.connection import Connection

PAUSE_S = 0.25
_PAUSE_WHILE_COMPUTING_S = 1.5


class LivePanel:
    def __init__(self, rig: Connection) -> None:
        self._rig, self._watching = rig, rig.shell.worker()
        self.restart()

    def restart(self) -> None:
        self.look: Look | None = None
        self.on_request = self._requested = False  # the camera has a shutter; a picture has been asked for
        self._viewfinder = Viewfinder(self._rig.opened) if self._rig.opened else None
        self._problem, self._looked, self._connection = "", 0.0, self._rig.connections

    def keep_looking(self, find_board: bool) -> None:
        """A page that shows the live view calls this at every tick."""
        rig = self._rig
        if self._connection != rig.connections:
            self.restart()
        pause_s = _PAUSE_WHILE_COMPUTING_S if rig.computing.jobs else 0 if self.look and self.look.changing else PAUSE_S
        viewfinder, volume = self._viewfinder, None if find_board else rig.readiness.summary
        waiting = self._watching.jobs or self._problem or time.monotonic() < self._looked + pause_s
        if waiting or not (viewfinder and rig.opened and rig.idle()):
            return

        def work(progress: Progress) -> None:
            on_request, requested, self._requested = not viewfinder.is_live(), self._requested, False
            look = viewfinder.look(progress, find_board, volume) if requested or not on_request else self.look
            if viewfinder is self._viewfinder:
                self.look, self.on_request = look, on_request

        def ended(error: Exception | None) -> None:
            self._looked = time.monotonic()
            if error and viewfinder is self._viewfinder:
                self.look, self._problem = None, error.text if isinstance(error, Refusal) else str(error)

        self._watching.start("Taking a picture", work, ended, ended)

    def picture(self, **properties: Any) -> QWidget:
        return Picture(lambda: self.look and self.look.picture, grow=1, **properties)

    def view(self) -> QWidget:
        again = button("Try again", self._rig.refresh, self._rig.idle)
        parts = [
            notice("No picture", lambda: self._problem, again, visible=lambda: self._problem),
            notice("", "Waiting for the camera…", visible=lambda: not (self.look or self._problem or self.on_request)),
            self.picture(visible=lambda: self.look or self.on_request),
            progress_of(lambda: [job for job in self._watching.jobs if job.step and self.on_request]),
            button("Take a picture", lambda: setattr(self, "_requested", True), visible=lambda: self.on_request),
        ]
        return column(parts, grow=1)
