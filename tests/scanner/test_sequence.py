import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.sequence import error_mm, loopback_cluster, record_scenes
from nelu3d.core.capture import Capture
from nelu3d.core.errors import Cancelled, Refusal
from nelu3d.core.progress import Progress
from nelu3d.core.result import Result
from nelu3d.reconstruction.field.calibration import Calibration
from nelu3d.reconstruction.sequence.optical_flow import Flow
from nelu3d.reconstruction.sequence.warm_start import Follower, LostTrack
from nelu3d.reconstruction.settings import Method
from nelu3d.scanner import offline
from nelu3d.scanner.sequence import solving
from nelu3d.scanner.sequence.folder import frame_folders
from nelu3d.scanner.sequence.solving import reconstruct_sequence
from nelu3d.ui.cli import run
from tests.scanner.test_docs import examples

FRAMES, FROZEN, SCENES = 5, 3, ("beam", "falling")
NAMES = [f"{number:05d}" for number in range(FRAMES)]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return record_scenes(tmp_path_factory.mktemp("Szenen ü"), 360, FRAMES, [FROZEN], SCENES)


@pytest.fixture
def burst(made, tmp_path):
    return shutil.copytree(made[1]["falling"].burst, tmp_path / "burst")


@pytest.fixture
def solve(made, burst, tmp_path, monkeypatch):
    monkeypatch.setattr(solving, "RUN_FRAMES", 3)

    def solve(out="out", **options):
        return reconstruct_sequence(burst, made[0], tmp_path / out, **{"method": "preview", "device": "cpu"} | options)

    return solve


def notes(folder):
    return [json.loads(path.read_bytes())["sequence"] for path in sorted(folder.glob("*/report.json"))]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rms_mm(result, truth):
    return np.sqrt(np.nanmean(error_mm(result, truth) ** 2))


@pytest.mark.parametrize("scene", SCENES)
def test_a_warm_frame_is_about_as_good_as_a_still_scan(made, scene, tmp_path):
    calibration, recording = made[0], made[1][scene]
    outcome = reconstruct_sequence(recording.burst, calibration, tmp_path, device="cpu")
    assert (outcome.failed, outcome.solved) == ({}, NAMES)
    assert [note["start"] for note in notes(tmp_path)] == ["cold"] + ["warm"] * (FRAMES - 1)
    warm, still = Result.load(tmp_path / NAMES[FROZEN]), offline.reconstruct(recording.stills[FROZEN], calibration)
    truth = recording.truths[FROZEN]
    assert rms_mm(warm, truth) < 1.5 * rms_mm(still, truth)
    assert np.isfinite(error_mm(warm, truth)).mean() > 0.9 * np.isfinite(error_mm(still, truth)).mean()
    assert not [warning for warning in warm.report["warnings"] if "recalibrate" in warning]


def test_the_flashs_delay_is_found_in_a_recording_that_does_not_give_it(solve, burst):
    timing = json.loads((burst / "burst.json").read_bytes())
    (burst / "burst.json").unlink()
    found = [note["flash_moved_frames"] for note in notes(solve().folder)]
    assert found == pytest.approx([timing["flash_delay_us"] / timing["period_us"]] * FRAMES, abs=0.1)


def test_the_sensors_grain_is_judged_before_the_flash_is_warped(solve, burst, monkeypatch):
    def shifted(flow, capture, share, warp=Flow.warp_flash):  # as when the whole picture moves
        white = np.roll(capture.white, 1, 0)
        white[flow.window] = warp(flow, capture, share).white[flow.window]
        return replace(capture, white=white)

    monkeypatch.setattr(Flow, "warp_flash", shifted)
    assert len(notes(solve(warm=False).folder)) == FRAMES


def test_still_scans_in_one_folder_are_not_taken_for_motion(made, solve, burst):
    shutil.rmtree(burst)
    for name, source in {"a": made[1]["beam"], "b": made[1]["falling"]}.items():
        shutil.copytree(source.stills[FROZEN], burst / name)
    found = notes(solve().folder)
    assert [(note["start"], note["flash_moved_frames"]) for note in found] == [("cold", 0), ("cold", 0)]


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("off_mm", [-36, -18, 9, 36])  # the pattern repeats about every 36 mm
def test_a_wrong_surface_is_not_carried_forward(made, scene, off_mm):
    recording = made[1][scene]
    follower, truth = Follower(Calibration.load(made[0]), Method.sdf, "cpu", False), recording.truths[FROZEN]
    wrong_mm = np.where(truth.measurable, truth.depth_mm + off_mm, np.nan).astype(np.float32)
    try:
        result = follower.follow(Capture.read(recording.stills[FROZEN]), wrong_mm)
    except LostTrack:
        return
    assert np.nanmax(np.abs(error_mm(result, truth))) < 5


def test_new_surface_asks_for_a_cold_solve_but_only_once(made):
    recording = made[1]["beam"]
    follower, capture = (
        Follower(Calibration.load(made[0]), Method.sdf, "cpu", False),
        Capture.read(recording.stills[FROZEN]),
    )
    part_mm = recording.truths[FROZEN].depth_mm.astype(np.float32)
    part_mm[:, 220:] = np.nan
    with pytest.raises(LostTrack, match="new surface"):
        follower.follow(capture, part_mm)
    assert np.isnan(follower.follow(capture, part_mm).depth_mm[:, 235:]).all()


def test_a_leap_to_another_scene_is_solved_cold(made, solve, burst):
    for name in NAMES[2:]:
        shutil.rmtree(burst / name)
    for name in NAMES[2:4]:
        shutil.copytree(made[1]["beam"].burst / name, burst / name)
    found = notes(solve().folder)
    assert [note["start"] for note in found[:3]] == ["cold", "warm", "cold"]
    assert "lost_track" in found[2]


def test_an_interrupted_run_goes_on_to_the_same_results(solve, tmp_path):
    progress = Progress(lambda step: step.done == 2 and progress.cancel())
    with pytest.raises(Cancelled):
        solve(progress=progress)
    kept = tmp_path / "out/00001/mesh.ply"
    written = kept.stat().st_mtime_ns
    assert solve().earlier == 2
    assert kept.stat().st_mtime_ns == written
    assert contents(tmp_path / "out") == contents(solve("whole").folder)


def test_results_of_another_recipe_or_burst_are_never_mixed_in(made, solve, burst, tmp_path):
    for name in NAMES[2:]:
        shutil.rmtree(burst / name)
    before = contents(solve().folder)
    other = Calibration.load(made[0])
    replace(other, summary=other.summary.model_copy(update={"id": "other"})).save(tmp_path / "other.nelu")
    with pytest.raises(Refusal, match="another calibration"):
        reconstruct_sequence(burst, tmp_path / "other.nelu", tmp_path / "out", method="preview")
    for options, message in [({"method": "sdf"}, "another method"), ({"extrapolate": True}, "extrapolate")]:
        with pytest.raises(Refusal, match=message):
            solve(**options)
    with pytest.raises(Refusal, match="no device"):
        solve(force=True, device="abacus")
    shutil.copy(made[1]["beam"].burst / "00001/white.png", burst / "00001")
    with pytest.raises(Refusal, match="photographs that are not in this sequence"):
        solve()
    assert contents(tmp_path / "out") == before
    shutil.rmtree(burst / "00001")
    shutil.copytree(made[1]["falling"].burst / "00002", burst / "00002")
    assert solve(force=True, warm=False).solved == ["00000", "00002"]
    assert [path.name for path in frame_folders(tmp_path / "out")] == ["00000", "00002"]
    for out in ("burst", ".", "burst/empty"):
        with pytest.raises(Refusal, match=r"holds the photographs|is not a result"):
            solve(out, force=True)


def test_bad_frames_are_reported_and_stop_nothing(made, burst, tmp_path, capsys):
    damaged, sound = burst / "00001/pattern_00.png", (burst / "00001/pattern_00.png").read_bytes()
    damaged.write_bytes(sound[:999])
    (burst / "00004/white.png").unlink()
    command = ["reconstruct", burst, "--calibration", made[0], "--out", tmp_path / "out", "--method", "preview"]
    assert run(list(map(str, command))) == 1
    printed = capsys.readouterr().out
    assert "3 of 5 frames have a result" in printed
    assert f"No result for 00001: {damaged} is cut short" in printed
    assert list(json.loads((tmp_path / "out/sequence.json").read_bytes())["failed"]) == ["00001", "00004"]
    assert [note["start"] for note in notes(tmp_path / "out")] == ["cold", "warm", "warm"]
    damaged.write_bytes(sound)
    shutil.rmtree(burst / "00004")
    assert run(list(map(str, command))) == 0
    assert "4 of 4 frames have a result, 3 of them from an earlier run" in capsys.readouterr().out


def test_a_cluster_that_loses_a_worker_gives_one_machines_results(solve, burst, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(solving, "RUN_FRAMES", 2)
    (burst / "00004/white.png").write_bytes(b"")
    killed = []
    with loopback_cluster(tmp_path, 2) as (address, workers), distributed.Client(address) as watcher:
        watcher.wait_for_workers(2, timeout=120)

        def sleep(seconds):
            if not killed and all(watcher.processing().values()):
                killed.append(workers[0].kill())
            Progress().sleep(seconds)

        progress = Progress()
        monkeypatch.setattr(progress, "sleep", sleep)
        spread = solve("spread", scheduler=address, progress=progress)
    assert killed
    assert list(spread.failed) == ["00004"]
    assert contents(spread.folder) == contents(solve("alone").folder)


def test_a_missing_cluster_is_named_and_nothing_is_written(solve, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    with pytest.raises(Refusal, match="No Dask scheduler answers"):
        solve(scheduler="abacus://127.0.0.1:1")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(Refusal, match=r"nelu3d\[cluster\]"):
        solve(scheduler="tcp://127.0.0.1:1")
    assert not (tmp_path / "out").exists()


def test_the_manuals_example_runs(made, burst, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(made[0], "rig.nelu")
    burst.rename("BURST")
    (code,), names = examples("strobe.md", "python"), {}
    exec(code, names)
    assert names["outcome"].solved == NAMES


def test_the_options_reach_the_engine(made, tmp_path, monkeypatch, capsys):
    def refuse(*arguments, **options):
        raise Refusal(f"{options.get('coordinates')}, {options.get('extrapolate')}")

    monkeypatch.setattr("nelu3d.calibration.fit.fit_sweep", refuse)
    monkeypatch.setattr("nelu3d.reconstruction.pipeline.reconstruct", refuse)
    (sweep := tmp_path / "sweep").mkdir()
    (sweep / "board.json").write_text('{"columns": 12, "rows": 9, "square_mm": 20, "marker_mm": 15}')
    single = ["reconstruct", str(made[1]["beam"].stills[FROZEN]), "--calibration", str(made[0])]
    for command, message in [
        (["fit", str(sweep)], "None, None"),
        (["fit", str(sweep), "--coordinates", "plain"], "plain, None"),
        ([*single, "--extrapolate"], "None, True"),
        ([*single, "--scheduler", "tcp://127.0.0.1:1"], "not a folder of scans"),
    ]:
        assert run([*command, "--out", str(tmp_path / "out")]) == 1
        assert message in capsys.readouterr().err
