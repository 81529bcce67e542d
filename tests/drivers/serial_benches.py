"""Real stage drivers joined to their fakes."""

import threading
from contextlib import ExitStack, closing, contextmanager

import pytest

from nelu3d.core.progress import Progress
from nelu3d.drivers import serial_link
from nelu3d.drivers.stage import motor
from nelu3d.drivers.stage.connect import open_stage
from tests.drivers.fakes.grbl import FakeGrbl
from tests.drivers.fakes.lookup3d import FakeLookUp3D
from tests.drivers.fakes.pty_device import wait_until
from tests.drivers.fakes.thorlabs import FakeThorlabs
from tests.drivers.fakes.zaber import FakeZaber

FAKES = {"grbl": FakeGrbl, "zaber": FakeZaber, "thorlabs": FakeThorlabs, "lookup3d": FakeLookUp3D}
SPEED_MM_S, APPROACH_MM = 40, 0.5


@contextmanager
def connected(fake, home=True, prompt=pytest.fail, **settings):
    with ExitStack() as stack:
        stack.enter_context(fake)
        stage = stack.enter_context(closing(open_stage(fake.settings(**{"speed_mm_s": SPEED_MM_S} | settings), prompt)))
        if home:
            stage.home(Progress())
        yield stage


@contextmanager
def in_mid_move(fake, action):
    """Slows the carriage down, and calls `action` from another thread once it is under way."""
    start_mm = fake.carriage.motor_mm
    speedup, fake.speedup = fake.speedup, 0.25

    def interfere():
        wait_until(lambda: abs(fake.carriage.motor_mm - start_mm) > 0.2)
        action()

    thread = threading.Thread(target=interfere)
    thread.start()
    try:
        yield
    finally:
        thread.join()
        fake.speedup = speedup


@contextmanager
def impatient(reply_s=0.05, spare_s=0.05):
    """Only for the part of a test that is meant to run into a deadline."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(serial_link, "REPLY_S", reply_s)
        patch.setattr(motor, "SPARE_S", spare_s)
        yield
