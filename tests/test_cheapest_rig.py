"""The cheapest rig: a calibration with no stage and a scan, through the real USB and projector drivers together.

The simulated world takes its light from what an X server shows. Only time is simulated besides.
"""

import logging
import re
from itertools import cycle

import cv2
import numpy as np
import pytest

from nelu3d import OperatorAction, Refusal, Scanner, Workspace
from nelu3d.drivers import devices
from nelu3d.drivers.clock import SimulatedClock
from nelu3d.drivers.projector import screen
from nelu3d.drivers.virtual.world import World
from nelu3d.profiles.virtual import VirtualSettings
from nelu3d.scanner.operators import Unattended
from nelu3d.scanner.setup import hardware, new_rig
from tests.drivers.fakes.c920 import C920
from tests.drivers.fakes.webcam import SHARPEST
from tests.drivers.x_server import PROJECTOR, two_monitors

SIZES = {"width": 400, "height": 300, "projector_width": 640, "projector_height": 400}
SCALE = 1.35  # the picture is then about 0.12 square metres
LAG_S = 4 / 60
POSES = 6


class Bench(Unattended):
    """The world between the projector and the webcam, and the hands that work in it."""

    def __init__(self, kind, backend, clock):
        self.world = World(VirtualSettings(kind=kind, scene="sphere", colour=True, lumens=3000, scale=SCALE, **SIZES))
        self.webcam = C920(self.world, clock, backend, LAG_S)
        self.move = self.webcam.move
        offsets_mm = SCALE * np.array([0, -50, 50, -20, 25, -45, 45, 10])
        self._poses = zip(cycle(offsets_mm), cycle([0, 90, 180, 270, 200]), cycle([15, 30, 25]))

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


@pytest.mark.parametrize(
    ("kind", "backend", "filter_stops", "exposures_ms"),
    [
        ("lcd", "V4L2", [0], (0.3, 1)),
        pytest.param("lcd", "DIRECTSHOW", [0], (0.4, 1), marks=pytest.mark.long),
        ("dlp", "V4L2", [5, 6], (16, 34)),
        ("dlp", "DIRECTSHOW", [9, 10], (250, 250)),
    ],
)
def test_a_webcam_and_an_office_projector_calibrate_with_no_stage_and_scan(
    kind, backend, filter_stops, exposures_ms, tmp_path, monkeypatch, caplog
):
    clock = SimulatedClock()
    bench, workspace = Bench(kind, backend, clock), Workspace(tmp_path / "home")
    webcam, settings = bench.webcam, bench.world.settings
    webcam.values[cv2.CAP_PROP_FOCUS] = 0  # so it starts blurred
    webcam.plug_in(monkeypatch)
    monkeypatch.setattr(devices, "RealClock", lambda: clock)
    monkeypatch.setenv("GENICAM_GENTL64_PATH", "")

    with two_monitors(tmp_path, (settings.projector_width, settings.projector_height)) as x_server:
        monkeypatch.setenv("DISPLAY", x_server.display)
        show = screen._Screen.show
        monkeypatch.setattr(
            screen._Screen, "show", lambda self, image: (show(self, image), webcam.show(x_server.projected()))
        )
        plugged = new_rig.Plugged(hardware.cameras(), hardware.monitors(), hardware.Found({}, "No ports."))
        wanted = "C920", PROJECTOR, "50 Hz", "Beside"
        questions = new_rig.questions(workspace.template("webcam"), plugged, {})
        answers = {q.text: words for q in questions for words in q.options if any(word in words for word in wanted)}
        new_rig.create(workspace, "cheap", "webcam", plugged, answers)
        poses = {"sweep.poses": POSES, "sweep.most_poses": POSES}
        workspace.edit_rig("cheap", {"board": settings.board.model_dump(mode="json", exclude_none=True)} | poses)

        with Scanner.open("cheap", workspace, operator=bench) as scanner:
            if kind == "dlp":
                with pytest.raises(Refusal, match=r"whole frames.* Fix a neutral-density filter") as refused:
                    scanner.calibrate(device="cpu")
                bench.world.adjust(filter_stops=int(re.search(r"(\d+) stops", refused.value.text)[1]))
                caplog.clear()
            assert bench.world.settings.filter_stops in filter_stops
            scanner.calibrate(device="cpu")
        assert abs(workspace.rig("cheap").read().camera.focus - SHARPEST) <= 9

        webcam.values[cv2.CAP_PROP_FOCUS] = 0  # as after it has been unplugged
        bench.move(bench.world.place)
        with Scanner.open("cheap", workspace, operator=bench) as scanner:
            scanner.connect()
            began_s = clock.now()
            scan = scanner.capture()
            capture_s, result = clock.now() - began_s, scan.reconstruct(device="cpu")

    info = result.report["capture"]
    assert len(list(scan.folder.glob("frames/pattern_*"))) == 23
    assert exposures_ms[0] <= info["exposure_us"] / 1000 <= exposures_ms[1]
    assert capture_s < 8 or backend == "DIRECTSHOW"

    # The scanner's own retakes must not be what hides a stale frame.
    acquisition = ("nelu3d.drivers", "nelu3d.scanner.acquisition", "nelu3d.scanner.calibrating")
    assert [r.message for r in caplog.records if r.levelno >= logging.WARNING and r.name.startswith(acquisition)] == []

    truth = bench.world.truth()
    errors_mm = (result.depth_mm - truth.depth_mm)[truth.measurable]
    spread_mm = np.nanmedian(np.abs(errors_mm - np.nanmedian(errors_mm)))
    assert np.isfinite(errors_mm).mean() > 0.9
    assert abs(np.nanmedian(errors_mm)) < SCALE  # the whole sphere's distance, which rests on the fitted focal length
    assert spread_mm < 0.06 * SCALE
