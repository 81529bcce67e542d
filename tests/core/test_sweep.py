import json

import cv2
import numpy as np
import pytest

from nelu3d.core.board import Board
from nelu3d.core.board_print import charuco_layout, draw_board
from nelu3d.core.camera import CameraModel
from nelu3d.core.camera_file import read_camera
from nelu3d.core.errors import Refusal
from nelu3d.core.images import write_png
from nelu3d.core.sweep import Stop, Sweep, write_camera, write_stops

BOARD = Board(columns=8, rows=6, square_mm=15, marker_mm=11)
MATRIX, DISTORTION = [[900.5, 0, 321.25], [0, 901, 238], [0, 0, 1]], [-0.2, 0.1, 0.001, -0.002, 0.03]
CAMERA = CameraModel(640, 480, np.array(MATRIX), np.array(DISTORTION))
POSITIONS = [-2.5, 10.25, 1234.5]


@pytest.fixture
def folder(tmp_path):
    for name in ("002", "9", "10", "views", "empty", ".partial-1", "notes 2"):
        (tmp_path / name).mkdir()
    BOARD.write(tmp_path / "board.json")
    return tmp_path


def test_what_acquisition_writes_is_read_back_in_numeric_order(folder):
    stops = [Stop(folder / name, position) for name, position in zip(("002", "9", "10"), POSITIONS, strict=True)]
    write_stops(folder, stops)
    write_camera(folder, CAMERA)
    for name in ("b10.JPG", "b9.png", "Thumbs.db"):
        (folder / "views" / name).touch()
    sweep = Sweep.open(folder)
    assert (sweep.stops, sweep.board, sweep.camera.to_json()) == (stops, BOARD, CAMERA.to_json())
    assert [path.name for path in sweep.views] == ["b9.png", "b10.JPG"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffFolder;Position_mm\r\n2;-2,5\r\n9;10,25\r\n10;1.234,5\r\n;\r\n",
        'Monday, bench 2\n\nFOLDER, Position (mm),note\n002,"-2,5",x\n\n9, 10.25 mm,\n10,"1,234.50",\nTotal,3\n',
        "sep=\t\rposition mm\tfolder\r\N{MINUS SIGN}2.5\t2.0\r1.025E+01\t'009\r1\xa0234,5\t10\r",
        "folder,position_cm\n10,123.45\n2,-.25\n9,1.025\n11,500\n",
        "folder,position [µm]\n2,-2500\n9,10250\n10,1234500\n",
    ],
)
def test_spreadsheets_give_the_same_positions(folder, text):
    (folder / "Stops.CSV").write_bytes(text.encode())
    assert [stop.position_mm for stop in Sweep.open(folder).stops] == pytest.approx(POSITIONS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2,0\n9,10\n", "no header"),
        ("folder,position_mm\n2,0\n9,ten\n", "Line 3 .* 'ten'"),
        ("folder,position_mm\n2,nan\n", "Line 2"),
        ("folder,position_mm\n2,1.2.3\n", "Line 2"),
        ("folder,position_mm\n2,0,5\n", "0.5 with a decimal point"),
        ("folder,position_mm\n2,0\n002,1\n", "second position"),
        ("folder,position_mm\nstop a,0\n", "no position for any"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(folder, text, message):
    (folder / "stops.csv").write_text(text)
    with pytest.raises(Refusal, match=message):
        Sweep.open(folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_board_json_as_notepad_saves_it(folder, encoding):
    text = '{"Dictionary": "4x4_250", "COLUMNS": 8,\r\n"rows": "6", "square_mm": 15, "marker_mm": "11,0", "note": "é"}'
    (folder / "board.json").write_text(text, encoding)
    assert Sweep.open(folder).board == BOARD


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"boder": 3}, "boder"),
        ({"marker_mm": 16}, "smaller than square_mm"),
        ({"rows": None}, "rows"),
        ({"border": 3}, "no white middle"),
        ({"dictionary": "DICT_4X4_25"}, "Did you mean DICT_4X4_250"),
        ({"columns": 40, "rows": 30}, "needs 600 markers"),
    ],
)
def test_a_board_that_cannot_be_is_refused(folder, changes, message):
    (folder / "board.json").write_text(json.dumps(BOARD.model_dump() | changes))
    with pytest.raises(Refusal, match=message):
        charuco_layout(Sweep.open(folder).board)


@pytest.mark.parametrize("legacy", [False, True])
def test_the_print_is_opencvs_with_a_white_middle(legacy):
    board = BOARD.model_copy(update={"legacy": legacy})
    expected = charuco_layout(board).generateImage((8 * 90, 6 * 90))
    x0, y0, x1, y1 = (round(6 * mm) for mm in board.blank_mm)
    expected[y0:y1, x0:x1] = 255
    assert np.array_equal(draw_board(board, 6), expected)
    assert draw_board(board, 3.4).mean() == pytest.approx(expected.mean(), abs=0.05)


@pytest.mark.parametrize("name", ["camera.yml", "camera.xml", "camera.json"])
def test_opencv_camera_files(folder, name):
    store = cv2.FileStorage(name, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in CAMERA.to_json().items():
        store.write(key, value if isinstance(value, int) else np.array(value))
    (folder / name).write_text(store.releaseAndGetString(), "utf-8-sig", newline="\r\n")
    assert Sweep.open(folder).camera.to_json() == CAMERA.to_json()


def ros(model="plumb_bob", size="image_width: 640\nimage_height: 480\n"):
    rows = "".join(f"  - {value}\n" for value in np.ravel(MATRIX))
    lens = f"distortion_model: {model}\ndistortion_coefficients: {{data: {DISTORTION}}}"
    return f"{size}camera_matrix:\n  data:\n{rows}{lens}"


def test_ros_and_lookup3d_camera_files(tmp_path):
    (tmp_path / "a.yaml").write_text(ros())
    (tmp_path / "b.json").write_text(json.dumps({"resx": 640, "resy": 480, "K": MATRIX, "dist_coeffs": [DISTORTION]}))
    assert read_camera(tmp_path / "a.yaml").to_json() == read_camera(tmp_path / "b.json").to_json() == CAMERA.to_json()


def test_a_camera_file_without_a_size_takes_the_images_if_it_fits(folder):
    (folder / "camera.yaml").write_text(ros(size=""))
    write_png(folder / "002/white.png", np.zeros((480, 640), np.uint8))
    assert Sweep.open(folder).camera.to_json() == CAMERA.to_json()
    write_png(folder / "002/white.png", np.zeros((960, 1280), np.uint8))
    with pytest.raises(Refusal, match="no image size"):
        Sweep.open(folder)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", ros("equidistant"), "fisheye"),
        ("c.yaml", ros("double_sphere"), "double_sphere"),
        ("c.yml", "%YAML:1.0\nfisheye_model: 1\n" + ros(), "fisheye"),
        ("c.json", json.dumps({"K": MATRIX, "D": [-0.04, 0.01, -0.03, 0.02]}), "fisheye"),
        ("c.json", json.dumps({"K": np.transpose(MATRIX).tolist(), "D": DISTORTION}), "row by row"),
        ("c.json", json.dumps({"K": "none", "D": DISTORTION}), "other than numbers"),
        ("c.json", "{", "not valid JSON"),
        ("c.yml", "a: [", "cannot be read"),
        ("c.xml", "<opencv_storage/>", "needs a camera_matrix"),
    ],
)
def test_other_lens_models_and_broken_files_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(Refusal, match=message):
        read_camera(tmp_path / name)


@pytest.mark.parametrize("focal_px", [420, 1500])
def test_rays_land_on_their_own_pixels_even_for_a_wide_lens(focal_px):
    matrix = np.array([[focal_px, 0, 320], [0, focal_px, 240], [0, 0, 1.0]])
    camera = CameraModel(643, 481, matrix, np.array([-0.28, 0.09, 0.001, 0, 0]))
    pixels = np.dstack(np.meshgrid(np.arange(643), np.arange(481)))[::6, ::6]
    assert np.abs(camera.project(camera.rays[::6, ::6].reshape(-1, 3)) - pixels.reshape(-1, 2)).max() < 0.002
