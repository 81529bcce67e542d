from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from nelu3d.profiles.rig import AccuracySettings
from nelu3d.scanner.accuracy.watch import Watch
from nelu3d.scanner.guidance import corrections
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.window.remedies import reworded

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.core.errors import Refusal


@pytest.mark.parametrize("rig", ["bench-2", "/labs/a.b/rig.toml", '"C:\\my rigs\\bench 2.toml"'])
@pytest.mark.parametrize(
    ("notes", "buttons"),
    [
        ("{}", ["Verify the board"]),
        ('{"failure": "It moved."}', ["Recalibrate", "Check now", "Verify the board"]),
        ('{"reference": "outdated"}', ["Capture the empty scene"]),
        ('{"reference": "unproven"}', ["Verify the board"]),
        ('{"failed_artefacts": ["ball-bar"]}', ["Recalibrate", "Verify the ball bar"]),
    ],
)
def test_no_standing_of_a_calibration_sends_the_technician_to_a_terminal(tmp_path, rig, notes, buttons):
    (tmp_path / "checks.json").write_text(notes)
    begun = SimpleNamespace(begun=datetime(2020, 1, 1, tzinfo=UTC))
    kept = SimpleNamespace(folder=tmp_path, empty_folder=tmp_path / "none", state=begun)
    standing = Watch(kept, AccuracySettings(), rig).standing()
    text, named = reworded(standing.failure or standing.reminder)
    assert named == buttons
    assert not [word for word in ("nelu3d", "--", "toml", "bench-2") if word in text]


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Not calibrated. Run: nelu3d calibrate --rig a --resume", "Not calibrated. Press “Resume the calibration”."),
        ("It moved. Calibrate from the start, without --resume.", "It moved. Press “Start again”."),
        ("Run nelu3d doctor, then sweep again.", "Press “Test the rig”, then sweep again."),
        (
            "Go on as they were begun, choose another folder, or replace them with --force.",
            "Press “Reconstruct afresh”.",
        ),
    ],
)
def test_a_command_becomes_its_button(said, shown):
    assert reworded(said) == (shown, [shown.split("“")[1].split("”")[0]])


def test_a_taken_name_is_not_told_to_use_force(tmp_path):
    with pytest.raises(Refusal) as refused:
        Workspace(tmp_path).new_rig_path("virtual-dlp")
    assert reworded(str(refused.value))[0].endswith("Choose another name.")


def test_the_verdict_names_only_the_corrections_that_were_made():
    summary = CalibrationSummary.model_construct(board_bow_mm=0.3, lamp_variation=0.021)
    assert corrections(summary) == {"Board's bow": "0.300 mm", "Lamp's variation": "2.10%"}
