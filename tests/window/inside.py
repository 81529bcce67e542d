"""Runs a real window, and answers questions about it: `python -m tests.window.inside SOCKET_FD [RESULT]`.

Each question is Python, evaluated on the window's thread. Tests use them to find where to click and to reach the
virtual bench, never to press anything.
"""

import sys
import threading
from dataclasses import replace
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from nelu3d.ui.widgets.controls import Button, Embedded, Field, Slider, Text
from nelu3d.ui.widgets.jobs import Job
from nelu3d.ui.widgets.layout import Scroll

endless_move_began = threading.Event()


def elements():
    kinds = (Button, Text, Field, Embedded, Scroll, Slider)
    return [
        {
            "kind": type(item.element).__name__,
            "text": getattr(item.element, "text", None) or getattr(item.element, "name", ""),
            "value": item.element.values.get(item.element.name, "") if isinstance(item.element, Field) else None,
            "enabled": getattr(item.element, "enabled", True),
            "box": tuple(length * window.shell.canvas.scale for length in item.box),
            "clipped": isinstance(item.element, Button | Text) and clipped(*vars(item).values()),
        }
        for item in window.shell.canvas.placed
        if isinstance(item.element, kinds)
    ]


def clipped(element, box):
    room = window.shell.canvas.placed[0].box
    outside = box.x < 0 or box.y < 0 or box.x + box.width > room.width + 1 or box.y + box.height > room.height + 1
    narrow = isinstance(element, Button) and element.natural_width() - 20 > box.width
    return outside or narrow or element.natural_height(box.width) > box.height + 1


def pixel_of(point_mm):
    return window.viewer.shown.scene.viewpoint().project(np.array([point_mm]))[0]


def before_stage_move(number, action):
    """Call `action(progress)` as the virtual stage begins its n-th move from now."""
    stage, moves = window.rig.scanner.bench.stage, count(1)
    move_to = stage.move_to

    def watched(position_mm, progress):
        if next(moves) == number:
            action(progress)
        return move_to(position_mm, progress)

    stage.move_to = watched


def endless_move(number, halted):
    """That move lasts until it is cancelled, and stopping the stage makes the file `halted`."""
    window.rig.scanner.bench.stage.stop = Path(halted).touch
    endless_move_began.clear()
    before_stage_move(number, lambda progress: (endless_move_began.set(), progress.sleep(3600)))


def hold_after_frames(count):
    """The next sequence waits to be cancelled once it has solved this many frames."""
    heard = Job._heard

    def held(job, step):
        heard(job, step)
        if step.task == "Reconstructing the frames" and step.done == count:
            Job._heard = heard
            job.progress.sleep(3600)

    Job._heard = held


def place_nearer(scene, mm):
    from nelu3d.drivers.virtual.scenes import STILL

    body = STILL[scene]
    low, high = ((x, y, z - mm) for x, y, z in (body.low, body.high))
    moved = replace(body, distance=lambda at: body.distance(np.stack([at[0], at[1], at[2] + mm])), low=low, high=high)
    STILL[scene] = moved
    window.rig.scanner.bench.place(scene)


def answer(question):
    try:
        line.send(eval(question))
    except Exception as error:
        line.send(AssertionError(f"{question}: {error!r}"))


def listen():
    try:
        while True:
            window.shell.post(partial(answer, line.recv()))
    except (EOFError, OSError):
        window.shell.close()


if __name__ == "__main__":
    line = Connection(int(sys.argv[1]))
    if sys.argv[2:]:
        from nelu3d.ui.viewer.alone import ViewerWindow

        window = ViewerWindow(Path(sys.argv[2]))
    else:
        from nelu3d.ui.window.main import MainWindow

        window = MainWindow()
    threading.Thread(target=listen, daemon=True).start()
    window.run()
