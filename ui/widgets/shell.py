"""One Open3D window: its loop, its workers, the message that it shows when something fails, and its closing."""

import logging
import math
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NoReturn

from nelu3d.ui.widgets import theme
from nelu3d.ui.widgets.canvas import Canvas
from nelu3d.ui.widgets.controls import Button, Field, State, Text
from nelu3d.ui.widgets.jobs import Worker
from nelu3d.ui.widgets.layout import Column, Element
from nelu3d.ui.widgets.parts import banner
from open3d.visualization import gui

from nelu3d.core.errors import Action, Refusal

_LOOK_EVERY_S = 0.1
_LONGEST_KEY_PRESS_S = 1.0
# Filament drops a frame while it is still busy with the last one, and never says so. A change is drawn again later.
_REDRAWS_S = (0.0, 0.3, 1.0, 3.0, 8.0)

log = logging.getLogger(__name__)


class Shell:
    def __init__(self, title: str) -> None:
        self._app = gui.Application.instance
        self._app.initialize()
        lettering = gui.FontDescription()
        for language in ("el", "ru", "vi"):
            lettering.add_typeface_for_language(gui.FontDescription.SANS_SERIF, language)
        self._app.set_font(gui.Application.DEFAULT_FONT_ID, lettering)
        self.window = self._app.create_window(title, *_most_of_the_screen())
        self.window.set_on_close(self._on_close_request)
        self.window.set_on_key(self._on_key)
        self.canvas = Canvas(self.window, self.post)
        self.error = ""
        self.actions: tuple[Action, ...] = ()  # the ways out of the error
        self.closing = False
        self.keys: dict[int, Callable[[], object]] = {}
        self._workers: list[Worker] = []
        self._posted: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._redraws: list[float] = []
        self._close_at = math.inf

    def worker(self) -> Worker:
        self._workers.append(Worker(self.post, self.fail))
        return self._workers[-1]

    def post(self, action: Callable[[], object]) -> None:
        """Have the window's thread do something. Safe from any thread."""
        self._posted.put(action)

    def fail(self, error: Exception) -> None:
        log.error("%s", error, exc_info=None if isinstance(error, Refusal) else error)
        if isinstance(error, Refusal):
            self.error, self.actions = error.text, error.actions
        else:
            self.actions = ()
            self.error = f"nelu3d has a fault ({type(error).__name__}: {error}). What was saved is safe. Try again."

    def dismiss(self) -> None:
        self.error, self.actions = "", ()

    def banner(self) -> Element | None:
        return banner(State.BAD, self.error, [Button("Dismiss", self.dismiss)]) if self.error else None

    def redraw(self) -> None:
        self._redraws = [time.monotonic() + delay for delay in _REDRAWS_S]

    def browse(self, title: str, start: Path, chosen: Callable[[Path], object], suffixes: tuple[str, ...] = ()) -> None:
        """Ask for a file with one of the suffixes or, given none, for a folder."""
        dialog = gui.FileDialog(gui.FileDialog.OPEN if suffixes else gui.FileDialog.OPEN_DIR, title, self.window.theme)
        if suffixes:
            dialog.add_filter(" ".join([*suffixes, *map(str.upper, suffixes)]), ", ".join(suffixes))
        start = Path.home() / start.expanduser()
        dialog.set_path(str(next((folder for folder in (start, *start.parents) if folder.is_dir()), Path.home())))

        def done(path: str) -> None:
            self.window.close_dialog()
            self.post(lambda: chosen(Path(path)))

        dialog.set_on_done(done)
        dialog.set_on_cancel(self.window.close_dialog)
        self.window.show_dialog(dialog)

    def close(self) -> None:
        self.closing = True

    def run(
        self,
        view: Callable[[], Element],
        tick: Callable[[], object] = lambda: None,
        release: Callable[[], object] = lambda: None,
    ) -> NoReturn:
        """The rest of the process. `tick` is called before each look at the state, and `release` at the end."""
        for number in signal.Signals:
            if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
                signal.signal(number, lambda *_: self.close())
        looked = 0.0
        try:
            while not self.closing or any(worker.jobs for worker in self._workers):
                if not self._posted.empty() or time.monotonic() > looked + _LOOK_EVERY_S:
                    self._attend(tick)
                    if self.canvas.show(_STOPPING if self.closing else view()):
                        self.redraw()
                    looked = time.monotonic()
                if self._redraws and time.monotonic() >= self._redraws[0]:
                    del self._redraws[0]
                    self.window.post_redraw()
                self._app.run_one_tick()
                time.sleep(0.005)
        finally:
            self._cancel_jobs()
            release()
        # Open3D crashes when Python frees its objects after the renderer, and nothing is left to save.
        logging.shutdown()
        os._exit(0)

    def _attend(self, tick: Callable[[], object]) -> None:
        self.closing |= time.monotonic() >= self._close_at
        if not self.closing:
            self.post(tick)
        for _ in range(self._posted.qsize()):
            try:
                self._posted.get()()
            except Exception as error:
                self.fail(error)
        if self.closing:
            self._cancel_jobs()

    def _cancel_jobs(self) -> None:
        for worker in self._workers:
            worker.cancel_all()

    def _on_close_request(self) -> bool:
        """Open3D calls this for Esc too, and tells of the key afterwards: in a text field, only on its release."""
        typing = any(isinstance(item.element, Field) for item in self.canvas.placed)
        self._close_at = min(self._close_at, time.monotonic() + typing * _LONGEST_KEY_PRESS_S)
        return False  # the loop ends the window, once every job has stopped

    def _on_key(self, event: Any) -> bool:
        """Open3D calls this only while no text field is being typed in."""
        pressed = event.type == gui.KeyEvent.Type.DOWN and not event.is_repeat
        if event.key == gui.KeyName.ESCAPE:
            self._close_at, pressed = math.inf, True  # its release counts too, as a text field swallows its press
        if pressed and event.key in self.keys:
            self.post(self.keys[event.key])
        return event.key in self.keys


_STOPPING = Column([Text("Stopping, and keeping what was captured…", theme.Type.TITLE, align=0.5, grow=1)])


def _most_of_the_screen() -> tuple[int, int]:
    import pyglet  # Open3D cannot be asked

    screen = pyglet.display.get_display().get_default_screen()
    return round(min(0.96 * screen.width, 1.8 * screen.height)), round(0.9 * screen.height)
