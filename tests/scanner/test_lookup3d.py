import json

import numpy as np
import pytest
import tifffile

from nelu3d.core.capture import Capture
from nelu3d.core.errors import Refusal
from nelu3d.core.sweep import Sweep
from nelu3d.scanner.workspace.lookup3d import Imported, import_recording

STATIC = {"white": 3000, "green": 2000, "black": 30, "spiral_0": 100, "spiral_1": 200, "gray_01": 300, "gray_02": 400}
BOARD = {"rows": 6, "columns": 8, "checker_size": 15, "marker_size": 11, "dictionary": "5X5_250"}
CAMERA = {"resx": 40, "resy": 30, "K": [[90, 0, 20], [0, 90, 15], [0, 0, 1]], "dist_coeffs": [[0.1, 0, 0, 0, 0]]}


def record(folder, levels, offset=0):
    folder.mkdir(parents=True)
    for name, level in levels.items():
        tifffile.imwrite(folder / f"{name}.tiff", np.full((30, 40), level + offset, np.uint16))
    return folder


def levels(folder):
    capture = Capture.read(folder)
    return [int(image[0, 0]) for image in (capture.white, *capture.patterns, capture.black) if image is not None]


def test_a_sweep_keeps_its_positions_camera_and_legacy_board(tmp_path):
    for index, name in enumerate(["-1.5", "20", "100"]):
        record(tmp_path / "in" / f"position_{name}", STATIC, index)
    for name, data in (("board.json", BOARD), ("atlas.json", CAMERA)):
        (tmp_path / name).write_text(json.dumps(data))
    with pytest.raises(Refusal, match="board"):
        import_recording(tmp_path / "in", tmp_path / "out", patterns=["spiral"])
    files = {"board": tmp_path / "board.json", "camera": tmp_path / "atlas.json"}
    imported = import_recording(tmp_path / "in", tmp_path / "out", patterns=["spiral", "gray_?1"], **files)
    assert imported == Imported("sweep", 3, ["spiral_0", "spiral_1", "gray_01"], "green")
    sweep = Sweep.open(tmp_path / "out")
    assert [stop.position_mm for stop in sweep.stops] == [-1.5, 20, 100]
    assert (sweep.board.legacy, sweep.board.dictionary, sweep.camera.focal_px) == (True, "DICT_5X5_250", 90)
    assert levels(sweep.stops[2].folder) == [2002, 102, 202, 302, 32]


def test_a_sequence_keeps_its_frame_names(tmp_path):
    for index in (2, 10):
        record(tmp_path / "in" / f"frame_{index}", {"white": 900, "pattern": 500}, index)
    assert import_recording(tmp_path / "in", tmp_path / "out").kind == "sequence"
    assert levels(tmp_path / "out/frame_10") == [910, 510]


def test_a_black_frame_of_ten_times_the_exposure_is_not_taken_at_face_value(tmp_path):
    source = record(tmp_path / "in", STATIC | {"black": 800})
    with pytest.raises(Refusal, match="ten times"):
        import_recording(source, tmp_path / "out", patterns=["spiral"])
    import_recording(source, tmp_path / "out", patterns=["spiral"], black_scale=0.1)
    assert levels(tmp_path / "out") == [2000, 100, 200, 80]


def test_refusals_leave_no_output_and_spare_the_source(tmp_path):
    source = record(tmp_path / "in", STATIC)
    other = record(tmp_path / "other", {"holiday": 1})
    for out, patterns, message in [
        (tmp_path / "out", [], "gray, spiral"),
        (tmp_path / "out", ["stairs"], "no pattern named stairs"),
        (tmp_path, ["gray"], "one inside the other"),
        (other, ["gray"], "not an earlier import"),
    ]:
        with pytest.raises(Refusal, match=message):
            import_recording(source, out, patterns=patterns, force=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "other"]


def record_merged(folder, black_exposure):
    """As the static rig leaves a folder: three shots in one colour file, less black; green and black stay mono."""
    record(folder, {"green": 40_000, "black": 900 * black_exposure, "gray_01": 950})
    shots = np.tile(np.uint16([39_900, 20_900, 5_900]), (30, 40, 1))
    tifffile.imwrite(folder / "spiral.tiff", shots - 900, photometric="rgb")
    return folder


@pytest.mark.parametrize("black_exposure", [1, 10])
def test_a_colour_pattern_of_the_mono_camera_becomes_its_three_shots(tmp_path, black_exposure):
    source = record_merged(tmp_path / "in", black_exposure)
    imported = import_recording(source, tmp_path / "out", patterns=["spiral", "gray"], black_scale=1 / black_exposure)
    assert imported.patterns == ["spiral (red)", "spiral (green)", "spiral (blue)", "gray_01"]
    assert levels(tmp_path / "out") == [40_000, 39_900, 20_900, 5_900, 950, 900]


def test_a_long_black_frame_is_noticed_beside_colour_patterns_alone(tmp_path):
    with pytest.raises(Refusal, match="ten times"):
        import_recording(record_merged(tmp_path / "in", 10), tmp_path / "out", patterns=["spiral"])


def test_a_colour_cameras_pattern_stays_in_colour(tmp_path):
    (tmp_path / "in").mkdir()
    for name, colour in {"white": [900, 800, 700], "pattern": [100, 700, 300]}.items():
        tifffile.imwrite(tmp_path / f"in/{name}.tiff", np.tile(np.uint16(colour), (30, 40, 1)), photometric="rgb")
    assert import_recording(tmp_path / "in", tmp_path / "out").patterns == ["pattern"]
    assert Capture.read(tmp_path / "out").patterns[0][0, 0].tolist() == [100, 700, 300]
