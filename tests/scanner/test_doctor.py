import pytest

from nelu3d import OperatorAction, Refusal, Scanner
from nelu3d.drivers.virtual.rig import VirtualCamera
from nelu3d.scanner.setup.doctor import examine
from tests.scanner.benches import RIG, small_workspace


def faults(home, kind="dlp", unplugged=(), **changes):
    with Scanner.open(RIG, small_workspace(home, kind, known_intrinsics=False, **changes)) as scanner:
        scanner.simulate(OperatorAction.MOUNT_BOARD)
        for device in unplugged:
            scanner.bench.unplug(device)
        findings = examine(scanner)
        assert not scanner.bench.stage.homed
    return {finding.subject: finding.text for finding in findings if not finding.ok}


@pytest.mark.parametrize("kind", ["dlp", "lcd", "analog", "webcam"])
def test_a_sound_rig_has_no_fault(tmp_path, kind):
    assert faults(tmp_path, kind) == {}


@pytest.mark.parametrize(
    ("kind", "changes", "subject", "fix"),
    [
        ("dlp", {"virtual__lag_frames": 10}, "Lag", "projector.lag_frames = 14"),
        ("dlp", {"virtual__camera_gamma": 1.2}, "Linearity", "gamma"),
        ("analog", {"virtual__camera_gamma": 1.2}, "Linearity", "gamma"),
        ("lcd", {"virtual__dynamic_contrast": 0.2}, "Brightness", "dynamic contrast"),
        ("dlp", {"virtual__brightness": 2}, "Exposure", "iris"),
        ("dlp", {"virtual__flicker": 1, "virtual__room_light": 0.1}, "Flicker", "mains_hz = 50"),
        (
            "lcd",
            {"virtual__flicker": 1, "virtual__room_light": 0.1, "virtual__mains_hz": 60},
            "Flicker",
            "mains_hz = 60",
        ),
        (
            "lcd",
            {"virtual__lamp_drift": 0.008, "virtual__lamp_drift_period_s": 0.4},
            "Flicker",
            "projector is the cause",
        ),
        ("lcd", {"virtual__projector_black": 0.999}, "Light", "does not see"),
    ],
)
def test_each_fault_is_told_from_the_others(tmp_path, kind, changes, subject, fix):
    found = faults(tmp_path, kind, **changes)
    assert list(found) == [subject]
    assert fix in found[subject]


def test_a_camera_that_ignores_its_exposure_is_named_by_doctor_and_by_calibrate(tmp_path, monkeypatch):
    obey = VirtualCamera.set_exposure
    monkeypatch.setattr(VirtualCamera, "set_exposure", lambda camera, asked_us: obey(camera, 12_000) and asked_us)
    assert "ignores its exposure" in faults(tmp_path / "a", "lcd")["Settings"]
    workspace = small_workspace(tmp_path / "b", "lcd")
    with Scanner.open(RIG, workspace) as scanner, pytest.raises(Refusal, match="ignores its exposure"):
        scanner.calibrate()


def test_one_fault_does_not_hide_the_next(tmp_path):
    found = faults(tmp_path, unplugged=["stage"], virtual__lag_frames=10, virtual__camera_gamma=1.3)
    assert list(found) == ["Stage", "Lag", "Linearity"]


def test_an_unplugged_camera_is_a_fault_of_the_camera(tmp_path):
    assert list(faults(tmp_path, unplugged=["camera", "projector", "stage"])) == ["Camera", "Projector", "Stage"]
