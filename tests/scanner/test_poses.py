"""Calibrating with no stage, through a webcam. The fit is left out: only the photographs are judged."""

import numpy as np
import pytest

from nelu3d import Scanner, Workspace
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.sweep import Sweep
from nelu3d.scanner.calibrating.guided import take_poses
from tests.scanner.benches import RIG, small_workspace


@pytest.fixture
def scanner(tmp_path):
    workspace = small_workspace(tmp_path, "webcam", known_intrinsics=False, sweep__warm_up_s=0)
    with Scanner.open(RIG, workspace) as opened:
        yield opened


def add_target(scanner, session):
    scanner.simulate(session.poses().target.placement)
    return session.add_pose()


def test_following_the_instructions_covers_the_volume_and_ends(scanner, monkeypatch):
    session, told, depths_mm = scanner.begin_poses(), [], []
    monkeypatch.setattr(session, "wait_for_pose", lambda _: depths_mm.append(scanner.bench.truth().depth_mm) or True)
    monkeypatch.setattr(scanner.operator, "tell", told.append)
    take_poses(scanner, session, Progress())
    sweep = Sweep.open(session.kept.sweep_folder)
    assert 10 <= len(sweep.stops) <= 16
    assert (sweep.camera, sweep.stops[0].position_mm) == (None, None)
    middle = np.array(depths_mm)[:, 60:240, 80:320]
    assert np.percentile(np.nanmin(middle, 0), 95) < 570
    assert np.percentile(np.nanmax(middle, 0), 5) > 630
    assert any("mm nearer to the camera" in text for text in told)


def test_the_outline_is_where_the_board_is_asked_to_stand(scanner):
    session = scanner.begin_poses()
    target = add_target(scanner, session).target
    taken = add_target(scanner, session).coverage.outlines_px[-1]
    assert np.abs(taken - target.outline_px).max() < 25


def test_a_pose_is_taken_only_once_the_board_is_still_and_elsewhere(scanner):
    session = scanner.begin_poses()
    placement = add_target(scanner, session).target.placement
    assert not session.wait_for_pose(patience_s=2.5)
    assert "taken already" in session.add_pose().rejected
    assert not session.wait_for_pose(patience_s=2.5, on_view=lambda _: scanner.simulate(placement))
    assert session.wait_for_pose(patience_s=2.5)


def test_a_board_that_slips_during_the_capture_is_photographed_again(scanner, monkeypatch):
    session, bench, grab = scanner.begin_poses(), scanner.bench, scanner.bench.camera.grab
    bench.stand_board()
    scanner.auto_expose()
    slips = [0.5]

    def slip_and_grab(progress):
        if slips and not bench.projector._timeline[-1][1].any():
            bench.stage_mm += slips.pop()
        return grab(progress)

    monkeypatch.setattr(bench.camera, "grab", slip_and_grab)
    assert (session.add_pose().count, slips) == (1, [])
    assert "Taking the pose again" in scanner.log_file.read_text("utf-8")


def test_it_resumes_unless_the_rig_was_knocked_meanwhile(scanner):
    scanner.edit_profile({"board": {"columns": 7, "rows": 5, "square_mm": 20, "marker_mm": 15, "border": 0}})
    first = add_target(scanner, scanner.begin_poses())
    resumed = scanner.begin_poses(resume=True)
    assert resumed.poses().target.placement == first.target.placement
    assert add_target(scanner, resumed).count == 2
    scanner.bench.adjust(projector_bump_deg=0.1)
    with pytest.raises(Refusal, match="has moved since") as refused:
        add_target(scanner, scanner.begin_poses(resume=True))
    assert refused.value.action == Action.restart_calibration


def test_a_rig_with_no_stage_says_so(tmp_path):
    with Scanner.open("virtual-webcam", Workspace(tmp_path)) as scanner:
        assert [state.name for state in scanner.connect()] == ["camera", "projector"]
        for needs_one in (scanner.begin_calibration, scanner.park, scanner.position_mm):
            with pytest.raises(Refusal, match="no stage"):
                needs_one()
