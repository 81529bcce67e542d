from datetime import UTC, datetime

import pytest

from nelu3d.core.errors import Refusal
from nelu3d.core.origin import SCALE_UNVERIFIED
from nelu3d.scanner import offline
from nelu3d.scanner.scanner import Scanner
from nelu3d.scanner.workspace import scan_bin
from nelu3d.scanner.workspace.history import Scan, ScanRecord, find_frames
from nelu3d.scanner.workspace.workspace import Workspace
from tests.scanner.benches import RIG, calibrated_workspace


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


def test_emptying_the_bin_can_be_cut_short_and_leaves_nothing_the_next_time(tmp_path, monkeypatch):
    workspace, folder = Workspace(tmp_path), tmp_path / "scans" / "first"
    folder.mkdir(parents=True)
    scan_bin.move_to_bin(workspace, Scan.open(saved_scan(folder)))

    def killed(_folder):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(scan_bin.shutil, "rmtree", killed)
        with pytest.raises(KeyboardInterrupt):
            scan_bin.empty_bin(workspace)
    assert scan_bin.binned(workspace) == []
    scan_bin.empty_bin(workspace)
    assert list((tmp_path / "bin").iterdir()) == []


def test_emptying_the_bin_deletes_only_what_its_list_shows(tmp_path):
    for name, file in (("holiday", "beach.jpg"), ("damaged", "scan.json")):
        (tmp_path / "bin" / name).mkdir(parents=True)
        (tmp_path / "bin" / name / file).write_text("{")
    assert scan_bin.empty_bin(Workspace(tmp_path)) == 0
    assert len(list(tmp_path.glob("bin/*/*"))) == 2


def test_a_scan_whose_views_are_being_taken_stays_out_of_the_bin(tmp_path_factory):
    workspace = calibrated_workspace(tmp_path_factory)
    with Scanner.open(RIG, workspace) as scanner:
        with scanner.begin_views(2) as session:
            session.capture_placement()
            with pytest.raises(Refusal, match="still being taken"):
                scan_bin.move_to_bin(workspace, session.scan)
        assert scan_bin.is_binned(scan_bin.move_to_bin(workspace, session.scan))


def test_a_passed_ball_bar_ends_the_warning_about_scale(tmp_path_factory, monkeypatch):
    reconstruct = offline.reconstruct

    def unverified(*arguments, **options):
        result = reconstruct(*arguments, **options)
        result.report["warnings"].append(SCALE_UNVERIFIED)
        return result

    monkeypatch.setattr(offline, "reconstruct", unverified)
    with Scanner.open(RIG, calibrated_workspace(tmp_path_factory)) as scanner:
        scan = scanner.capture()
        assert SCALE_UNVERIFIED in scan.reconstruct("preview").report["warnings"]
        assert scanner.verify("ball-bar").passed
    assert SCALE_UNVERIFIED not in scan.reconstruct("preview").report["warnings"]
