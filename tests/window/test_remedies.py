from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from nelu3d.core.calibration_summary import CalibrationSummary
from nelu3d.profiles.rig import AccuracySettings
from nelu3d.scanner.accuracy.drift_monitor import DriftMonitor
from nelu3d.ui.presenters.checks import list_corrections
from nelu3d.ui.window.page import BUTTONS


@pytest.mark.parametrize(
    ("notes", "buttons"),
    [
        ("{}", ["Restore with the board"]),
        ('{"failure": "It moved."}', ["Restore with the board", "Recalibrate", "Check now"]),
        ('{"reference": "outdated"}', ["Restore with the board"]),
        ('{"reference": "unproven"}', ["Restore with the board"]),
        ('{"failed_artefacts": ["ball-bar"]}', ["Recalibrate", "Verify the ball bar"]),
    ],
)
def test_no_status_of_a_calibration_sends_the_technician_to_a_terminal(tmp_path, notes, buttons):
    (tmp_path / "checks.json").write_text(notes)
    begun = SimpleNamespace(begun=datetime(2020, 1, 1, tzinfo=UTC))
    kept = SimpleNamespace(folder=tmp_path, empty_folder=tmp_path / "none", state=begun)
    status = DriftMonitor(kept, AccuracySettings()).status()
    assert [BUTTONS[action] for action in status.actions] == buttons
    assert not [word for word in ("nelu3d", "--", "()") if word in status.failure + status.reminder]


def test_the_verdict_names_only_the_corrections_that_were_made():
    summary = CalibrationSummary.model_construct(board_bow_mm=0.3, lamp_variation=0.021)
    assert list_corrections(summary) == {"Board's bow": "0.300 mm", "Lamp's variation": "2.10%"}
