"""Exposure, and captures that neither a slow projector nor a moving object can spoil unnoticed."""

import cv2
import numpy as np
import pytest

from nelu3d import OperatorAction, Scanner
from nelu3d.core.errors import DeviceError, Refusal
from nelu3d.core.progress import Progress
from nelu3d.scanner.acquisition.exposure import ExposureRules
from tests.scanner.benches import RIG, small_workspace

FRAME_US = 1e6 / 60


@pytest.fixture
def opened(tmp_path):
    scanners = []

    def open_small(kind="dlp", **changes):
        workspace = small_workspace(tmp_path / str(len(scanners)), kind, known_intrinsics=False, **changes)
        scanners.append(Scanner.open(RIG, workspace))
        return scanners[-1]

    yield open_small
    for scanner in scanners:
        scanner.close()


def take_steady(scanner):
    take, problem = scanner.photographer.take_steady(Progress())
    take.exposure.require_usable()
    return take, problem


@pytest.mark.parametrize(
    ("frame_us", "flicker_us", "wanted_us", "allowed_us"),
    [
        (FRAME_US, None, 45_000, 2 * FRAME_US),
        (FRAME_US, None, 3_000, FRAME_US),
        (FRAME_US, None, 33_333, 2 * FRAME_US),
        (FRAME_US, 10_000, 70_000, 50_000),
        (FRAME_US, 10_000, 40_000, 2 * FRAME_US),
        (None, 10_000, 27_000, 20_000),
        (None, 10_000, 4_000, 4_000),
        (None, None, 9e9, 500_000),
    ],
)
def test_exposures_span_whole_frames_and_flickers(frame_us, flicker_us, wanted_us, allowed_us):
    assert ExposureRules(20, 500_000, frame_us, flicker_us).round_down(wanted_us) == pytest.approx(allowed_us)


@pytest.mark.parametrize(("kind", "brightness"), [("dlp", 0.1), ("lcd", 0.1), ("lcd", 30), ("analog", 8)])
def test_white_is_bright_and_does_not_clip(opened, kind, brightness):
    capture = take_steady(opened(kind, virtual__brightness=brightness))[0].capture
    assert np.mean(capture.white >= capture.info.clip_level) < 0.001
    assert np.percentile(capture.white, 99.9) > 0.55 * capture.info.clip_level
    if kind == "dlp":
        assert capture.info.exposure_us / FRAME_US == pytest.approx(
            round(capture.info.exposure_us / FRAME_US), abs=1e-3
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"virtual__brightness": 4}, "whole frames.*iris by 3 stops"),
        ({"exposure__exposure_us": 20_000}, "whole number.*16667"),
        ({"exposure__exposure_us": 100_000}, "clips. Shorten"),
        ({"virtual__brightness": 1e-4, "virtual__room_light": 0}, "almost no light"),
    ],
)
def test_an_exposure_that_cannot_work_says_what_to_do(opened, changes, message):
    with pytest.raises(Refusal, match=message):
        take_steady(opened(**changes))


@pytest.mark.parametrize("lag_frames", [3, 6.3, 11, 30])
def test_a_projector_slower_than_the_profile_says_spoils_no_frame(opened, lag_frames):
    clean = take_steady(opened(virtual__noise=0))[0].capture
    take, problem = take_steady(opened(virtual__noise=0, virtual__lag_frames=lag_frames))
    assert not problem
    late = take.capture
    np.testing.assert_allclose(
        [late.white, late.black, *late.patterns], [clean.white, clean.black, *clean.patterns], atol=20
    )


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("dlp", {"virtual__noise": 6}),
        ("lcd", {"virtual__noise": 3, "virtual__scene": "shiny-sphere"}),
        ("analog", {"virtual__noise": 3}),
        ("dlp", {"virtual__flicker": 0.5}),
        ("lcd", {"virtual__flicker": 1, "virtual__room_light": 0.4, "exposure__mains_hz": 50}),
    ],
)
def test_noise_and_tamed_flicker_are_not_taken_for_motion(opened, kind, changes):
    scanner = opened(kind, **changes)
    scanner.auto_expose()
    assert [scanner.photographer.take(Progress()).problem() for _ in range(3)] == [None] * 3


def test_a_move_in_depth_alone_is_noticed(opened):
    """By half a millimetre, which changes nothing that can be seen in the white image."""
    scanner = opened()
    scanner.simulate(OperatorAction.MOUNT_BOARD)
    scanner.auto_expose()

    def nudge(stem, frame):
        scanner.bench.stage_mm += 0.5 * (stem == "white")

    assert "moved" in scanner.photographer.take(Progress(), nudge).problem().cause


def test_one_knock_is_retaken(opened):
    scanner = opened()
    scanner.auto_expose()
    take, problem = scanner.photographer.take_steady(Progress(), lambda *_: scanner.bench.place("sphere"))
    assert not problem
    np.testing.assert_allclose(
        take.capture.patterns, take_steady(scanner)[0].capture.patterns, atol=0.1 * take.camera.clip_level
    )


def test_a_wandering_lamp_is_named(opened):
    scanner = opened(virtual__lamp_drift=0.3, virtual__lamp_drift_period_s=3)
    scanner.auto_expose()
    assert "light changed" in scanner.photographer.take(Progress()).problem().cause


def test_warm_up_lasts_until_the_lamp_is_steady(opened):
    assert opened().warm_up() < 35
    assert 200 < opened(virtual__warm_up_drift=0.3, virtual__warm_up_s=60).warm_up() < 400


def test_the_live_view_shows_markers_clipping_and_blur(opened):
    scanner = opened()
    scanner.simulate(OperatorAction.MOUNT_BOARD)
    scanner.auto_expose()
    view = scanner.live()
    assert len(view.corners.ids) > 20
    assert view.brightness.clipped_share == 0
    blurred = type(view).of(cv2.GaussianBlur(view.frame, (0, 0), 1.5), view.camera, None)
    assert blurred.focus < 0.7 * view.focus
    scanner.bench.adjust(brightness=3)
    assert (scanner.live().picture() == (255, 40, 40)).all(-1).mean() > 0.2


def test_an_unplugged_strobe_cannot_be_turned_off_but_can_be_closed(opened):
    strobe = opened("analog").bench.projector
    strobe.unplug()
    with pytest.raises(DeviceError, match="unplugged"):
        strobe.off()
    strobe.close()
