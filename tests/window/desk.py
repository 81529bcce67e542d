"""A technician at a real X server, who has a mouse, a keyboard and eyes. The server listens on no network port."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from multiprocessing import Pipe
from pathlib import Path

import numpy as np
from PIL import ImageGrab

PATIENCE_S = 600  # a loaded machine may also have to compile the engine


@contextmanager
def display(width=1366, height=768):
    announced, announce = os.pipe()
    command = f"Xvfb -displayfd {announce} -screen 0 {width}x{height}x24 -nolisten tcp -noreset -r".split()
    with subprocess.Popen(command, pass_fds=[announce], stderr=subprocess.DEVNULL) as server:
        os.close(announce)
        try:
            with os.fdopen(announced) as pipe:
                number = pipe.readline().strip()
            assert number, "Xvfb did not start"
            yield f":{number}"
        finally:
            server.terminate()


def environment(display_name, home):
    """With no GenTL producer, no search for cameras can reach the network."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GENICAM_GENTL")}
    return kept | {"DISPLAY": display_name, "NELU3D_HOME": str(home)}


@contextmanager
def window(display_name, home, result=None):
    """The main window on a workspace or, given a result, the viewer alone."""
    ours, theirs = Pipe()
    command = [sys.executable, "-m", "tests.window.inside", str(theirs.fileno()), *([result] if result else [])]
    options = {"env": environment(display_name, home), "cwd": Path(__file__).parents[2], "pass_fds": [theirs.fileno()]}
    with (
        ours,
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        theirs.close()
        try:
            yield Desk(display_name, process, ours)
            ours.close()
            assert process.wait(PATIENCE_S) == 0
            output.seek(0)
            assert "Traceback" not in output.read()
        finally:
            process.kill()
            output.seek(0)
            print(output.read()[-5000:] if process.returncode != 0 or sys.exception() else "", end="")


class Desk:
    def __init__(self, display_name, process, line):
        self.display, self.process, self._line = display_name, process, line
        self._id = self.ask("window.shell.window.title") and self.xdotool("search", "--name", "nelu3d").split()[-1]
        self.xdotool("windowmove", self._id, 0, 0, "windowfocus", self._id)

    def ask(self, question):
        self._line.send(question)
        assert self._line.poll(PATIENCE_S), "the window froze"
        if isinstance(answer := self._line.recv(), Exception):
            raise answer
        return answer

    def xdotool(self, *words):
        options = {"env": os.environ | {"DISPLAY": self.display}, "capture_output": True, "text": True}
        return subprocess.run(["xdotool", *map(str, words)], check=True, **options).stdout

    def until(self, condition, expect_error=False):
        """Gives up at once if the window shows an error that was not expected."""
        deadline = time.monotonic() + PATIENCE_S
        while not (outcome := condition()):
            error = self.ask("window.shell.error")
            assert expect_error or not error, error
            assert time.monotonic() < deadline, [item["text"] for item in self.ask("elements()")]
            time.sleep(0.1)
        return outcome

    def find(self, text, *kinds):
        """The last enabled element that is called this. With no kinds given, any text that holds it."""
        found = [item for item in self.ask("elements()") if item["enabled"]]
        if kinds:
            return next((item for item in found[::-1] if item["kind"] in kinds and item["text"] == text), None)
        return next((item for item in found if text in item["text"]), None)

    def see(self, text, expect_error=False):
        return self.until(lambda: self.find(text), expect_error)["text"]

    def read(self, label):
        """The text that follows a label."""
        self.see(label)
        texts = [item["text"] for item in self.ask("elements()")]
        return texts[texts.index(label) + 1]

    def point_at(self, text, *kinds, expect_error=False):
        x, y, width, height = self.until(lambda: self.find(text, *kinds), expect_error)["box"]
        self.xdotool("mousemove", round(x + width / 2), round(y + height / 2))

    def click(self, text, kind="Button", expect_error=False):
        self.point_at(text, kind, expect_error=expect_error)
        self.xdotool("click", 1)
        self.settle()

    def click_first(self, text):
        x, y, width, height = next(item["box"] for item in self.ask("elements()") if item["text"] == text)
        self.xdotool("mousemove", round(x + width / 2), round(y + height / 2), "click", 1)
        self.settle()

    def settle(self):
        """Each answer takes one turn of the window's loop, and three see an input through to the screen."""
        for _ in range(3):
            self.ask("None")

    def key(self, key):
        self.xdotool("key", key)
        self.settle()

    def fill(self, name, text):
        """Open3D's fields look at the mouse and at special keys once a frame, so those are held down meanwhile."""

        def held(press, release):
            self.xdotool(*press)
            self.ask("window.shell.window.post_redraw()")
            self.settle()
            self.xdotool(*release)
            self.settle()

        def typed():
            self.point_at(name, "Field", expect_error=True)
            held(["mousedown", 1], ["mouseup", 1])
            held(["keydown", "ctrl+a"], ["keyup", "ctrl+a"])
            self.xdotool("type", "--delay", 1, text)
            self.settle()
            held(["keydown", "Return"], ["keyup", "Return"])
            return self.find(name, "Field")["value"] == text

        self.until(typed, expect_error=True)

    def slide(self, name, start, end):
        """Drag a slider from one share of its length to another."""
        x, y, width, height = self.until(lambda: self.find(name, "Slider"))["box"]
        self.drag(*((x + 1 + share * (width - 2), y + height / 2) for share in (start, end)))

    def scroll_to(self, text, area):
        def rolled():
            self.point_at(area, "Scroll")
            self.xdotool("click", 5)
            self.settle()
            return self.find(text)

        self.until(lambda: self.find(text) or rolled())

    def idle(self):
        self.until(lambda: not self.ask("window.viewer.shown.worker.jobs != []"), expect_error=True)
        self.settle()

    def pixel_of(self, point_mm):
        return self.ask(f"pixel_of({[float(mm) for mm in point_mm]})")

    def click_point(self, point_mm):
        self.xdotool("mousemove", *self.pixel_of(point_mm).astype(int), "click", 1)
        self.settle()
        self.idle()

    def drag(self, start, end):
        for step in (["mousemove", *start], ["mousedown", 1], ["mousemove", *end], ["mouseup", 1]):
            self.xdotool(*(round(word) if isinstance(word, float) else word for word in step))
            self.settle()

    def resize(self, width, height):
        self.xdotool("windowsize", self._id, width, height)
        self.until(
            lambda: self.ask("window.shell.canvas.placed[0].box.width * window.shell.canvas.scale") == width, True
        )

    def close(self):
        """By a window manager's Alt+F4, which asks as the close box does. Returns the exit status."""
        with tempfile.TemporaryDirectory() as scratch:
            variables = os.environ | {"DISPLAY": self.display, "XDG_CACHE_HOME": scratch}
            with subprocess.Popen(
                "openbox", env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as manager:
                try:
                    deadline = time.monotonic() + PATIENCE_S
                    while self.process.poll() is None and time.monotonic() < deadline:
                        self.xdotool("mousemove", 500, 400, "click", 1, "key", "alt+F4")
                        time.sleep(0.3)
                finally:
                    manager.terminate()
        return self.process.returncode

    def screen(self):
        return np.asarray(ImageGrab.grab(xdisplay=self.display))

    def clipped(self):
        return [item["text"] for item in self.ask("elements()") if item["clipped"]]
