"""A calibration and a scan through the real camera, projector and stage drivers together.

The simulated world takes its light from what an X server shows, and its board from a GRBL controller on a pty.
"""

import json
import logging
import time

import numpy as np
import pytest
import tomlkit

from nelu3d import Scanner
from nelu3d.drivers.projector import screen
from nelu3d.drivers.virtual.scenes import SPHERE_RADIUS_MM
from nelu3d.drivers.virtual.sensor import count_levels
from nelu3d.drivers.virtual.world import World
from nelu3d.profiles.virtual import VirtualSettings
from nelu3d.scanner.operators import OperatorAction, Unattended
from tests.drivers.fakes.genicam import FakeCamera
from tests.drivers.fakes.grbl import FakeGrbl
from tests.drivers.x_server import PROJECTOR, two_monitors

BENCH = VirtualSettings(scene="sphere", width=480, height=360, projector_width=640, projector_height=400)
LAG_S = 3 / BENCH.refresh_hz
BLACK_LEVEL, FULL_SCALE = count_levels(BENCH)


class Bench(Unattended):
    """The world between the three devices, and the hands that work in it."""

    def __init__(self, x_server, grbl):
        self.world = World(BENCH)
        self._x_server, self._grbl = x_server, grbl
        self._pictures = [(-np.inf, x_server.projected())]

    def do(self, chore):
        if chore is OperatorAction.MOUNT_BOARD:
            self.world.mount_board()
        elif chore is OperatorAction.CLEAR_BENCH:
            self.world.clear()
        return True

    def read_monitor(self):
        self._pictures = [*self._pictures[-8:], (time.monotonic(), self._x_server.projected())]

    def seen_by_camera(self, exposure_us):
        light = next(picture for sent_s, picture in self._pictures[::-1] if sent_s + LAG_S <= time.monotonic())
        self.world.stage_mm = self._grbl.board_mm
        return self.world.photograph(light, exposure_us, time_s=time.monotonic()) / FULL_SCALE


@pytest.fixture
def rig(monkeypatch, tmp_path):
    size = BENCH.projector_width, BENCH.projector_height
    with two_monitors(tmp_path, size) as x_server, FakeGrbl() as grbl:
        monkeypatch.setenv("DISPLAY", x_server.display)
        bench = Bench(x_server, grbl)

        # Read at each flip: a thread that polled the monitor would add lag of its own on a loaded machine.
        show = screen._Screen.show
        monkeypatch.setattr(screen._Screen, "show", lambda self, image: (show(self, image), bench.read_monitor()))

        # With no trigger, every grab first meets three frames of the picture before.
        camera = FakeCamera(
            bench.seen_by_camera, BENCH.width, BENCH.height, ["Mono12p"], triggers=(), features={"BlackLevel": None}
        )
        camera.kept_frames = 3

        (tmp_path / "lens.json").write_text(json.dumps(bench.world.camera_model.to_json()))
        tables = {
            "camera": camera.plug_in(monkeypatch, tmp_path, black_level=BLACK_LEVEL),
            "stage": grbl.settings(travel_mm=BENCH.travel_mm),
            "board": BENCH.board,
        }
        profile = {name: table.model_dump(mode="json", exclude_none=True) for name, table in tables.items()}
        profile["projector"] = {"driver": "screen", "monitor": PROJECTOR}
        profile["sweep"] = {
            "near_mm": BENCH.near_mm,
            "far_mm": BENCH.far_mm,
            "stops": 7,
            "warm_up_s": 0,
            "intrinsics": str(tmp_path / "lens.json"),
        }
        (tmp_path / "bench.toml").write_text(tomlkit.dumps(profile))
        with Scanner.open(tmp_path / "bench.toml", tmp_path / "home", operator=bench) as scanner:
            yield scanner, bench.world


def fit_sphere(points_mm):
    """Its centre and radius, from |p|^2 = 2 p.c + (r^2 - |c|^2)."""
    design = np.column_stack([2 * points_mm, np.ones(len(points_mm))])
    *centre_mm, rest = np.linalg.lstsq(design, (points_mm**2).sum(axis=1))[0]
    return np.array(centre_mm), np.sqrt(rest + np.square(centre_mm).sum())


def test_projector_lag_and_old_frames_do_not_spoil_the_mesh(rig, caplog):
    scanner, world = rig
    scanner.calibrate(device="cpu")
    world.place()
    result = scanner.scan(device="cpu")

    # The scanner's own retakes must not be what hides a stale frame.
    acquisition = ("nelu3d.drivers", "nelu3d.scanner.acquisition")
    assert [r.message for r in caplog.records if r.levelno >= logging.WARNING and r.name.startswith(acquisition)] == []

    truth = world.truth()

    true_points_mm = (world.camera_model.rays * truth.depth_mm[..., None])[truth.measurable]
    centre_mm, radius_mm = fit_sphere(true_points_mm.astype(float))
    assert radius_mm == pytest.approx(SPHERE_RADIUS_MM, abs=0.01)

    # The stand and the table are in the empty scene, so next to nothing may lie outside the sphere's outline.
    columns, rows = np.rint(world.camera_model.project(result.mesh.vertices_mm)).astype(int).T
    vertices_mm = result.mesh.vertices_mm[np.isfinite(truth.depth_mm[rows, columns])]
    off_sphere_mm = np.abs(np.linalg.norm(vertices_mm - centre_mm, axis=1) - SPHERE_RADIUS_MM)
    assert np.isfinite(result.depth_mm[truth.measurable]).mean() > 0.98
    assert len(result.mesh.triangles) > truth.measurable.sum()
    assert len(vertices_mm) > 0.995 * len(result.mesh.vertices_mm)
    assert np.median(off_sphere_mm) < 0.03
    assert np.percentile(off_sphere_mm, 95) < 0.1
