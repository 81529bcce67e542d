"""The projector's process answers pickled requests on its standard input, and ends when that closes.

A window needs a main thread that is never busy, and a graphics driver's crash must not cost a capture.
"""

import os
import pickle
import queue
import signal
import sys
import threading
from typing import Any

from nelu3d.core.errors import DeviceError

UPKEEP_S = 0.2


def _listen(requests: queue.SimpleQueue[tuple[Any, ...]]) -> None:
    # Not sys.stdin: the interpreter aborts at exit if a thread holds its lock.
    with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as pipe:
        try:
            while True:
                requests.put(pickle.load(pipe))
        finally:
            # The parent has closed the pipe or died. The main thread may be stuck in the graphics driver.
            os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's, which still has to darken the projector.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Graphics drivers print.
    requests: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()

    import pyglet

    pyglet.options["shadow_window"] = False
    pyglet.options["dpi_scaling"] = "real"
    from nelu3d.drivers.projector.screen_window import Desktop, ProjectorWindow

    desktop = window = None
    while True:
        try:
            request = requests.get(timeout=UPKEEP_S)
        except queue.Empty:
            if window:
                window.refresh()
            continue
        reply: object = None
        try:
            desktop = desktop or Desktop()
            match request:
                case ("monitors",):
                    reply = desktop.monitors()
                case ("open", name, resolution):
                    window = ProjectorWindow(desktop, name, resolution)
                    reply = window.monitor
                case ("show", pixels) if window:
                    window.show(pixels)
        except DeviceError as error:
            reply = error
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
