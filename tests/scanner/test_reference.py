"""A projector that has moved is followed or stops scans, and no scan passes for checked when it was not."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nelu3d import OperatorAction, Scanner, reconstruct
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.accuracy.drift_monitor import DriftMonitor
from nelu3d.scanner.acquisition import scanning
from tests.scanner.benches import RIG, calibrated_workspace, small_workspace


@pytest.fixture
def scanner(tmp_path_factory):
    with Scanner.open(RIG, calibrated_workspace(tmp_path_factory)) as opened:
        yield opened


def monitor_of(scanner):
    return DriftMonitor(scanner.usable_calibration(), scanner.profile.accuracy)


def adopt_bench_as_reference(scanner):
    """As if the calibration had been made before this backdrop."""
    scanner.bench.clear()
    monitor_of(scanner).note_restored(
        scanning.capture_empty(scanner.photographer, scanner.usable_calibration(), Progress()), tied=True
    )
    scanner.bench.place()


def offset_mm(scanner, result):
    truth = scanner.bench.truth()
    return float(np.nanmedian((result.depth_mm - truth.depth_mm)[truth.measurable]))


def test_a_drifted_projector_is_followed_whatever_its_brightness(scanner):
    undisturbed_mm = offset_mm(scanner, scanner.scan(method="preview"))
    scanner.bench.adjust(projector_bump_deg=0.2, projector_roll_deg=0.2, brightness=0.8, limited_range=True)
    result = scanner.scan(method="preview")
    drift, true_mm = result.report["drift"], 0.2 / 57.3 * (600**2 + 200**2) / 200
    assert (drift["checked"], drift["corrected"], result.report["warnings"]) == (True, True, [])
    assert drift["shift_mm"] == pytest.approx(true_mm, rel=0.05)
    assert offset_mm(scanner, result) == pytest.approx(undisturbed_mm, abs=0.05)
    assert np.isnan(scanner.bench.truth().depth_mm[np.isfinite(result.depth_mm)]).mean() < 0.04  # no stand


@pytest.mark.parametrize("fault", [{"wall_shift_mm": 1}, {"projector_gamma": 1.4}])
def test_what_is_no_movement_of_the_projector_is_not_corrected(scanner, fault):
    scanner.bench.adjust(**fault)
    drift = monitor_of(scanner).measure(scanner.photographer.take(Progress(), adapt=True).capture)
    assert drift.failed or abs(drift.shift_mm) < drift.limit_mm


def test_a_turned_camera_is_not_taken_for_a_turned_projector(scanner):
    capture, matrix = scanner.photographer.take(Progress(), adapt=True).capture, scanner.bench.camera_model.matrix
    warp = matrix @ cv2.Rodrigues(np.radians([0.05, 0.05, 0]))[0] @ np.linalg.inv(matrix)

    def turned(frame):
        return cv2.warpPerspective(frame, warp, frame.shape[::-1], flags=cv2.INTER_LANCZOS4)

    capture = Capture(
        turned(capture.white), tuple(map(turned, capture.patterns)), turned(capture.black), info=capture.info
    )
    assert monitor_of(scanner).measure(capture).failed


def test_one_wall_cannot_determine_a_slide_so_scans_stop_until_it_is_undone(scanner):
    scanner.bench.adjust(backdrop="wall")
    adopt_bench_as_reference(scanner)
    scanner.bench.adjust(projector_shift_mm=0.3)
    with pytest.raises(Refusal, match=r"equivalent of 0\.[6-9]\d mm.*frames are kept") as refused:
        scanner.capture()
    assert refused.value.action == Action.restore
    with pytest.raises(Refusal, match="disagrees with its empty scene"):
        reconstruct(Capture.read(scanner.workspace.scans()[0].frames_folder), scanner.usable_calibration().file)
    scanner.bench.adjust(projector_shift_mm=0)
    with pytest.raises(Refusal, match="reference check failed"):
        scanner.capture()
    assert scanner.check().passed
    scanner.capture()


def test_a_black_backdrop_gets_an_exposure_of_its_own(scanner):
    scanner.bench.adjust(backdrop="dark", noise=4)
    adopt_bench_as_reference(scanner)
    assert scanner.capture().record.warnings == []
    scanner.bench.adjust(projector_bump_deg=0.005)
    drift = scanner.check().drift
    assert drift.failed or drift.motion


def test_another_lamp_room_gain_or_object_is_not_drift(scanner):
    scanner.edit_profile({"exposure.gain_db": 1})
    scanner.bench.adjust(brightness=0.5, room_light=0.2, noise=2)
    scanner.bench.place("bowl")
    assert scanner.check().drift.verdict == "steady"


def test_one_late_frame_is_retaken_and_blocks_nothing(scanner, monkeypatch):
    take, spoiled = scanner.photographer.take, []

    def once_blended(*arguments, **options):
        taken = take(*arguments, **options)
        if spoiled:
            return taken
        spoiled.append(late := (taken.repeated + 1) % 3)
        patterns = list(taken.capture.patterns)
        patterns[late] = patterns[late] // 2 + patterns[late - 1] // 2
        return replace(taken, capture=replace(taken.capture, patterns=tuple(patterns)))

    scanner.auto_expose()
    monkeypatch.setattr(scanner.photographer, "take", once_blended)
    assert (scanner.capture().record.warnings, scanner.standing().failure) == ([], "")
    assert "no longer the same" in scanner.log_file.read_text("utf-8")


def test_a_scan_that_hides_the_backdrop_says_that_it_was_not_checked(scanner):
    scanner.bench.stage_mm = 25
    scanner.bench.mount_board()
    report = scanner.scan(method="preview").report
    assert (report["drift"]["checked"], report["simulated"]) == (False, True)
    assert "Not checked for drift" in report["warnings"][-1]
    with pytest.raises(Refusal, match="Too little of the stored empty scene"):
        scanner.check()


def test_a_new_empty_scene_cannot_hide_a_drift(scanner):
    scanner.simulate(OperatorAction.CLEAR_BENCH)
    scanner.capture_empty()
    assert scanner.check().passed
    scanner.bench.adjust(projector_bump_deg=0.02)
    with pytest.raises(Refusal, match="would hide"):
        scanner.capture_empty()


@pytest.mark.parametrize(
    ("stops_show_backdrop", "bump_deg", "outcome"),
    [(True, 0, "checked"), (True, 0.02, "refused"), (False, 0.02, "unchecked")],
)
def test_only_the_sweep_vouches_for_an_empty_scene(scanner, stops_show_backdrop, bump_deg, outcome):
    kept = scanner.usable_calibration()
    for stop in kept.sweep_folder.glob("000") if stops_show_backdrop else ():
        shutil.rmtree(stop)
        scanner.photographer.take(Progress(), adapt=True).capture.write(stop)
    scanner.bench.adjust(projector_bump_deg=bump_deg)
    scanner.bench.clear()
    scanning.capture_empty(scanner.photographer, scanner.usable_calibration(), Progress()).write(
        kept.empty_folder, force=True
    )  # as version 0.1 did
    try:
        found = "unchecked" if scanner.capture().record.warnings else "checked"
    except Refusal:
        found = "refused"
    assert found == outcome
    assert scanner.check().passed == (outcome == "checked")


def test_two_poses_restore_a_bumped_calibration(scanner):
    before, undisturbed_mm = scanner.usable_calibration(), offset_mm(scanner, scanner.scan(method="preview"))
    scanner.bench.adjust(projector_bump_deg=2, projector_shift_mm=-8, projector_tilt_deg=0.5)
    assert "restored" in scanner.restore()
    after, result = scanner.usable_calibration(), scanner.scan(method="preview")
    assert (after.summary.restored_from, len(list(after.folder.glob("poses/*")))) == (before.summary.id, 2)
    assert (result.report["drift"]["checked"], result.report["drift"]["corrected"]) == (True, False)
    assert offset_mm(scanner, result) == pytest.approx(undisturbed_mm, abs=0.04)


def test_with_no_backdrop_a_card_is_asked_for_and_then_checks_scans(scanner):
    kept = scanner.usable_calibration()
    shutil.rmtree(kept.empty_folder)
    scanner.bench.adjust(backdrop="none")
    session, actions = scanner.begin_restore(), []
    while not session.done:
        actions.append(session.action)
        scanner.simulate(session.action)
        session.step()
    assert (OperatorAction.FIX_CARD in actions, session.kept) == (True, kept)
    scanner.bench.place()
    assert scanner.check().passed
    scanner.bench.adjust(projector_bump_deg=0.01)
    assert not scanner.check().passed


def test_the_board_tells_a_moved_background_from_a_moved_projector(scanner):
    scanner.bench.adjust(backdrop="wall")
    adopt_bench_as_reference(scanner)
    scanner.bench.adjust(wall_shift_mm=1)
    assert not scanner.check().passed
    verification = scanner.verify("board", serial="B-7", method="preview")
    assert (verification.passed, verification.record.serial, verification.record.simulated) == (True, "B-7", True)
    (warning,) = scanner.capture().record.warnings
    assert warning.startswith("Not checked for drift: the background has moved")


def test_noise_on_a_black_backdrop_is_not_drift_and_hides_no_bump(tmp_path):
    with Scanner.open(RIG, small_workspace(tmp_path, "analog", virtual__backdrop="dark")) as scanner:
        scanner.calibrate()
        scanner.bench.place()

        def judge_one_exposure():  # as a burst does
            return monitor_of(scanner).measure(scanner.photographer.take(Progress(), adapt=True).capture)

        assert not judge_one_exposure().failed
        assert scanner.scan(method="preview").report["drift"]["checked"]
        scanner.bench.adjust(projector_bump_deg=0.03)
        assert judge_one_exposure().failed


def test_a_webcams_tone_curve_is_taken_neither_for_a_new_scene_nor_for_a_new_gamma(tmp_path):
    with Scanner.open(RIG, small_workspace(tmp_path, "lcd", virtual__webcam=True, patterns__finer=False)) as scanner:
        scanner.calibrate()
        scanner.bench.place()
        result, truth = scanner.scan(method="preview"), scanner.bench.truth()
        scanner.bench.place("flat")  # all of it is brighter than the board was
        scanner.bench.adjust(projector_gamma=2.2)  # from 2.4; a change of up to 12% is corrected
        assert np.isfinite(scanner.scan(method="preview").depth_mm[scanner.bench.truth().measurable]).mean() > 0.9
    assert result.report["left_out"]["in the empty scene"] > result.report["left_out"]["ambiguous"]
    assert np.isfinite(result.depth_mm[truth.measurable]).mean() > 0.9
