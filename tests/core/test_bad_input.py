"""Files that are damaged, hostile or not what they were taken for are refused by name, and quickly."""

import json
import struct
import zlib

import cv2
import numpy as np
import pytest

import nelu3d
from nelu3d.core.board import Board
from nelu3d.core.camera_file import read_camera
from nelu3d.core.capture import Capture, CaptureInfo
from nelu3d.core.errors import Refusal
from nelu3d.core.images import read_image
from nelu3d.core.mesh_reading import read_triangles
from nelu3d.core.sweep import Sweep
from nelu3d.profiles.reading import read_profile
from nelu3d.ui import cli
from tests.stored.workspaces import stored_workspace

FRAME = np.random.default_rng(0).integers(20_000, 20_100, (64, 64), np.uint16)
BOARD = {"type": "chessboard", "columns": 20, "rows": 15, "square_mm": 10}
REFERENCES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
PLY = "ply\nformat binary_little_endian 1.0\nelement vertex 2000000000\nproperty float x\nend_header\n"
LENS = '{"width": 640, "height": 480, "K": [%s, 0, 320, 0, 8, 240, 0, 0, 1], "D": [0, 0, 0, 0, 0]}'


@pytest.mark.parametrize(
    ("read", "name", "text", "words"),
    [
        (Board.read, "board.json", "[" * 100_000, "nested too deeply"),
        (Board.read, "board.json", "", "empty"),
        (Board.read, "board.json", '{"columns": 9,}', "Remove the comma"),
        (Board.read, "board.json", '{"square_mm": 1,5}', "decimal point"),
        (Board.read, "board.json", "{\u201ccolumns\u201d: 9}", "straight double quotes"),
        (Board.read, "board.json", '{"rows": 9, "Rows": 8}', "two different values"),
        (Board.read, "board.json", json.dumps(BOARD | {"square_mm": 0.015}), "metres"),
        (Board.read, "board.json", json.dumps(BOARD | {"measured_width_mm": 19.9}), "about 200 and 150"),
        (Board.read, "board.json", json.dumps(BOARD | {"measured_width_mm": 150, "measured_height_mm": 200}), "swap"),
        (read_camera, "camera.yml", "K: " + "[" * 2000, "nested too deeply"),
        (read_camera, "camera.yml", REFERENCES + "K: *a60\ndistortion_model: *a60", "9 numbers"),
        (read_camera, "camera.xml", '<?xml version="1.0" encoding="none"?><a/>', "cannot be read"),
        (read_camera, "camera.json", LENS % 8, "not in millimetres"),
        (read_camera, "camera.json", LENS % ("9" * 400), "other than numbers"),
        (read_profile, "rig.toml", "a = " + "[" * 5000 + "]" * 5000, "rig.toml"),
        (read_profile, "rig.toml", "#" * 5_000_000, "the limit"),
        (read_triangles, "part.ply", PLY, "claims 2,000,000,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(read, name, text, words, tmp_path):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(Refusal, match=words):
        read(tmp_path / name)


def test_one_measured_side_scales_both():
    assert Board(**BOARD, measured_width_mm="194,0 mm").size_mm == pytest.approx((194, 145.5))


@pytest.mark.parametrize(
    "text",
    ['{"exposure_us": Infinity}', '{"gain_db": NaN}', '{"black_level": 1e999}', '{"clip_level": 4095}'],
)
def test_levels_that_cannot_be_those_of_the_frames_are_refused(text, tmp_path):
    Capture(FRAME, (FRAME,)).write(tmp_path)
    (tmp_path / "capture.json").write_text(text)
    with pytest.raises(Refusal, match=r"capture\.json"):
        Capture.read(tmp_path)


@pytest.mark.parametrize("suffix", [".jpg", ".bmp", ".tif"])
def test_a_photograph_that_is_cut_short_is_not_filled_in(suffix, tmp_path):
    data = cv2.imencode(suffix, FRAME.astype(np.uint8))[1].tobytes()
    (path := tmp_path / f"white{suffix}").write_bytes(data[: len(data) * 3 // 4])
    with pytest.raises(Refusal, match="cut short"):
        read_image(path)


def test_an_image_too_large_is_refused_before_it_is_unpacked(tmp_path):
    data = cv2.imencode(".png", FRAME)[1].tobytes()
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + data[24:29]
    (tmp_path / "white.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(Refusal, match=r"900\.0 megapixels"):
        read_image(tmp_path / "white.png")


@pytest.mark.parametrize(
    ("read", "name", "words"),
    [
        (Sweep.open, "board.json.txt", "Rename it to board.json"),
        (Sweep.open, "sweep/board.json", "Did you mean"),
        (Capture.read, "white.png.png", "Rename it to white.png"),
        (Capture.read, "white.CR2", "Convert the frames"),
        (Capture.read, "DSC_0001.JPG", "Name the picture under full light white"),
    ],
)
def test_a_file_under_another_name_is_pointed_out(read, name, words, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    with pytest.raises(Refusal, match=words):
        read(tmp_path)


@pytest.mark.parametrize("name", ["x" * 300, "loop"])
def test_a_path_that_cannot_be_followed_is_refused(name, tmp_path, capsys):
    (tmp_path / "loop").symlink_to("loop")
    path = tmp_path / name
    for call in (nelu3d.fit, nelu3d.reconstruct, nelu3d.merge):
        with pytest.raises(Refusal):
            call(path, tmp_path / "rig.nelu")
    assert cli.run(["reconstruct", str(path), "--calibration", "c", "--out", str(tmp_path / "out")]) == 1
    assert capsys.readouterr().err.startswith("Error: ")


def test_any_bytes_in_a_label_are_stored_and_listed_harmlessly(tmp_path, monkeypatch, capsys):
    Capture(FRAME, (FRAME,), info=CaptureInfo(part="t\udce9")).write(tmp_path / "scan")
    assert Capture.read(tmp_path / "scan").info.part == "t\ufffd"
    workspace = stored_workspace(tmp_path / "home")
    monkeypatch.setenv("NELU3D_HOME", str(workspace.home))
    workspace.scans()[0].correct("t\udce9", "\x1b[2J", "two\nlines")
    assert cli.run(["scans", "list"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[-4:] == ["t\ufffd", "\\x1b[2J", "two", "lines"]


def test_a_tilde_that_the_shell_left_means_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE", "NELU3D_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert cli.run(["patterns", "save", "--rig", "virtual-dlp", "--out=~/stripes"]) == 0
    assert (tmp_path / "home" / "stripes" / "pattern_00.png").exists()


def test_a_mirrored_scan_is_named_and_one_with_swapped_patterns_is_not_taken_for_it(tmp_path):
    scan = stored_workspace(tmp_path).scans()[0]
    capture = Capture.read(scan.frames_folder)
    mirrored = Capture(capture.white[:, ::-1].copy(), tuple(image[:, ::-1].copy() for image in capture.patterns))
    with pytest.raises(Refusal, match="only when it is flipped"):
        nelu3d.reconstruct(mirrored, scan.calibration_file, method="preview")
    with pytest.raises(Refusal, match="pattern"):
        nelu3d.reconstruct(Capture(capture.white, capture.patterns[::-1]), scan.calibration_file, method="preview")
