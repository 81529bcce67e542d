from datetime import UTC, datetime

import pytest

from nelu3d.core.errors import Refusal
from nelu3d.scanner.workspace.history import ScanRecord, find_frames


def saved_scan(folder, **fields):
    (folder / "frames").mkdir()
    record = ScanRecord(rig="bench", calibration="calibrations/bench", time=datetime.now(UTC), **fields)
    (folder / "scan.json").write_text(record.model_dump_json())
    return folder


def test_a_saved_scan_is_not_taken_for_a_sequence_of_one_frame(tmp_path):
    assert find_frames(tmp_path) == tmp_path
    assert find_frames(saved_scan(tmp_path)) == find_frames(tmp_path / "frames") == tmp_path / "frames"


@pytest.mark.parametrize("part", ["", "frames"])
def test_a_spoiled_scan_is_refused_by_either_of_its_paths(tmp_path, part):
    with pytest.raises(Refusal, match="moved"):
        find_frames(saved_scan(tmp_path, spoiled="The object moved.") / part)
