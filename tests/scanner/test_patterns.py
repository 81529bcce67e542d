from typing import get_args

import cv2
import numpy as np
import pytest
from pydantic import ValidationError

from nelu3d.core.errors import Refusal
from nelu3d.profiles.patterns import Family, PatternSettings
from nelu3d.scanner.patterns import families, make_patterns

BUILT_IN = [family for family in get_args(Family) if family != "own"]


def made(width=640, height=48, **settings):
    return make_patterns(PatternSettings(**settings), width, height)


def codes(patterns):
    return np.dstack(patterns.images)[0].astype(int)


@pytest.mark.parametrize("family", BUILT_IN)
def test_a_family_fills_the_projector_and_turns_with_the_baseline(family):
    upright, level = made(family=family), made(48, 640, family=family, angle_deg=90)
    for image, turned in zip(upright.images, level.images, strict=True):
        assert (image.dtype, image.shape[:2]) == (np.uint8, (48, 640))
        assert (image == image[0]).all()
        assert np.ptp(image) > 200
        np.testing.assert_array_equal(image.swapaxes(0, 1), turned)


def test_the_default_set_cannot_change_unnoticed_under_saved_calibrations():
    patterns = made(1280, 800)
    assert (patterns.name, patterns.fingerprint) == ("waves-3", "46422e3026af1a61")
    assert made(1280, 800, family="mixed").fingerprint == "a601c85252bb0907"


@pytest.mark.parametrize("length", [480, 600, 720, 768, 800, 912, 1024, 1080, 1280, 1920, 2160, 3840])
def test_no_default_pixel_hangs_on_how_a_machine_rounds_a_cosine(length):
    values = 255 * families.waves(PatternSettings(), 3, length)
    assert np.abs(values % 1 - 0.5).min() > 1e-6


def test_the_default_does_not_repeat_where_a_wall_behind_the_volume_would_stand():
    light = (codes(made(1280)) / 255) ** 2.2
    assert min(np.linalg.norm(light[shift:] - light[:-shift], axis=1).mean() for shift in range(10, 1000)) > 0.18


def test_the_fingerprint_tells_sets_apart():
    sets = [made(family=family) for family in BUILT_IN]
    sets += [made(family="mixed", seed=1), made(count=4), made(stripes=41), made(angle_deg=30), made(48, 640)]
    assert len({patterns.fingerprint for patterns in sets}) == len(sets)


@pytest.mark.parametrize("family", ["mixed", "sine", "triangle", "random"])
def test_many_patterns_are_not_copies(family):
    assert len({image.tobytes() for image in made(family=family, count=44).images}) == 44


def test_gray_code_names_every_pixel_on_both_axes_with_inverses():
    bits = np.array(made(1280, 720, family="gray", count=44).images) > 0
    np.testing.assert_array_equal(bits[:11], ~bits[11:22])
    np.testing.assert_array_equal(bits[22:33], ~bits[33:])
    for code in (bits[:11, 0], bits[22:33, :, 0]):
        place = 2 ** np.arange(11)[::-1] @ np.logical_xor.accumulate(code)
        assert (np.diff(place) == 1).all()
    with pytest.raises(Refusal, match="only 40 Gray code"):
        made(family="gray", count=44)


@pytest.mark.parametrize(("count", "corners"), [(2, 256), (3, 512), (4, 256)])
def test_the_hilbert_walk_neither_jumps_nor_revisits(count, corners):
    side = round(corners ** (1 / count))
    walk = np.rint(codes(made(3 * corners - 2, family="hilbert", count=count)) / 255 * (side - 1))
    steps = np.abs(np.diff(walk, axis=0)).sum(1)
    assert steps.max() == 1
    assert steps.sum() + 1 == len(np.unique(walk, axis=0)) == corners


def test_micro_phase_shifts_sum_to_a_constant_and_stay_in_one_band():
    waves = codes(made(family="micro-phase", count=7))
    assert np.ptp(waves[:, :3].sum(1)) <= 2
    peaks = np.abs(np.fft.rfft(waves - waves.mean(0), axis=0)).argmax(0)
    assert len(set(peaks)) == 5
    assert 32 <= peaks.min() <= peaks.max() <= 48


@pytest.mark.parametrize("family", ["mixed", "spiral"])
def test_saved_patterns_come_back_the_same_as_own_files(family, tmp_path):
    patterns = made(family=family)
    assert made(family="own", files=patterns.save(tmp_path / "Müster")).fingerprint == patterns.fingerprint


def test_own_files_mean_the_same_however_an_editor_saved_them(tmp_path):
    image = made().images[0]
    ways = {"grey.png": image, "rgba.png": cv2.cvtColor(image, cv2.COLOR_GRAY2BGRA), "deep.tif": image * np.uint16(257)}
    for name, saved in ways.items():
        cv2.imwrite(str(tmp_path / name), saved)
        np.testing.assert_array_equal(made(family="own", files=[tmp_path / name]).images[0], image)


def test_unusable_own_files_are_refused_by_name(tmp_path):
    cv2.imwrite(str(tmp_path / "small.png"), made(320).images[0])
    cv2.imwrite(str(tmp_path / "white.png"), np.full((48, 640), 255, np.uint8))
    (tmp_path / "empty.png").touch()
    causes = {"small": "320 x 48 pixels, but the projector shows 640 x 48", "white": "flat", "empty": "", "absent": ""}
    for name, cause in causes.items():
        with pytest.raises(Refusal, match=f"{name}.png.*{cause}"):
            made(family="own", files=[tmp_path / f"{name}.png"])
    with pytest.raises(Refusal, match="45 channels"):
        made(family="own", files=made(family="spiral").save(tmp_path / "colour") * 15)


@pytest.mark.parametrize(
    "settings",
    [{"family": "own"}, {"files": ["a.png"]}, {"family": "spiral", "count": 3}, {"family": "micro-phase", "count": 2}],
)
def test_settings_that_contradict_each_other_are_not_ignored(settings):
    with pytest.raises(ValidationError, match="family"):
        PatternSettings(**settings)
