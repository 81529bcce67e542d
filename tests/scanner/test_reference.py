"""A projector that has changed must stop scans, and nothing but a real check may start them again."""

import shutil

import pytest
from nelu3d.scanner.acquisition import scanning

from nelu3d import OperatorAction, Scanner
from nelu3d.core.errors import Action, Refusal
from nelu3d.core.progress import Progress
from tests.scanner.benches import RIG, calibrated_workspace


@pytest.fixture
def scanner(tmp_path_factory):
    with Scanner.open(RIG, calibrated_workspace(tmp_path_factory)) as opened:
        yield opened


def make_old(scanner):
    kept = scanner.usable_calibration()
    kept.update(begun=kept.state.begun.replace(year=2020))


@pytest.mark.parametrize(
    "fault", [{"projector_shift_mm": 0.3}, {"projector_bump_deg": 1}, {"projector_gamma": 1.6}, {"refocus_mm": -200}]
)
def test_an_ordinary_scan_sees_the_change_on_its_background(scanner, fault):
    scanner.bench.adjust(**fault)
    with pytest.raises(Refusal, match=r"recalibrate.*frames are kept"):
        scanner.capture()
    with pytest.raises(Refusal, match="recalibrate"):
        scanner.workspace.scans()[0].reconstruct()


def test_the_shift_is_given_as_the_error_in_depth_that_it_causes(scanner):
    scanner.bench.adjust(projector_bump_deg=0.01)
    true_mm = 0.01 / 57.3 * (600**2 + 200**2) / 200
    assert scanner.check().drift.shift_mm == pytest.approx(true_mm, rel=0.25)


def test_another_lamp_room_gain_or_object_is_not_drift(scanner):
    scanner.edit_profile({"exposure.gain_db": 1})
    scanner.bench.adjust(brightness=0.9, room_light=0.2, noise=2)
    scanner.bench.place("bowl")
    assert scanner.check().passed


def test_a_failure_outlasts_the_program_and_a_new_empty_scene_cannot_hide_it(scanner):
    scanner.simulate(OperatorAction.CLEAR_BENCH)
    scanner.bench.adjust(projector_shift_mm=1)
    with pytest.raises(Refusal, match=r"have moved by the equivalent of 2\.\d+ mm"):
        scanner.capture_empty()
    scanner.close()
    with Scanner.open(RIG, scanner.workspace) as later:  # whose projector is back in its place
        with pytest.raises(Refusal, match="reference check failed"):
            later.capture()
        assert later.workspace.scans() == []
        assert later.check().passed
        later.capture()


def test_the_board_tells_a_moved_background_from_a_moved_projector(scanner):
    scanner.simulate(OperatorAction.CLEAR_BENCH)
    scanner.bench.adjust(projector_shift_mm=0.4)
    kept = scanner.usable_calibration()
    verification = scanner.verify("board", method="preview")
    position = verification.record.figures[1]
    assert (verification.passed, abs(position.value_mm)) == (False, pytest.approx(0.4 * 3, rel=0.15))
    assert "markers put it" in scanner.standing().failure

    scanner.bench.clear()
    scanning.capture_empty(scanner.photographer, Progress()).write(kept.empty_folder, force=True)
    scanner.bench.adjust(projector_shift_mm=0)  # the projector is now right, and the stored background is not
    assert not scanner.check().passed
    assert scanner.verify("board", method="preview").passed
    assert "capture the empty scene again" in scanner.capture().record.warnings[0]
    scanner.simulate(OperatorAction.CLEAR_BENCH)
    scanner.capture_empty()
    assert (scanner.check().passed, scanner.standing().reminder) == (True, "")


def test_a_check_is_asked_for_until_some_background_confirms_the_calibration(scanner):
    make_old(scanner)
    scanner.bench.stand_board()  # which hides the background
    assert "run the reference check" in scanner.scan(method="preview").report["warnings"][-1]
    with pytest.raises(Refusal, match="Too little of the stored empty scene"):
        scanner.check()
    scanner.simulate(OperatorAction.PLACE_OBJECT)
    assert scanner.capture().record.warnings == []


def test_an_empty_scene_that_nothing_vouches_for_proves_nothing(scanner):
    make_old(scanner)
    shutil.rmtree(scanner.usable_calibration().empty_folder)
    scanner.simulate(OperatorAction.CLEAR_BENCH)
    scanner.capture_empty()
    scanner.check()
    assert scanner.standing().actions == (Action.verify_board,)
