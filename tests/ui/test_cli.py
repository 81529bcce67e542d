"""The commands as a technician types them."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nelu3d import Scanner, Workspace
from nelu3d.core.errors import Refusal
from nelu3d.core.views import read_labels
from nelu3d.drivers.virtual.rig import VirtualTurntable
from nelu3d.scanner.setup import demo
from nelu3d.scanner.turning.merging import BackgroundSolver
from nelu3d.scanner.workspace.kept_bursts import KeptBurst
from nelu3d.ui import cli, viewer
from tests.drivers.fakes.webcam import FakeWebcam
from tests.scanner.benches import RIG, SMALL, calibrated_workspace, skip_fitting, small_workspace
from tests.scanner.test_docs import examples
from tests.stored.workspaces import stored_workspace

ROOT = Path(__file__).parents[2]


@pytest.fixture
def nelu3d(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and returns its status and what it printed. `typed` are the answers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NELU3D_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GENICAM_GENTL64_PATH", "")
    monkeypatch.delenv("DISPLAY", raising=False)

    def run(command, *more, typed=()):
        answers = list(typed)

        def keyboard(prompt):
            print(prompt)
            if not answers:
                raise EOFError
            return answers.pop(0)

        monkeypatch.setattr("builtins.input", keyboard)
        status = cli.run([*command.split(), *map(str, more)])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def calibrated(nelu3d, tmp_path_factory, monkeypatch):
    workspace = calibrated_workspace(tmp_path_factory)
    monkeypatch.setenv("NELU3D_HOME", str(workspace.home))
    return workspace


def run_without(modules, *arguments):
    """In a fresh process, in which these modules cannot be imported."""
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); from nelu3d.ui.cli import main; main()"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_help_imports_nothing_heavy():
    run = run_without(["numpy", "pydantic", "torch", "cv2", "rich.console", "nelu3d.scanner"], "--help")
    assert (run.returncode, run.stderr) == (0, "")
    assert "reconstruct" in run.stdout


def test_fit_and_reconstruct_run_on_a_bare_server(calibrated, tmp_path):
    kept = calibrated.calibrations(RIG).active()
    absent = ["nelu3d.drivers", "nelu3d.profiles", "open3d", "pyglet", "harvesters", "serial", "matplotlib"]
    (kept.sweep_folder / "board.json").unlink()  # a whole fit is slow, and a refusal comes after all of its imports
    run = run_without(absent, "fit", kept.sweep_folder, "--out", tmp_path / "again.nelu")
    assert (run.returncode, run.stderr[:7]) == (1, "Error: ")
    assert "board.json" in run.stderr
    options = ["--calibration", kept.file, "--out", tmp_path / "result"]
    run = run_without(absent, "reconstruct", kept.sweep_folder / "003", *options)
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "result" / "mesh.ply").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nowhere --out c.nelu", "no sweep folder"),
        ("fit photos --out photos/white.png --force", "is not a calibration"),
        ("fit photos --out photos --force", "is a folder"),
        ("reconstruct photos --calibration [bold]c --out r", "no calibration file at [bold]c"),
        ("reconstruct photos --calibration c --out photos --force", "is not a result"),
        ("scan --rig virtual-dlp --out photos", "is not a result"),
        ("demo --out photos", "is not a merged object"),
        ("scan --rig virtual-dlp", "nelu3d calibrate --rig virtual-dlp"),
        ("scan --rig virtual-dpl", "Did you mean virtual-dlp?"),
        ("scan --rig lcd", "nelu3d rig new NAME"),
        ("calibrate --rig virtual-dlp", "add --yes"),
        ("calibrate --rig virtual-dlp --yes --resume", "no unfinished calibration"),
        ("verify --rig virtual-dlp --out photos --force", "one PDF file"),
        ("verify --rig virtual-dlp --artefact cube", "Choose from"),
        ("verify --rig virtual-dlp --artefact flat --diameter-mm 30", "has no diameter"),
        ("verify --rig virtual-dlp --spacing-mm -1,5", "accuracy.ball_spacing_mm"),
        ("verify --rig virtual-dlp --spacing-mm nan", "accuracy.ball_spacing_mm"),
        ("check --rig virtual-dlp", "has not been calibrated"),
        ("scan --rig virtual-analog --rate-hz 50", "--frames"),
        ("scan --rig virtual-dlp --placements 2", "Give it with --views"),
        ("scan --rig virtual-dlp --views 8 --frames 5", "not for a whole object"),
        ("scan --rig virtual-dlp --resume", "not an unfinished whole object"),
        ("rig new bench", "--template"),
        ("rig edit virtual-dlp sweep.stops", "table.key=value"),
        ("rig use virtual-dlp yesterday", "no finished calibration"),
        ("scans redo ../photos", "no scan named"),
        ("patterns save --rig virtual-dlp --out photos --force", "is not a set of patterns"),
        ("patterns save --rig virtual-dlp --out p --size 1920", "not a size"),
        ("board --out photos --force", "is a folder"),
        ("view photos", "not a result"),
        ("import lookup3d nowhere --out s", "nowhere"),
    ],
)
def test_a_refusal_ends_with_its_cause_and_leaves_no_output(nelu3d, tmp_path, command, message):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "white.png").write_text("precious")
    status, printed = nelu3d(command)
    assert status == 1
    assert printed.splitlines()[-1].startswith("Error: ")
    assert message in printed.splitlines()[-1]
    left = {path.name for path in tmp_path.rglob("*") if path.is_file() and path.suffix not in (".log", ".lock")}
    assert left == {"white.png"}
    assert (tmp_path / "photos" / "white.png").read_text() == "precious"


def test_a_new_rig_takes_its_answers_and_doctor_lists_every_missing_device(nelu3d, tmp_path):
    answers = ["2", "2", "7", "2", "2", "2", "far", "150 mm", "0,047625"]  # DLP; later; 60 Hz; above; Zaber; lengths
    assert nelu3d("rig new bench-2", f"stage.port={tmp_path / 'absent'}", typed=answers)[0] == 0
    profile = Workspace().rig("bench-2").read()
    assert (profile.patterns.angle_deg, profile.exposure.mains_hz, profile.is_dlp) == (90, 60, True)
    assert (profile.stage.travel_mm, profile.stage.microstep_um) == (150, 0.047625)
    assert nelu3d("rig edit bench-2 camera.serial=007 sweep.stops=19")[0] == 0
    assert 'serial = "007"' in nelu3d("rig show bench-2")[1]
    assert re.search(r"bench-2 +none +A DLP", nelu3d("rig list")[1])
    status, printed = nelu3d("doctor --rig bench-2")
    assert (status, re.findall(r"FAULT +(\w+)", printed)) == (1, ["Camera", "Projector", "Stage"])


def test_a_stage_named_on_the_command_line_is_asked_only_for_what_it_still_needs(nelu3d):
    settings = "stage.driver=zaber stage.port=COM9 stage.travel_mm=75 patterns.angle_deg=90 exposure.mains_hz=0"
    settings += " camera.serial=007"
    status, printed = nelu3d(f"rig new bench --template lcd {settings}", typed=["-1", "0.5"])
    stage = Workspace().rig("bench").read().stage
    assert (status, "Which stage" in printed, stage.travel_mm, stage.microstep_um) == (0, False, 75, 0.5)


def test_the_cheapest_rig_offers_each_webcam_by_name_and_a_watched_folder(nelu3d, tmp_path, monkeypatch):
    FakeWebcam(None, None, (64, 48)).plug_in(monkeypatch, names=("Integrated Camera", "C920"))
    status, printed = nelu3d("rig new cheap --template webcam", typed=["2"])
    profile = Workspace().rig("cheap").read()
    assert (status, profile.camera.driver, profile.camera.name, profile.stage) == (0, "usb", "C920", None)
    assert "1  Integrated Camera (USB" in printed

    answers = ["3", "", '"my photos"', "gphoto2 --capture-image-and-download", "1", "1", "6", "4"]
    assert nelu3d("rig new dslr --template lcd", typed=answers)[0] == 0
    profile = Workspace().rig("dslr").read()
    assert (profile.camera.folder, profile.camera.command) == (tmp_path / "my photos", answers[3])
    assert (profile.stage, profile.turntable.driver) == (None, "manual")


def test_a_damaged_calibration_does_not_hide_the_rig(nelu3d, tmp_path):
    kept = stored_workspace(tmp_path / "home").calibrations(RIG).active()
    kept.file.write_bytes(b"")
    status, printed = nelu3d(f"rig show {RIG}")
    assert (status, kept.name in printed, "damaged" in printed, "[exposure]" in printed) == (0, True, True, False)


def test_the_manual_leads_from_nothing_to_a_scan(nelu3d, tmp_path, tmp_path_factory, monkeypatch):
    skip_fitting(monkeypatch, tmp_path_factory)
    (example,) = examples("command-line.md", "sh")
    new, *later = (shlex.split(line, comments=True)[1:] for line in example.splitlines())
    small = [f"{key}={value}" for key, value in (SMALL | {"sweep.stops": 5}).items()]
    for words in [[*new, "--template", "virtual-dlp", *small], *later]:
        status, printed = nelu3d("", *words, typed=["y", "n"])
        assert status == 0, printed
    assert (tmp_path / "gear-12" / "mesh.ply").exists()


def test_the_manuals_commands_for_profiles_patterns_and_proof_run(nelu3d, calibrated, tmp_path):
    def lines(page):
        return [shlex.split(line, comments=True)[1:] for line in "".join(examples(page, "sh")).splitlines()]

    new, edit, _in_an_editor, show = lines("rigs.md")
    save, optimise, _calibrate = lines("calibration.md")
    on_the_calibrated = [
        [RIG if word == "bench-2" else word for word in line] for line in [*lines("accuracy.md"), save, optimise]
    ]
    for words in [new, edit, show, *on_the_calibrated]:
        status, printed = nelu3d("", *words, typed=[""] * 9)
        assert status == 0, printed
    assert (tmp_path / "report.pdf").exists()
    assert len(calibrated.rig(RIG).read().patterns.files) == 3


def test_a_profile_broken_in_the_editor_is_reported_at_once(nelu3d, tmp_path, monkeypatch):
    (tmp_path / "editor.py").write_text("import sys; open(sys.argv[1], 'a').write('tolerence_mm = 3')")
    monkeypatch.setenv("VISUAL", f'"{sys.executable}" editor.py')
    status, printed = nelu3d("rig edit virtual-lcd")
    assert (status, "Did you mean tolerance_mm?" in printed) == (1, True)
    assert "virtual-dlp" in nelu3d("rig list")[1]


def test_board_and_patterns_write_their_files(nelu3d, tmp_path):
    assert nelu3d("board")[0] == nelu3d("patterns list")[0] == nelu3d("patterns save --rig virtual-lcd --out p")[0] == 0
    assert (tmp_path / "board.pdf").read_bytes().startswith(b"%PDF")
    assert len(list((tmp_path / "p").iterdir())) == 3
    assert nelu3d("patterns optimise --rig virtual-lcd --out o --size 64x48 --disparity-px 16 --count 2 --use")[0] == 0
    assert [path.exists() for path in Workspace().rig("virtual-lcd").read().patterns.files] == [True, True]


def test_a_scan_can_be_found_and_reconstructed_again(nelu3d, calibrated, tmp_path):
    assert nelu3d(f"calibrate --rig {RIG} --empty-only")[0] == 0
    assert nelu3d(f"scan --rig {RIG} --method preview --out first --part", "[red]gear")[0] == 0
    (scan,) = calibrated.scans()
    assert re.search(rf"{scan.name} +mesh +\[red\]gear", nelu3d("scans list GEAR")[1])
    assert nelu3d(f"rig edit {RIG} patterns.stripes=50")[0] == 0
    assert nelu3d(f"scans redo scans/{scan.name}/frames --method lookup --out second")[0] == 0
    assert (tmp_path / "first" / "mesh.ply").exists()
    assert (tmp_path / "second" / "mesh.ply").exists()
    assert "(active)" in nelu3d(f"rig show {RIG}")[1]


def test_a_scan_and_its_redoing_extrapolate_on_request(nelu3d, calibrated, monkeypatch):
    def refuse(*arguments, extrapolate, **options):
        raise Refusal(f"extrapolate is {extrapolate}")

    monkeypatch.setattr("nelu3d.reconstruction.pipeline.reconstruct", refuse)
    assert "extrapolate is True" in nelu3d(f"scan --rig {RIG} --extrapolate")[1]
    (scan,) = calibrated.scans()
    assert "extrapolate is True" in nelu3d(f"scans redo {scan.name} --extrapolate")[1]
    assert "extrapolate is False" in nelu3d(f"scans redo {scan.name}")[1]


def test_verify_passes_the_true_ball_bar_fails_a_wrong_length_and_keeps_the_trend(nelu3d, calibrated, tmp_path):
    status, printed = nelu3d(f"verify --rig {RIG} --out proof.pdf --operator", "$x^$ 李")
    assert (status, "\nPASS. " in printed) == (0, True)
    assert abs(float(re.search(r"Sphere spacing error +(\S+)", printed)[1])) < 0.1
    assert b"/Count 1 " in (tmp_path / "proof.pdf").read_bytes()
    status, printed = nelu3d(f"verify --rig {RIG} --spacing-mm 140.6")
    assert (status, re.findall(r"FAIL +(\w+ \w+)", printed)) == (3, ["Sphere spacing"])
    assert re.findall(r"(\w+) +ball-bar", nelu3d(f"verify --rig {RIG} --trend")[1]) == ["PASS", "FAIL"]
    with Scanner.open(RIG, calibrated) as scanner:
        assert "verification with the ball-bar failed" in scanner.capture().record.warnings[0]


def test_a_failed_check_has_its_own_status_and_stops_scans(nelu3d, calibrated):
    assert nelu3d(f"check --rig {RIG}")[0] == 0
    assert nelu3d(f"rig edit {RIG} virtual.projector_bump_deg=2")[0] == 0
    assert nelu3d(f"check --rig {RIG}")[0] == 3
    status, printed = nelu3d(f"scan --rig {RIG}")
    assert (status, f"nelu3d restore --rig {RIG}" in printed, calibrated.scans()) == (1, True, [])
    assert "is restored" in nelu3d(f"restore --rig {RIG}")[1]
    assert nelu3d(f"check --rig {RIG}")[0] == 0


def test_a_burst_is_recorded_with_its_empty_scene_unless_the_projector_has_moved(nelu3d, tmp_path):
    workspace = small_workspace(tmp_path / "home", "analog")
    status, printed = nelu3d(f"calibrate --rig {RIG}", typed=["y", "n"])
    assert (status, printed.count("artefact of known size"), "nelu3d verify" in printed) == (0, 1, True)
    assert nelu3d(f"scan --rig {RIG} --frames 3 --rate-hz 100")[0] == 0
    (burst,) = (workspace.home / "bursts").iterdir()
    assert sorted(path.parent.name for path in burst.glob("*/white.png")) == ["00000", "00001", "00002", "empty"]
    assert [kept.frames for kept in KeptBurst.newest(workspace, 5)] == [3]
    nelu3d(f"rig edit {RIG} virtual.projector_bump_deg=2")
    assert "recalibrate" in nelu3d(f"scan --rig {RIG} --frames 3")[1]


def test_a_whole_object_that_is_interrupted_says_how_to_go_on_and_is_mended(nelu3d, calibrated, monkeypatch):
    def unmerged(*_):
        raise Refusal("The views do not join.")

    turn_to, turns = VirtualTurntable.turn_to, iter(["ok", "ok", "pulled"])

    def turn_or_fail(table, *arguments):
        if next(turns, "ok") == "pulled":
            table.unplug()
        return turn_to(table, *arguments)

    monkeypatch.setattr(VirtualTurntable, "turn_to", turn_or_fail)
    monkeypatch.setattr(BackgroundSolver, "_solve", lambda *_: None)
    monkeypatch.setattr(BackgroundSolver, "merge", unmerged)
    status, printed = nelu3d(f"scan --rig {RIG} --views 3 --part cog")
    assert (status, "2 views so far" in printed, f"nelu3d scan --rig {RIG} --resume" in printed) == (1, True, True)
    assert "3 views so far" in nelu3d(f"scan --rig {RIG} --resume")[1]
    (scan,) = calibrated.scans("cog")
    assert "has no view 7" in nelu3d(f"scans drop {scan.name} 1 7")[1]
    assert "2 views are left" in nelu3d(f"scans drop {scan.name} 1")[1]
    assert "4 views so far" in nelu3d(f"scan --rig {RIG} --add-to {scan.name} --views 2")[1]
    assert "turned over since view 000" in nelu3d(f"scan --rig {RIG} --retake 000")[1]
    assert [label.placement for label in read_labels(scan.views_folder)] == ["1", "1", "2", "2"]


def test_the_demo_prints_its_error_and_survives_a_failed_viewer(nelu3d, tmp_path, tmp_path_factory, monkeypatch):
    def no_vulkan(_):
        raise Refusal("The window needs Vulkan.")

    skip_fitting(monkeypatch, tmp_path_factory)
    monkeypatch.setattr(demo, "SETTINGS", SMALL | {"sweep.stops": 5})
    monkeypatch.setattr(demo, "VIEWS", 4)
    monkeypatch.setattr(viewer, "has_display", lambda: True)
    monkeypatch.setattr(viewer, "show_result", no_vulkan)
    status, printed = nelu3d("demo --out pawn")
    assert (status, "Warning: The window needs Vulkan." in printed) == (0, True)
    assert float(re.search(r"mean error ([\d.]+) mm", printed)[1]) < 0.5
    assert (tmp_path / "pawn" / "solid.ply").exists()
    assert not (tmp_path / "home").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_sweep_says_how_to_go_on_and_frees_the_rig(nelu3d, tmp_path, number):
    workspace = small_workspace(tmp_path / "home", sweep__stops=1000)
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code += "; from nelu3d.ui.cli import main; main()"
    command = [sys.executable, "-c", code, "calibrate", "--rig", RIG, "--yes"]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, env=os.environ) as child:
        try:
            assert "Sweeping...\n" in iter(child.stderr.readline, "")
            assert "Another program" in nelu3d(f"doctor --rig {RIG}")[1]
        finally:
            child.send_signal(number)
        printed = child.stderr.read()
    assert (child.returncode, "Traceback" in printed) == (130, False)
    assert f"nelu3d calibrate --rig {RIG} --resume" in printed
    assert "Stopped: KeyboardInterrupt" in next((workspace.home / "logs").iterdir()).read_text("utf-8")
    assert "--resume" in nelu3d(f"scan --rig {RIG}")[1]


def test_a_comma_that_could_mark_thousands_is_asked_about(nelu3d):
    status, printed = nelu3d("verify --rig virtual-dlp --spacing-mm 1,000")
    assert status == 2
    assert "thousands" in printed
