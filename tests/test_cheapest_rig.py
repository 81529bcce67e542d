"""The cheapest rig: a calibration with no stage and a scan, through the real USB and projector drivers together.

The simulated world takes its light from what an X server shows. Only time is simulated besides.
"""

import logging
from itertools import cycle

import cv2
import numpy as np

from nelu3d import OperatorAction, Scanner, Workspace
from nelu3d.drivers import devices
from nelu3d.drivers.clock import SimulatedClock
from nelu3d.drivers.projector import screen
from nelu3d.drivers.virtual.world import World
from nelu3d.profiles.virtual import VirtualSettings
from nelu3d.scanner.operators import Unattended
from nelu3d.scanner.setup import hardware, new_rig
from tests.drivers.fakes.webcam import SHARPEST, FakeWebcam, Lamp
from tests.drivers.x_server import PROJECTOR, two_monitors

BENCH = VirtualSettings(
    kind="lcd", scene="sphere", colour=True, width=400, height=300, projector_width=640, projector_height=400
)
LAG_S = 4 / BENCH.refresh_hz
POSES = 6


class Bench(Unattended):
    """The world between the projector and the webcam, and the hands that work in it."""

    def __init__(self, clock):
        self.world, self._lit = World(BENCH), {}
        self.pictures = Lamp(clock, np.zeros((BENCH.projector_height, BENCH.projector_width), np.uint8))
        self._poses = zip(cycle([0, -50, 50, -20, 25, -45, 45, 10]), cycle([0, 90, 180, 270, 200]), cycle([15, 30, 25]))

    def do(self, action):
        if action is OperatorAction.FOCUS:
            self.move(self.world.mount_board)
        elif action is OperatorAction.CLEAR_BENCH:
            self.move(self.world.clear)
        else:
            self.tell(action)
        return True

    def tell(self, text):
        if "Prop the board" in text:
            self.move(lambda: self.world.prop_board((200, 150), *next(self._poses)))

    def move(self, change):
        change()
        self._lit.clear()

    def light(self, time_s):
        picture = self.pictures(time_s - LAG_S)
        if id(picture) not in self._lit:
            self._lit[id(picture)] = picture, self.world.expose(picture, 0, 0.01)
        return self._lit[id(picture)][1]


def test_a_webcam_and_a_projector_calibrate_with_no_stage_and_scan(tmp_path, monkeypatch, caplog):
    clock = SimulatedClock()
    bench, workspace = Bench(clock), Workspace(tmp_path / "home")
    webcam = FakeWebcam(bench.light, clock, (BENCH.width, BENCH.height), queue=6)
    webcam.sizes["YUYV"], webcam.values[cv2.CAP_PROP_FOCUS] = [(32, 24)], 0  # so it sends JPEG, and starts blurred
    webcam.plug_in(monkeypatch)
    monkeypatch.setattr(devices, "RealClock", lambda: clock)
    monkeypatch.setenv("GENICAM_GENTL64_PATH", "")

    with two_monitors(tmp_path, (BENCH.projector_width, BENCH.projector_height)) as x_server:
        monkeypatch.setenv("DISPLAY", x_server.display)
        show = screen._Screen.show
        monkeypatch.setattr(
            screen._Screen, "show", lambda self, image: (show(self, image), bench.pictures.show(x_server.projected()))
        )
        plugged = new_rig.Plugged(hardware.cameras(), hardware.monitors(), hardware.Found({}, "No ports."))
        wanted = "C920", PROJECTOR, "50 Hz", "Beside"
        questions = new_rig.questions(workspace.template("webcam"), plugged, {})
        answers = {q.text: words for q in questions for words in q.options if any(word in words for word in wanted)}
        new_rig.create(workspace, "cheap", "webcam", plugged, answers)
        poses = {"sweep.poses": POSES, "sweep.most_poses": POSES}
        workspace.edit_rig("cheap", {"board": BENCH.board.model_dump(mode="json", exclude_none=True)} | poses)

        with Scanner.open("cheap", workspace, operator=bench) as scanner:
            scanner.calibrate(device="cpu")
        assert abs(workspace.rig("cheap").read().camera.focus - SHARPEST) <= 9

        webcam.values[cv2.CAP_PROP_FOCUS] = 0  # as after it has been unplugged
        bench.move(bench.world.place)
        with Scanner.open("cheap", workspace, operator=bench) as scanner:
            result = scanner.scan(device="cpu")

    # The scanner's own retakes must not be what hides a stale frame.
    acquisition = ("nelu3d.drivers", "nelu3d.scanner.acquisition", "nelu3d.scanner.calibrating")
    assert [r.message for r in caplog.records if r.levelno >= logging.WARNING and r.name.startswith(acquisition)] == []

    truth = bench.world.truth()
    errors_mm = (result.depth_mm - truth.depth_mm)[truth.measurable]
    spread_mm = np.nanmedian(np.abs(errors_mm - np.nanmedian(errors_mm)))
    assert np.isfinite(errors_mm).mean() > 0.9
    assert abs(np.nanmedian(errors_mm)) < 1  # the whole sphere's distance, which rests on the fitted focal length
    assert spread_mm < 0.06
