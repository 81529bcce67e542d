"""Further exposures: only when they are needed, within what the light allows, and of a scene that kept still."""

import numpy as np
import pytest

from nelu3d import OperatorAction, Scanner
from nelu3d.core.capture import Capture
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.brackets import add_brackets, take_with_brackets
from tests.scanner.benches import RIG, small_workspace


def bracketed(home, kind, scene, **changes):
    with Scanner.open(
        RIG, small_workspace(home, kind, known_intrinsics=False, virtual__scene=scene, **changes)
    ) as scanner:
        photographer = scanner.photographer
        scanner.simulate(OperatorAction.CLEAR_BENCH)
        empty = photographer.take_steady(Progress())[0].capture
        scanner.simulate(OperatorAction.PLACE_OBJECT)
        take, problem = take_with_brackets(photographer, Progress(), empty=lambda: empty)
        assert (problem, photographer.exposure_us) == (None, take.capture.info.exposure_us)
        return take.capture


def test_a_half_black_half_glossy_sphere_is_covered_without_pits(tmp_path):
    """A pit is about half a pixel deep, so the shared calibration's pixels are too coarse for this."""
    with Scanner.open(
        RIG, small_workspace(tmp_path, virtual__width=640, virtual__height=480, sweep__stops=6)
    ) as scanner:
        scanner.calibrate()
        scanner.bench.place("shiny-sphere")
        scan, truth, rays = scanner.capture(), scanner.bench.truth(), scanner.bench.camera_model.rays
    frames = np.array([each.info.exposure_us for each in Capture.read(scan.frames_folder).brackets]) * 60e-6
    assert len(frames) > 0
    np.testing.assert_allclose(frames, frames.round(), atol=1e-3)
    sunk_mm = (scan.reconstruct().depth_mm - truth.depth_mm) * -(truth.normals * rays).sum(-1)
    assert np.isfinite(sunk_mm[truth.measurable]).mean() >= 0.97
    assert np.nanmax(sunk_mm) <= 0.3


@pytest.mark.parametrize(("kind", "scene"), [("dlp", "pawn"), ("lcd", "figure"), ("analog", "sphere")])
def test_shadows_and_fading_outlines_are_not_worth_a_bracket(tmp_path, kind, scene):
    assert bracketed(tmp_path, kind, scene).brackets == ()


def test_a_webcams_dim_background_gets_no_bracket_but_black_paint_does(tmp_path):
    assert bracketed(tmp_path / "a", "lcd", "pawn", virtual__webcam=True).brackets == ()
    capture = bracketed(tmp_path / "b", "lcd", "shiny-sphere", virtual__webcam=True)
    assert max(each.info.exposure_us for each in capture.brackets) > 4 * capture.info.exposure_us


def test_black_paint_and_a_highlight_are_each_held_by_some_exposure(tmp_path):
    capture = bracketed(tmp_path, "lcd", "shiny-sphere")
    takes = sorted([capture, *capture.brackets], key=lambda each: each.info.exposure_us)
    assert len(takes) <= 3
    assert np.count_nonzero(takes[0].white == 255) < 40
    assert takes[-1].white[180, 175] - takes[-1].black[180, 175] > 15


def test_brackets_keep_to_the_longest_flash_and_to_a_fixed_exposure(tmp_path):
    limited = bracketed(tmp_path / "a", "analog", "shiny-sphere", exposure__longest_us=5000)
    assert max(each.info.exposure_us for each in limited.brackets) == 5000
    assert bracketed(tmp_path / "b", "dlp", "shiny-sphere", exposure__exposure_us=16667).brackets == ()


def test_a_move_between_two_exposures_is_noticed(tmp_path):
    with Scanner.open(RIG, small_workspace(tmp_path, known_intrinsics=False, virtual__scene="shiny-sphere")) as scanner:
        photographer = scanner.photographer
        take = photographer.take_steady(Progress())[0]
        scanner.bench.adjust(projector_shift_mm=0.5)
        assert "moved" in add_brackets(photographer, take, None, Progress())[1].cause
