"""One window: its workers, its menus, the bar that holds its messages, and its closing."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from PySide6.QtCore import Qt, QTimer, QUrl, Signal
from PySide6.QtGui import QCloseEvent, QDesktopServices, QKeyEvent, QTextCursor
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QMainWindow, QMessageBox, QTextBrowser, QWidget

from nelu3d.core.errors import Refusal
from nelu3d.core.outputs import require_free
from nelu3d.core.version import VERSION
from nelu3d.ui.qt import theme
from nelu3d.ui.qt.inputs import Action, Entries, add_entries, button
from nelu3d.ui.qt.jobs import Worker
from nelu3d.ui.qt.labels import mark, text
from nelu3d.ui.qt.layouts import Swap, bind, column, fill, refresh, row
from nelu3d.ui.qt.theme import State

_REFRESH_MS = 100
_BAR_HEIGHT = 52
Menus = dict[str, Entries]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Message:
    state: State | None
    words: str
    buttons: tuple[tuple[str, Action], ...] = ()


class _RecentLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: deque[str] = deque(maxlen=2000)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(self.format(record))


class Shell(QMainWindow):
    _posted = Signal(object)

    def __init__(self, title: str) -> None:
        super().__init__()
        self.error: Refusal | None = None
        self.closing = False
        self.before_closing: Callable[[Action], object] = lambda close: close()  # which may first ask the user
        self._workers: list[Worker] = []
        self._folder = Path.home()  # where the last file was chosen
        self._log, self._opening = _RecentLog(), self.worker()
        logging.getLogger("nelu3d").addHandler(self._log)
        self._posted.connect(self.attempt, Qt.ConnectionType.QueuedConnection)
        bind(self, windowTitle=title, focusPolicy=Qt.FocusPolicy.ClickFocus, minimumWidth=1100, minimumHeight=600)
        room = self.screen().availableSize()
        self.resize(min(room.width(), round(1.9 * room.height())), round(0.94 * room.height()))

    def present(self, content: QWidget, menus: Menus) -> None:
        """The bar lies over the room that is kept for it, so that a long message grows upwards and moves nothing."""
        self._content = content
        self.setCentralWidget(column([content, bind(QWidget(), minimumHeight=_BAR_HEIGHT)], gap=0))
        self._bar = Swap(lambda: _STOPPING if self.closing else self.message(), self._message_bar)
        self._bar.setParent(self)
        menus["&File"]["&Quit\tCtrl+Q"] = self.close
        menus["&Help"] = {"&Keys and mouse\tF1": self._show_help, "&Log\tCtrl+L": self._show_log}
        for name, entries in menus.items():
            add_entries(self.menuBar().addMenu(name), self, entries)
        self._timer = QTimer(self, interval=_REFRESH_MS)
        self._timer.timeout.connect(self._beat)
        self._timer.start()
        self.show()
        self.setFocus()
        self._beat()

    # What each kind of window adds

    def tick(self) -> None:
        """This is called ten times a second."""

    def pressed(self, key: int) -> None:
        """Handle a key that no widget has used."""

    def release(self) -> None:
        """This is called once every job has stopped."""

    def message(self) -> Message:
        return Message(State.BAD, self.error.text, (("Dismiss", self.dismiss),)) if self.error else Message(None, "")

    # Work, and its failures

    def worker(self) -> Worker:
        self._workers.append(Worker(self.post, self.fail))
        return self._workers[-1]

    def post(self, action: Action) -> None:
        """Have the window's thread do something. Any thread may call it."""
        self._posted.emit(action)

    def attempt(self, action: Action) -> None:
        for step in (action, partial(refresh, self)):
            try:
                step()
            except Exception as error:
                self.fail(error)
        height = max(_BAR_HEIGHT, self._bar.heightForWidth(self.width()))
        self._bar.setGeometry(0, self.height() - height, self.width(), height)

    def fail(self, error: BaseException) -> None:
        fault = Refusal(f"nelu3d has a fault ({type(error).__name__}: {error}).", "What was saved is safe. Try again.")
        refusal = error if isinstance(error, Refusal) else fault
        if not (self.error and self.error.text == refusal.text):
            log.error("%s", refusal.text, exc_info=None if refusal is error else error)
        self.error = refusal

    def dismiss(self) -> None:
        self.error = None

    def _beat(self) -> None:
        self.attempt(self.close if self.closing else self.tick)

    def _message_bar(self, message: Message) -> list[QWidget]:
        state, selectable = message.state, Qt.TextInteractionFlag.TextSelectableByMouse
        look = "muted small" if state is None else "small" if len(message.words) > 200 else ""
        words = text(message.words, look, grow=1, textInteractionFlags=selectable)
        buttons = [button(name, action) for name, action in (*message.buttons, ("Log", self._show_log))]
        parts = [None if state is None else mark(state), words, *buttons]
        return [row(parts, gap=10, pad=(20, 6), look="bar" if state is None else f"bar {state.name}", grow=1)]

    # Files and dialogs

    def browse(self, title: str, chosen: Callable[[Path], object], suffixes: Sequence[str], name: str = "") -> None:
        """Ask for a file to open or, given a name, to save. A file that exists is chosen only once that is agreed."""
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in suffixes)
        dialog = QFileDialog(self, title, str(self._folder / name), f"{', '.join(suffixes)} ({patterns or '*'})")
        dialog.setOption(QFileDialog.Option.HideNameFilterDetails)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave if name else QFileDialog.AcceptMode.AcceptOpen)
        dialog.setFileMode(QFileDialog.FileMode.AnyFile if name else QFileDialog.FileMode.ExistingFile)

        def done(path: Path) -> None:
            self._folder = path.parent
            if name and suffixes and path.suffix.lower() not in suffixes:
                require_free(path := path.with_name(path.name + Path(name).suffix), force=False)
            chosen(path)

        self._open_dialog(dialog, done)

    def browse_folder(self, title: str, chosen: Callable[[Path], object]) -> None:
        dialog = QFileDialog(self, title, str(self._folder))
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        self._open_dialog(dialog, chosen)

    def _open_dialog(self, dialog: QFileDialog, chosen: Callable[[Path], object]) -> None:
        dialog.fileSelected.connect(lambda path: self.post(partial(chosen, Path(path))))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def ask(self, question: str, answers: Entries) -> None:
        """Offer these answers, and Cancel."""
        if any(box.isVisible() for box in self.findChildren(QMessageBox)):
            return
        box = QMessageBox(QMessageBox.Icon.NoIcon, "nelu3d", question, QMessageBox.StandardButton.Cancel, self)
        for words, action in answers.items():
            answer = box.addButton(words, QMessageBox.ButtonRole.ActionRole)
            answer.clicked.connect(lambda _checked=False, action=action: self.post(action))
        box.finished.connect(box.deleteLater)
        box.open()

    def open_file(self, path: Path) -> None:
        """Open a file in the desktop's program for it. On Linux, Qt reports success as soon as xdg-open has started."""
        refusal = Refusal(f"No program on this computer could open {path}.", "Install one, or copy it to another.")

        def on_linux(_progress: object) -> None:
            opener = subprocess.Popen(["xdg-open", path.absolute()], start_new_session=True)
            with suppress(subprocess.TimeoutExpired):  # it may stay for as long as the program runs
                if opener.wait(3):
                    raise refusal

        if not path.exists():
            raise Refusal(f"{path} is no longer there.")
        if sys.platform == "linux" and shutil.which("xdg-open"):
            self._opening.start("Opening", on_linux)
        elif sys.platform == "linux" or not QDesktopServices.openUrl(QUrl.fromLocalFile(path)):
            raise refusal

    def show_text(self, title: str, **content: str) -> QTextBrowser:
        dialog, page = bind(QDialog(self), windowTitle=title), bind(QTextBrowser(), **content)
        fill(dialog, [page])
        dialog.finished.connect(dialog.deleteLater)
        dialog.resize(900, 520)
        dialog.show()
        return page

    def _show_log(self) -> None:
        lines = "\n".join(self._log.lines.copy()) or "Nothing has been logged yet."
        self.show_text("Log", plainText=lines).moveCursor(QTextCursor.MoveOperation.End)

    def _show_help(self) -> None:
        self.show_text(f"nelu3d {VERSION}", markdown=Path(__file__).with_name("help.md").read_text("utf-8"))

    # Qt's events

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not (event.isAutoRepeat() or self.closing):
            self.attempt(partial(self.pressed, event.key()))

    def closeEvent(self, event: QCloseEvent) -> None:
        """The window stays until every job has stopped."""
        if not self.closing:
            self.attempt(lambda: self.before_closing(partial(setattr, self, "closing", True)))
        if not self.closing:
            event.ignore()
            return
        self._content.setEnabled(False)
        for worker in self._workers:
            worker.cancel_all()
        event.setAccepted(not any(worker.jobs for worker in self._workers))
        if event.isAccepted() and self._timer.isActive():
            self._timer.stop()
            logging.getLogger("nelu3d").removeHandler(self._log)
            self.release()
            self.deleteLater()


_STOPPING = Message(State.WAITING, "Stopping, and keeping what was captured…")


def run(make: Callable[[], Shell]) -> NoReturn:
    """Run the window, and end the process when it closes."""
    theme.apply_theme(app := QApplication(["nelu3d"]))
    window = make()
    sys.excepthook = lambda _kind, error, _traceback: window.fail(error)

    def close_all(*_signal: object) -> None:
        for each in app.topLevelWidgets():
            if isinstance(each, Shell):
                each.closing = True

    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            signal.signal(number, close_all)
    app.exec()
    logging.shutdown()
    os._exit(0)  # everything is saved, and taking torch and Open3D apart would keep the technician waiting
