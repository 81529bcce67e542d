import numpy as np
import pytest

from tests.drivers.small_rig import FRAME_US, flat, photo, small_rig

MIDDLE = np.s_[50:70, 70:90]


def board_rig(**settings):
    rig = small_rig(**settings)
    rig.mount_board()
    return rig


def level(rig, value=255):
    return photo(rig, flat(rig, value))[MIDDLE].mean()


def stripe_contrast(rig):
    profile = photo(rig, flat(rig) * (np.arange(256) // 3 % 2).astype(np.uint8))[MIDDLE]
    return profile.std() / profile.mean()


@pytest.mark.parametrize("bits", [8, 12])
def test_exposure_and_gain_act_until_the_sensor_clips(bits):
    rig = board_rig(bits=bits, brightness=0.2)
    once = level(rig)
    rig.camera.set_exposure(2 * FRAME_US)
    assert level(rig) == pytest.approx(2 * once, rel=0.02)
    rig.camera.set_gain(6)
    assert level(rig) == pytest.approx(4 * once, rel=0.02)
    rig.camera.set_gain(20)
    assert level(rig) + rig.camera.info.black_level == rig.camera.info.clip_level == 2**bits - 1


def test_noise_grows_as_the_root_of_the_light_and_follows_the_seed():
    rig = board_rig(noise=1, projector_gamma=1)

    def variance(value):
        return np.var((photo(rig, flat(rig, value)) - photo(rig, flat(rig, value)))[35:85, 45:115])

    assert variance(255) / variance(60) == pytest.approx(level(rig) / level(rig, 60), rel=0.15)
    first, again, other = (photo(board_rig(noise=1, seed=seed), flat(rig)) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_grey_follows_the_projector_gamma_and_the_camera_fault_bends_it():
    rig = board_rig()
    black = level(rig, 0)
    assert (level(rig, 128) - black) / (level(rig) - black) == pytest.approx((128 / 255) ** 2.2, rel=0.01)
    assert black / level(rig) == pytest.approx(0.024, abs=0.005)
    white = level(rig)
    rig.adjust(camera_gamma=2)
    assert level(rig, 0) / level(rig) == pytest.approx((black / white) ** 0.5, rel=0.02)


def test_stripes_blur_away_from_the_focus():
    rig = board_rig(projector_aperture_mm=100)
    focused = stripe_contrast(rig)
    rig.stage_mm = 0
    assert stripe_contrast(rig) < 0.6 * focused
    rig.adjust(refocus_mm=-70)
    assert stripe_contrast(rig) > 0.9 * focused


def test_a_coarse_lcd_shows_its_pixel_grid():
    def texture(gap):
        rig = board_rig(
            kind="lcd", bits=12, projector_width=80, projector_height=48, projector_blur_px=0.3, pixel_gap=gap
        )
        return np.diff(photo(rig, flat(rig))[MIDDLE]).std()

    assert texture(0.25) > 10 * texture(0)


def test_a_bowl_lights_itself_and_a_sphere_does_not():
    def bounced_share(scene):
        rigs = [small_rig(scene=scene, indirect_light=strength) for strength in (0, 1)]
        direct, both = (photo(rig, flat(rig)) for rig in rigs)
        return np.median((both / direct - 1)[rigs[0].truth().measurable])

    # Inside a sphere, every patch gets the mean light times the albedo times the share of the sphere that is there.
    assert 0.15 < bounced_share("bowl") < 0.75 / 2
    assert bounced_share("sphere") < 0.01


def test_the_shiny_sphere_spans_three_percent_to_ten_whites():
    rig = small_rig(scene="shiny-sphere", width=480, height=360, brightness=0.1)
    facing = photo(rig, flat(rig))[rig.truth().normals[..., 2] < -0.85]
    black, white = np.percentile(facing, (15, 70))
    assert black / white == pytest.approx(0.03 / 0.85, rel=0.25)
    assert 9 < facing.max() / white < 12


def test_red_light_leaks_into_green():
    rig = board_rig(colour=True, room_light=0, projector_black=0)
    red, green, blue = photo(rig, np.dstack([flat(rig), flat(rig, 0), flat(rig, 0)]))[MIDDLE].mean((0, 1))
    assert (green / red, blue / red) == pytest.approx((0.12 / 0.88, 0), abs=0.002)


@pytest.mark.parametrize(
    ("settings", "exposure_us", "steady"),
    [
        ({}, FRAME_US, True),
        ({}, FRAME_US / 5, False),
        ({"kind": "lcd"}, FRAME_US / 2, True),
        ({"kind": "lcd", "flicker": 0.5, "room_light": 0.5}, 5000, False),
        ({"kind": "lcd", "flicker": 0.5, "room_light": 0.5}, 10000, True),
    ],
)
def test_only_exposures_of_whole_periods_are_steady(settings, exposure_us, steady):
    rig = board_rig(bits=12, **settings)
    rig.camera.set_exposure(exposure_us)
    rig.projector.show(flat(rig))
    levels = [rig.camera.grab()[MIDDLE].mean() for _ in range(8)]
    spread = np.ptp(levels) / np.mean(levels)
    assert spread < 0.001 if steady else spread > 0.05


def test_the_lamp_warms_up_wanders_and_dims_with_the_picture():
    rig = board_rig(warm_up_drift=0.1, room_light=0)
    cold = level(rig)
    rig.clock.sleep(600)
    warm = level(rig)
    assert cold / warm == pytest.approx(0.9, abs=0.002)
    rig.adjust(lamp_drift=0.03)
    rig.clock.sleep(5)
    assert level(rig) / warm == pytest.approx(1.03, abs=0.002)
    rig.adjust(lamp_drift=0, dynamic_contrast=0.4)
    window = flat(rig, 0)
    window[:, 64:192] = 255
    assert photo(rig, window)[MIDDLE].mean() / warm == pytest.approx(0.8, abs=0.005)


@pytest.mark.parametrize("fault", [{"projector_bump_deg": 0.2}, {"projector_shift_mm": 2}])
def test_a_knocked_projector_moves_the_light_but_not_the_object(fault):
    rig = small_rig()
    before = rig.truth()
    rig.adjust(**fault)
    np.testing.assert_array_equal(rig.truth().depth_mm, before.depth_mm)
    assert 1 < abs(np.nanmean((rig.truth().projector_px - before.projector_px)[..., 0])) < 2.5
