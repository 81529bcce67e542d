"""Whole calibrations and scans. One real fit is shared; the other calibrations are given its result."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nelu3d import OperatorAction, Scanner
from nelu3d.core.camera import CameraModel
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Cancelled, Refusal
from nelu3d.core.progress import Progress
from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.scanner import offline
from nelu3d.scanner.operators import Terminal
from tests.scanner.benches import RIG, as_real, calibrated_workspace, skip_fitting


@pytest.fixture
def workspace(tmp_path_factory):
    return calibrated_workspace(tmp_path_factory)


@pytest.fixture
def scanner(workspace):
    with Scanner.open(RIG, workspace) as opened:
        yield opened


@pytest.fixture
def _quick_calibrations(workspace, monkeypatch, tmp_path_factory):
    skip_fitting(monkeypatch, tmp_path_factory)
    workspace.edit_rig(RIG, {"sweep.stops": 5})


@pytest.mark.parametrize(
    ("change", "named"), [({"patterns.stripes": 60}, "pattern set"), ({"virtual.baseline_mm": 180.0}, "baseline")]
)
def test_a_saved_scan_is_refused_by_the_calibration_of_another_rig(workspace, tmp_path, change, named):
    calibration = workspace.calibrations(RIG).active().file
    workspace.edit_rig(RIG, change)
    with Scanner.open(RIG, workspace) as other, other.guard.looking(None):
        other.photographer.take(Progress()).capture.write(tmp_path / "scan")
    with pytest.raises(Refusal, match=f"not taken with the rig.*{named}"):
        offline.reconstruct(tmp_path / "scan", calibration)


def test_a_scan_with_a_lagging_projector_has_the_true_shape_and_no_table(scanner):
    scanner.bench.adjust(lag_frames=9)
    scanner.bench.unplug("stage")
    result = scanner.scan(part="pawn", method="preview")
    truth = scanner.bench.truth()
    errors_mm = np.abs(result.depth_mm - truth.depth_mm)[truth.measurable]
    assert np.nanmean(errors_mm) < 0.5
    assert np.isfinite(errors_mm).mean() > 0.8
    assert np.isnan(truth.depth_mm[np.isfinite(result.depth_mm)]).mean() < 0.1
    assert result.report["capture"]["part"] == "pawn"


def test_frames_are_saved_before_a_reconstruction_that_fails(scanner, monkeypatch):
    monkeypatch.setattr(offline, "reconstruct", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        scanner.scan(note="kept")
    (scan,) = scanner.workspace.scans()
    capture = Capture.read(scan.frames_folder)
    assert (len(capture.patterns), len(capture.empty.patterns), capture.info.note) == (23, 23, "kept")
    assert (scan.has_result, scan.thumbnail.exists()) == (False, True)


def test_a_moving_object_gives_no_mesh_but_keeps_its_frames(scanner, monkeypatch):
    bench, grab = scanner.bench, scanner.bench.camera.grab
    scanner.simulate(OperatorAction.MOUNT_BOARD)

    def creep_and_grab(progress):
        bench.stage_mm += 0 if bench.projector._timeline[-1][1].any() else 0.4
        return grab(progress)

    monkeypatch.setattr(bench.camera, "grab", creep_and_grab)
    with pytest.raises(Refusal, match=r"moved during the capture.*kept in"):
        scanner.scan()
    with pytest.raises(Refusal, match="moved during the capture"):
        scanner.workspace.scans()[0].reconstruct()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"patterns.stripes": 50}, "pattern set"),
        ({"virtual.bits": 8}, "pixel format was Mono12 and is now Mono8"),
        ({"virtual.width": 480}, "region was 400 x 300"),
        ({"virtual.refresh_hz": 50}, "projector was 640 x 400 at 60 Hz"),
        ({"virtual.baseline_mm": 210}, "baseline"),
    ],
)
def test_a_stale_calibration_is_not_used(scanner, changes, message):
    scanner.edit_profile(changes)
    with pytest.raises(Refusal, match=f"stale.*{message}"):
        scanner.capture()
    assert scanner.workspace.scans() == []


def test_exposure_and_gain_do_not_make_it_stale(scanner):
    scanner.edit_profile({"exposure.gain_db": 1, "exposure.exposure_us": 16667})
    info = Capture.read(scanner.capture().frames_folder).info
    assert (info.gain_db, info.exposure_us) == (1, 16667)


@pytest.mark.usefixtures("_quick_calibrations")
def test_a_failed_calibration_never_becomes_active_and_needs_no_new_sweep(scanner, monkeypatch):
    first, old_scan = scanner.usable_calibration(), scanner.capture()

    def refuse(*_, **__):
        raise Refusal("The board was printed at 97%.")

    with monkeypatch.context() as patch:
        patch.setattr(offline, "fit", refuse)
        with pytest.raises(Refusal, match="97%"):
            scanner.calibrate()
    failed = scanner.calibrations.unfinished()
    with pytest.raises(Refusal, match="no finished calibration"):
        scanner.calibrations.activate(failed.name)
    assert scanner.usable_calibration() == first

    scanner.edit_profile({"board": scanner.profile.printed_board.model_dump() | {"measured_width_mm": 232.8}})
    tasks = set()
    scanner.calibrate(resume=True, progress=Progress(lambda step: tasks.add(step.task)))
    assert "Sweeping" not in tasks
    assert json.loads((failed.sweep_folder / "board.json").read_text())["measured_width_mm"] == 232.8
    assert scanner.usable_calibration() == failed
    assert scanner.workspace.scan(old_scan.name).calibration_file == first.file
    scanner.calibrations.activate(first.name)
    assert scanner.usable_calibration() == first
    with pytest.raises(Refusal, match="no unfinished"):
        scanner.calibrate(resume=True)


@pytest.mark.usefixtures("_quick_calibrations")
def test_a_person_at_a_terminal_is_led_through_it_all(workspace, monkeypatch, capsys):
    bench, asked = VirtualRig(workspace.rig(RIG).read().virtual), []
    positions = iter(["", "far", "999", "30,0 mm", "", "120", ""])

    def person(question):
        asked.append(question)
        if question.startswith(OperatorAction.HOLD_BOARD):
            bench.hold_board(len(asked))
        elif question.startswith(OperatorAction.MOUNT_BOARD):
            assert not bench.stage.homed
            bench.mount_board()
        elif question.startswith("Prop the board"):
            bench.prop_board((200, 150), 0, 0, 22)
        elif question.startswith(OperatorAction.CLEAR_BENCH) and asked.count(question) > 1:  # forgotten the first time
            assert bench.stage.position_mm() == 150
            bench.clear()
        return next(positions) if question.startswith("Type") else "y"

    monkeypatch.setattr("builtins.input", person)
    monkeypatch.setattr(
        type(workspace.rig(RIG).read()), "ends_mm", property(lambda p: (p.sweep.near_mm, p.sweep.far_mm))
    )
    with Scanner.open(RIG, workspace, operator=Terminal(), devices=as_real(bench)) as scanner:
        scanner.calibrate()
        kept = scanner.usable_calibration()
        with pytest.raises(Refusal, match="agreed"):
            scanner.park()
    assert kept.state.positions_mm == [30, 52.5, 75, 97.5, 120]
    assert kept.empty().info.reference_for == kept.summary.id
    assert "still in view" in capsys.readouterr().out


def test_nobody_at_the_terminal_is_told_how_to_do_without_views(workspace, monkeypatch):
    def nobody(question):
        raise EOFError

    monkeypatch.setattr("builtins.input", nobody)
    bench = VirtualRig(workspace.rig(RIG).read().virtual)
    with (
        Scanner.open(RIG, workspace, operator=Terminal(yes=True), devices=as_real(bench)) as scanner,
        pytest.raises(Refusal, match=r"sweep\.intrinsics"),
    ):
        scanner.calibrate()
    assert not bench.stage.homed


def test_the_next_object_is_captured_while_the_last_is_reconstructed(scanner):
    begun, captured = threading.Event(), threading.Event()
    progress = Progress(lambda _: (begun.set(), captured.wait(300)))
    with ThreadPoolExecutor(1) as queue:
        job = queue.submit(scanner.capture(part="Zahnrad Ø5", operator="Ana").reconstruct, "sdf", progress)
        job.add_done_callback(lambda _: begun.set())
        assert begun.wait(300)
        second = scanner.capture(part="../pawn", note="second try")
        progress.cancel()
        captured.set()
        with pytest.raises(Cancelled):
            job.result()
    found = scanner.workspace.scans
    assert [scan.record.part for scan in found()] == ["../pawn", "Zahnrad Ø5"]
    assert (found("TRY pawn"), len(found("ø5 ana")), found("ana second")) == ([second], 1, [])
    assert not any(scan.has_result for scan in found())


@pytest.mark.usefixtures("_quick_calibrations")
def test_a_damaged_calibration_does_not_block_the_next_which_learns_the_lag(scanner):
    (scanner.usable_calibration().folder / "state.json").write_bytes(b"")
    scanner.edit_profile({"virtual.lag_frames": 10})
    assert scanner.calibrations.unfinished() is None
    scanner.calibrate()
    scanner.close()
    with Scanner.open(RIG, scanner.workspace) as later:
        later.capture()
    assert "WARNING" not in later.log_file.read_text("utf-8")


def test_two_programs_cannot_hold_one_rig(scanner):
    with pytest.raises(Refusal, match="Another program"):
        Scanner.open(scanner.file.path, scanner.workspace)
    scanner.close()
    Scanner.open(RIG, scanner.workspace).close()


def test_guided_views_find_the_focal_length_to_three_parts_in_ten_thousand(scanner):
    found = CameraModel.from_json(scanner.usable_calibration().summary.camera)
    assert found.focal_px == pytest.approx(scanner.bench.camera_model.focal_px, rel=3e-4)
