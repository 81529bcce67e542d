"""A camera that mirrors or flips its picture gives no mesh."""

from types import SimpleNamespace

import pytest

from nelu3d import Scanner
from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.pipeline import reconstruct
from tests.calibration.prints import Shot
from tests.reconstruction.bench import Bench
from tests.scanner.benches import RIG, ready_to_sweep, small_workspace


def flip_camera(monkeypatch, world, down, across):
    read_out = world.read_out
    monkeypatch.setattr(world, "read_out", lambda *light: read_out(*light)[::down, ::across].copy())


@pytest.mark.parametrize(
    ("down", "across", "with_empty", "said"),
    [(-1, 1, False, "top to bottom"), (-1, 1, True, "top to bottom"), (1, -1, False, "left to right")],
)
def test_a_flipped_scan_is_told_by_the_sensors_grain(
    virtual_calibration, tmp_path, monkeypatch, down, across, with_empty, said
):
    bench, calibration = Bench(), Calibration.load(virtual_calibration.save(tmp_path / "rig.nelu"))
    flip_camera(monkeypatch, bench.rig, down, across)
    with pytest.raises(Refusal, match=said):
        reconstruct(bench.scan("sphere", with_empty=with_empty), calibration, "preview")


@pytest.mark.parametrize(("down", "across"), [(1, 1), (-1, -1), (1, -1), (-1, 1)])
@pytest.mark.parametrize("kind", ["webcam", "lcd"])
def test_with_a_chessboard_the_projectors_picture_shows_a_mirror(tmp_path, monkeypatch, kind, down, across):
    chessboard = {"board__type": "chessboard", "board__columns": 12, "board__rows": 9, "board__square_mm": 20}
    with Scanner.open(RIG, small_workspace(tmp_path, kind, sweep__warm_up_s=0, **chessboard)) as scanner:
        flip_camera(monkeypatch, scanner.bench, down, across)
        if scanner.profile.has_stage:
            session = ready_to_sweep(scanner)
            monkeypatch.setattr("nelu3d.scanner.calibrating.sweep_session.Sweeper.run", lambda *_: None)
            begin = session.sweep
        else:
            scanner.bench.stand_board()
            begin = scanner.begin_poses().add_pose
        if down == across:  # an upright camera, or one that hangs upside down
            status = begin()
            assert status is None or status.count == 1
        else:
            with pytest.raises(Refusal, match="mirrored"):
                begin()


@pytest.mark.parametrize("said", ["swapped", "negative"])
def test_a_guided_calibration_names_a_board_that_is_not_as_described(tmp_path, monkeypatch, said):
    with Scanner.open(RIG, small_workspace(tmp_path, "webcam", sweep__warm_up_s=0)) as scanner:
        board = scanner.profile.printed_board
        photo = Shot(
            board if said == "negative" else board.model_copy(update={"columns": board.rows, "rows": board.columns})
        ).photo()
        view = SimpleNamespace(corners=None, frame=photo.max() - photo if said == "negative" else photo)
        monkeypatch.setattr("nelu3d.scanner.calibrating.poses.watching.LiveView.of", lambda *_: view)
        scanner.bench.stand_board()
        with pytest.raises(Refusal, match=said):
            scanner.begin_poses().wait_for_pose(patience_s=120)
