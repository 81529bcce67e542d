"""A technician at a real X server, who finds things by what they say. The server listens on no network port."""

import os
import subprocess
import time

import numpy as np
from PIL import Image
from PySide6.QtCore import QEvent, QEventLoop, QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QFileDialog,
    QLabel,
    QLineEdit,
    QMenu,
    QProgressBar,
    QScrollArea,
    QWidget,
)
from shiboken6 import isValid

from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.qt import theme
from nelu3d.ui.viewer.panel import Viewer
from nelu3d.ui.viewer.standalone import ViewerWindow
from nelu3d.ui.window.main import MainWindow

PATIENCE_S = int(os.environ.get("NELU3D_TEST_PATIENCE_S", 600))  # a loaded machine may also have to compile the engine
LEFT = Qt.MouseButton.LeftButton


def lasting_display(width=1366, height=768):
    """Start Xvfb, and Qt on it. The server ends when its last client has gone, which is this process."""
    announced, announce = os.pipe()
    os.set_inheritable(announce, True)
    command = f"Xvfb -displayfd {announce} -screen 0 {width}x{height}x24 -nolisten tcp -r -terminate".split()
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    os.posix_spawnp("Xvfb", command, os.environ, file_actions=quiet)
    os.close(announce)
    with os.fdopen(announced) as pipe:
        name = f":{pipe.readline().strip()}"
    assert name != ":", "Xvfb did not start"
    theme.apply_theme(QApplication(["nelu3d", "-platform", "xcb", "-display", name]))
    return name


def environment(display_name, home):
    """With no GenTL producer, no search for cameras can reach the network."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GENICAM_GENTL")}
    return kept | {"DISPLAY": display_name, "NELU3D_HOME": str(home)}


def wait(ms=20):
    """Unlike QTest's own wait, this lets the workers' threads run."""
    loop = QEventLoop()
    QTimer.singleShot(ms, loop.quit)
    loop.exec()


def words_of(widget):
    return widget.accessibleName() or (widget.text() if isinstance(widget, QLabel | QAbstractButton) else "")


class Desk:
    def __init__(self, window):
        self.window = window
        window.setGeometry(window.screen().geometry())
        window.activateWindow()
        wait()

    @classmethod
    def open(cls, home, viewing=None):
        return cls(ViewerWindow(viewing) if viewing else MainWindow(Workspace(home)))

    def close(self):
        def closed():
            for discard in self.find("Discard them") if isValid(self.window) else ():
                discard.click()
            return not isValid(self.window) or self.window.close()

        self.until(closed, expect_error=True)

    @property
    def bench(self):
        return self.window.rig.scanner.bench

    @property
    def shown(self):
        return self.until(lambda: self.widgets(Viewer), expect_error=True)[0].shown

    def widgets(self, kind=QWidget):
        """In reading order, more or less."""
        return [widget for widget in self.window.findChildren(kind) if widget.isVisible()]

    def texts(self):
        return [words for widget in self.widgets() if (words := words_of(widget))]

    def until(self, condition, expect_error=False):
        """Gives up at once if the window shows an error that was not expected."""
        deadline = time.monotonic() + PATIENCE_S
        while not (outcome := condition()):
            assert expect_error or not self.window.error, self.window.error.text
            assert time.monotonic() < deadline, self.texts()
            wait()
        return outcome

    def says(self, text):
        return next((words for words in self.texts() if text in words), None)

    def see(self, text, expect_error=False):
        return self.until(lambda: self.says(text), expect_error)

    def read(self, label):
        """The text that follows the last label with these words."""
        texts = self.until(lambda: label in (texts := self.texts()) and texts)
        return texts[len(texts) - texts[::-1].index(label)]

    def find(self, name, kind=QAbstractButton):
        return [widget for widget in self.widgets(kind) if words_of(widget) == name and widget.isEnabled()]

    def reach(self, name, kind, which=-1):
        wait()
        widget = self.until(lambda: self.find(name, kind), expect_error=self.window.error is not None)[which]
        for area in self.widgets(QScrollArea):
            if area.isAncestorOf(widget):
                area.ensureWidgetVisible(widget)
        return widget

    def click(self, name, which=-1):
        """On whatever is on top in the middle of the button, as a mouse would."""
        button = self.reach(name, QAbstractButton, which)
        QTest.mouseClick(self.window.windowHandle(), LEFT, pos=button.mapTo(self.window, button.rect().center()))
        wait()

    def go(self, page):
        self.click(page, which=0)

    def menu(self, entry):
        menus = [menu for menu in self.window.findChildren(QMenu) if menu.parent().isVisible()]
        next(each for menu in menus for each in menu.actions() if each.text().replace("&", "") == entry).trigger()
        wait()

    def key(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(self.window.windowHandle(), getattr(Qt.Key, f"Key_{key}"), modifier)
        wait()

    def fill(self, name, text):
        """By pasting, which takes any script."""
        line = self.reach(name, QLineEdit)
        line.setFocus()
        line.selectAll()
        QApplication.clipboard().setText(text)
        QTest.keyClick(line, *((Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier) if text else (Qt.Key.Key_Delete,)))
        QTest.keyClick(line, Qt.Key.Key_Return)
        wait()

    def choose(self, name, option):
        box = self.reach(name, QComboBox)
        box.setCurrentText(option)
        box.textActivated.emit(box.currentText())
        wait()

    def answer_file(self, path):
        """Type a path into the dialog that is open."""
        dialog = self.until(lambda: self.widgets(QFileDialog), expect_error=True)[0]
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()
        self.window.activateWindow()
        wait()

    def idle(self):
        """Until the viewer shows what it was asked to."""
        self.until(lambda: not self.shown.worker.jobs and self.shown.scene.is_drawn, expect_error=True)
        wait()

    def settle(self):
        """Until any mesh is drawn in full."""
        for viewer in self.widgets(Viewer):
            self.idle()
            self.until(lambda viewer=viewer: not viewer.shown.scene.moving)
            wait(150)
            self.idle()

    def pixel_of(self, point_mm):
        return QPoint(*self.shown.scene.viewpoint.project(np.array([point_mm], float))[0].astype(int).tolist())

    def click_point(self, point_mm):
        QTest.mouseClick(self.shown.scene, LEFT, pos=self.pixel_of(point_mm))
        self.idle()

    def drag(self, start, end):
        QTest.mousePress(self.shown.scene, LEFT, pos=start)
        QTest.mouseMove(self.shown.scene, end)
        QTest.mouseRelease(self.shown.scene, LEFT, pos=end)
        self.idle()

    def colour_at(self, point_mm):
        return self.shown.scene.grab().toImage().pixelColor(self.pixel_of(point_mm)).getRgb()[:3]

    def screen(self):
        return Image.fromqpixmap(self.window.screen().grabWindow(0)).convert("RGB")

    def clipped(self):
        """Text that is cut off, other than by scrolling up or down."""
        wait()
        for _ in range(8):  # a scroll area follows its content a turn later, and no timer may change the page meanwhile
            QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        return self.clipped_at_once()

    def clipped_at_once(self):
        def is_cut(widget):
            needed, room = widget.sizeHint(), widget.rect()
            if isinstance(widget, QLabel) and widget.wordWrap():
                needed.setWidth(0)
                needed.setHeight(widget.heightForWidth(widget.width()))
            seen = widget.visibleRegion().boundingRect()
            return needed.width() > room.width() or needed.height() > room.height() or 0 < seen.width() < room.width()

        worded = [widget for kind in (QLabel, QAbstractButton) for widget in self.widgets(kind)]
        return [widget.text() for widget in worded if len(widget.text()) > 1 and is_cut(widget)]


class HandsOnDesk(Desk):
    """Its clicks and keys come from the X server, as a real mouse's and keyboard's do."""

    def xdotool(self, *words):
        subprocess.run(["xdotool", *map(str, words)], check=True)
        wait(60)

    def _click_on(self, widget):
        self.xdotool("mousemove", *widget.mapToGlobal(widget.rect().center()).toTuple(), "click", 1)

    def click(self, name, which=-1):
        button, heard = self.reach(name, QAbstractButton, which), []
        button.clicked.connect(lambda: heard.append(name))
        self._click_on(button)
        self.until(lambda: heard or not isValid(button))  # a refresh may have put its twin under the pointer

    def key(self, key):
        self.xdotool("key", key.lower() if key == "Space" else key)

    def fill(self, name, text):
        wait()
        self.until(lambda: self.window.rig.idle() and not self.widgets(QProgressBar))  # a form moves up as a bar goes
        self._type_into(self.reach(name, QLineEdit), text)

    def answer_file(self, path):
        dialog = self.until(lambda: self.widgets(QFileDialog))[0]
        dialog.activateWindow()
        self.until(dialog.isActiveWindow)
        self._type_into(dialog.findChild(QLineEdit, "fileNameEdit"), str(path))
        self.until(lambda: not self.widgets(QFileDialog))

    def _type_into(self, line, text):
        self._click_on(line)
        self.xdotool("key", "ctrl+a", "type", "--delay", 1, text)
        self.until(lambda: line.text() == text)
        self.key("Return")
