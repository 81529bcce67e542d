"""The GenICam driver against the stand-in: its settings, its pixels, and its faults."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.camera import genicam_camera
from nelu3d.drivers.camera.genicam import open_camera
from nelu3d.scanner.sequence.spool import Packing, pack
from tests.drivers.fakes.genicam import FakeCamera

TEXTURE = np.random.default_rng(0).uniform(0.1, 0.4, (48, 64)).astype(np.float32)
COLOUR = np.float32([0.8, 0.4, 0.2])
GIGE = {"GevSCPSPacketSize": (9000, 576, 9000, 8)}


class Lamp:
    """A textured scene, whose brightness tells when a frame was taken."""

    level = 1.0

    def __call__(self, exposure_us):
        return TEXTURE * self.level * exposure_us / 10_000


def level_of(frame):
    return round(float(np.median(frame / 4095 / TEXTURE)), 2)


def coloured(exposure_us):
    return np.tile(COLOUR, (48, 64, 1))


@pytest.fixture
def connect(monkeypatch, tmp_path):
    # The stand-in answers before the wait begins, so short deadlines hold on a loaded machine too.
    for name in ("TRANSFER_S", "PAIR_GAP_S", "QUIET_S"):
        monkeypatch.setattr(genicam_camera, name, 0.005)
    with ExitStack() as cameras:
        yield lambda fake, **settings: cameras.enter_context(
            closing(open_camera(fake.plug_in(monkeypatch, tmp_path, **settings)))
        )


@pytest.fixture(params=[("Software", "Line0"), ("Line0",), ()], ids=["software", "line-only", "no-trigger"])
def fake(request):
    return FakeCamera(Lamp(), triggers=request.param)


def burst(fake, camera, count, pulses=None):
    def fire():
        for index in range(count if pulses is None else pulses):
            fake.scene.level = (index % 20 + 1) / 10
            fake.pulse()

    return camera.grab_triggered(count, fire)


def test_what_a_viewer_left_behind_does_not_bend_the_picture(connect, fake):
    camera = connect(fake)
    np.testing.assert_allclose(camera.grab(), TEXTURE * 4095, atol=0.51)
    assert [fake.value(name) for name in ("ExposureAuto", "GainAuto", "BalanceWhiteAuto")] == ["Off"] * 3
    assert (camera.info.region, camera.info.pixel_format) == ((0, 0, 64, 48), "Mono12")


@pytest.mark.parametrize("name", ["ExposureAuto", "GainAuto", "BalanceWhiteAuto"])
def test_an_auto_that_ignores_the_write_is_caught_by_reading_back(connect, name):
    fake = FakeCamera(Lamp(), deaf=[name])
    with pytest.raises(DeviceError, match=f"keeps {name} at Continuous"):
        connect(fake)
    assert not fake.held


def test_a_fixed_gamma_is_refused_unless_it_is_switched_off(connect):
    with pytest.raises(DeviceError, match=r"keeps Gamma at 0\.7"):
        connect(FakeCamera(Lamp(), read_only=["Gamma"]))
    fake = FakeCamera(Lamp(), read_only=["Gamma"], features={"GammaEnable": True})
    connect(fake)
    assert fake.value("GammaEnable") is False


def test_a_black_level_that_cannot_be_zeroed_must_be_stated(connect):
    fake = FakeCamera(lambda exposure_us: TEXTURE * 0, read_only=["BlackLevel"])
    with pytest.raises(DeviceError, match=r"black level is 4.* camera\.black_level"):
        connect(fake)
    camera = connect(fake, black_level=4)
    assert camera.info.black_level == camera.grab().mean() == 4


@pytest.mark.parametrize("older_names", [False, True])
def test_exposure_is_what_the_sensor_took_and_applies_to_the_very_next_frame(connect, older_names):
    renamed = {"ExposureTime": None, "ExposureTimeAbs": (5000.0, 20.0, 1e6), "Gain": None, "GainRaw": (9, 2, 99, 1)}
    fake = FakeCamera(Lamp(), features=renamed if older_names else None)
    camera = connect(fake)
    assert camera.set_exposure(20_003) == 20_000
    assert level_of(camera.grab()) == 2
    assert (camera.set_exposure(1), camera.set_exposure(1e9)) == camera.info.exposure_limits_us == (20, 1e6)
    assert fake.value("GainRaw", 2) == 2


def test_gain_is_in_decibels(connect, fake):
    camera = connect(fake)
    assert camera.set_gain(6.02) == pytest.approx(6.02)
    assert level_of(camera.grab()) == 2
    assert camera.set_gain(99) == 24


def test_a_region_is_cut_from_the_right_place(connect, fake):
    camera = connect(fake, region=(10, 4, 32, 20))
    assert camera.info.region == (10, 4, 32, 20)
    np.testing.assert_allclose(camera.grab(), TEXTURE[4:24, 10:42] * 4095, atol=0.51)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"region": (0, 0, 33, 20)}, "Width of 33. It allows 16 to 64 in steps of 2"),
        ({"region": (0, 0, 32, 200)}, "Height of 200"),
        ({"region": (3, 0, 32, 20)}, "OffsetX of 3"),
        ({"pixel_format": "BayerRG8"}, "one of Mono8, Mono12"),
        ({"serial": "17"}, r"No camera has the serial 17. Connected: Stand-in \(serial 4001\)"),
    ],
)
def test_a_setting_that_the_camera_cannot_take_is_not_rounded_in_silence(connect, settings, message):
    with pytest.raises(DeviceError, match=message):
        connect(FakeCamera(Lamp()), **settings)


@pytest.mark.parametrize("row_padding", [0, 6])
@pytest.mark.parametrize("width", [64, 62])
@pytest.mark.parametrize(
    ("name", "bits"),
    [(f"Mono{bits}", bits) for bits in (8, 10, 12, 14, 16)]
    + [(f"Mono{bits}{packing}", bits) for bits in (10, 12) for packing in ("p", "Packed")],
)
def test_every_mono_format_arrives_low_aligned_and_without_padding(connect, name, bits, width, row_padding):
    fake = FakeCamera(Lamp(), formats=[name])
    fake.row_padding = row_padding
    frame = connect(fake, region=(0, 0, width, 48)).grab()
    assert frame.dtype == (np.uint8 if bits == 8 else np.uint16)
    np.testing.assert_allclose(frame, TEXTURE[:, :width] * (2**bits - 1), atol=0.51)


@pytest.mark.parametrize(
    "name", ["BayerRG8", "BayerGR12", "BayerGB12p", "BayerBG12Packed", "BayerRG10p", "RGB8", "BGR8", "BGRa8"]
)
def test_red_and_blue_are_not_swapped(connect, name):
    camera = connect(FakeCamera(coloured, formats=[name]))
    np.testing.assert_allclose(camera.grab() / camera.info.clip_level, coloured(0), atol=0.003)


def test_the_buffer_names_the_mosaic_not_the_feature(connect):
    fake = FakeCamera(coloured, formats=["BayerRG8"])
    fake.sends = "BayerGB8"
    camera = connect(fake)
    assert camera.info.pixel_format == "BayerGB8"
    np.testing.assert_allclose(camera.grab() / 255, coloured(0), atol=0.003)
    fake.sends = "BayerGB12"
    with pytest.raises(DeviceError, match="changed its format"):
        camera.grab()


def test_demosaicing_does_not_average_a_clipped_sample_away(connect):
    scene = coloured(0)
    scene[10, 10, 0] = 5
    frame = connect(FakeCamera(lambda exposure_us: scene, formats=["BayerRG12"])).grab()
    expected = np.zeros(frame.shape, bool)
    expected[9:12, 9:12, 0] = True
    np.testing.assert_array_equal(frame == 4095, expected)


def test_a_12_bit_sensor_in_16_bits_is_seen_to_clip(connect):
    camera = connect(FakeCamera(lambda exposure_us: TEXTURE * 0 + 0xFFF0 / 0xFFFF, formats=["Mono16"]))
    assert (camera.grab() >= camera.info.clip_level).all()


@pytest.mark.parametrize(
    ("offered", "best"),
    [
        (["Mono8", "Mono16", "Mono12", "Mono12p", "Mono14p"], "Mono12p"),
        (["YUV422_8", "Mono16", "RGB8", "BayerRG8", "BayerRG10"], "BayerRG10"),
    ],
)
def test_the_default_format_is_the_sensors_own(connect, offered, best):
    scene = coloured if "Bayer" in best else Lamp()
    assert connect(FakeCamera(scene, formats=offered)).info.pixel_format == best


def test_old_frames_are_never_given(connect, fake):
    fake.kept_frames = 3
    connect(fake).close()
    camera = connect(fake)
    for level in (0.5, 1.5, 0.7):
        fake.scene.level = level
        assert level_of(camera.grab()) == level


def test_a_frame_outlives_its_buffer(connect, fake):
    camera = connect(fake, pixel_format="mono8")
    first = camera.grab()
    fake.scene.level = 2
    for _ in range(6):
        camera.grab()
    np.testing.assert_allclose(first, TEXTURE * 255, atol=0.51)
    assert first.flags.writeable


def test_a_grab_cut_short_by_ctrl_c_leaves_no_frame_for_the_next(connect, monkeypatch):
    fake = FakeCamera(Lamp())
    camera = connect(fake)
    fetch = fake.try_fetch

    def interrupted(**options):
        if fake.exposures > before:
            raise KeyboardInterrupt
        return fetch(**options)

    before = fake.exposures
    with monkeypatch.context() as patch:
        patch.setattr(fake, "try_fetch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            camera.grab()
    fake.scene.level = 2
    assert level_of(camera.grab()) == 2


def test_a_triggered_grab_costs_one_exposure_and_no_restart(connect):
    fake = FakeCamera(Lamp())
    camera = connect(fake)
    exposures, starts = fake.exposures, fake.starts
    for _ in range(10):
        camera.set_exposure(10_000)
        camera.grab()
    assert (fake.exposures - exposures, fake.starts - starts) == (10, 0)


@pytest.mark.parametrize("fault", ["torn", "short", "empty", "unfilled", "band", "lost", "ignored"])
def test_a_spoiled_frame_is_taken_again(connect, fake, fault):
    camera = connect(fake)
    for _ in range(5):  # Every buffer has now held the old picture.
        camera.grab()
    fake.scene.level = 2
    fake.faults.extend([fault] if fake.value("TriggerSource") == "Software" else [None, fault])
    np.testing.assert_allclose(camera.grab(), TEXTURE * 2 * 4095, atol=0.51)
    assert not fake.faults


@pytest.mark.parametrize(
    ("fault", "message"),
    [("torn", "incomplete"), ("empty", "was empty"), ("band", "empty rows"), ("lost", "did not arrive")],
)
def test_a_lasting_fault_ends_in_an_error_not_a_hang(connect, fake, fault, message):
    camera = connect(fake)
    fake.faults.extend([fault] * 1000)
    with pytest.raises(DeviceError, match=f"{message}.*USB 3"):
        camera.grab()
    fake.faults.clear()
    assert level_of(camera.grab()) == 1


def test_darkness_and_shadows_are_not_taken_for_faults(connect, fake):
    camera = connect(fake)
    fake.scene.level = 0
    assert not camera.grab().any()
    fake.scene.level = np.clip(np.arange(48) - 20, 0, 28)[:, None] ** 2 / 4000 * (TEXTURE > 0.2)
    frame = camera.grab()
    assert not frame[:20].any()
    assert frame[30:].any()


def test_a_pulled_cable_is_an_error_and_closing_still_works(connect, fake):
    camera = connect(fake)
    fake.unplugged = True
    for call in (camera.grab, lambda: camera.set_exposure(100), lambda: list(burst(fake, camera, 2))):
        with pytest.raises(DeviceError, match="Check its cable"):
            call()
    camera.close()
    assert not fake.held


def test_packets_too_big_for_the_adapter_are_named_when_opening(connect):
    fake = FakeCamera(Lamp(), features=GIGE)
    with pytest.raises(DeviceError, match=r"9000 bytes.*camera\.packet_bytes"):
        connect(fake)
    assert level_of(connect(fake, packet_bytes=1500).grab()) == 1


def test_a_camera_held_by_the_viewer_is_named(connect):
    fake = FakeCamera(Lamp())
    fake.held = True
    with pytest.raises(DeviceError, match="Close the maker's viewer"):
        connect(fake)


def test_of_two_cameras_only_the_named_one_is_opened(connect):
    other, wanted = FakeCamera(Lamp(), serial="1"), FakeCamera(Lamp(), serial="2")
    with pytest.raises(DeviceError, match=r"Several cameras.*camera\.serial"):
        connect(wanted, beside=[other], serial=None)
    assert connect(wanted, beside=[other], serial=2).info.serial == "2"
    assert (wanted.held, other.held) == (True, False)


@pytest.mark.parametrize("triggers", [("Software", "Line0"), ("Line0",)])
def test_a_burst_keeps_its_order_however_slowly_it_is_read(connect, triggers):
    fake = FakeCamera(Lamp(), triggers=triggers)
    fake.kept_frames = 2
    camera = connect(fake)
    fake.frame_id = 65525  # The counter wraps in mid-burst.
    for count in (2, 20, 2):
        assert [level_of(frame) for frame in burst(fake, camera, count)] == [(i + 1) / 10 for i in range(count)]
    camera.set_exposure(20_000)
    assert [level_of(frame) for frame in burst(fake, camera, 2)] == [0.2, 0.4]
    assert level_of(camera.grab()) == 0.4


@pytest.mark.parametrize("at", [0, 3, 5])
@pytest.mark.parametrize("fault", ["lost", "ignored", "torn", "empty", "unfilled", "band"])
def test_a_dropped_frame_fails_the_burst_instead_of_swapping_pattern_and_white(connect, fault, at):
    fake = FakeCamera(Lamp())
    camera = connect(fake)
    fake.faults.extend([None] * at + [fault])
    with pytest.raises(DeviceError, match="pattern and white cannot be told apart"):
        list(burst(fake, camera, 6))
    assert [level_of(frame) for frame in burst(fake, camera, 2)] == [0.1, 0.2]


def test_no_frame_is_given_past_a_gap_in_the_frame_ids(connect):
    fake = FakeCamera(Lamp())
    frames = burst(fake, connect(fake), 6)
    fake.faults.extend([None, "lost"])
    assert level_of(next(frames)) == 0.1
    with pytest.raises(DeviceError, match="Frame 2 of 6 was dropped"):
        next(frames)


def test_a_bouncing_trigger_fails_before_the_last_frame_is_given(connect):
    fake = FakeCamera(Lamp())
    frames = burst(fake, connect(fake), 2, pulses=3)
    next(frames)
    with pytest.raises(DeviceError, match="trigger line is noisy"):
        next(frames)


def test_an_abandoned_burst_leaves_nothing_for_the_next(connect):
    fake = FakeCamera(Lamp())
    camera = connect(fake)
    next(burst(fake, camera, 6))
    assert [level_of(frame) for frame in burst(fake, camera, 2)] == [0.1, 0.2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"trigger_line": "Line7"}, "one of Line0"), ({"trigger_edge": "rising"}, "No trigger reached the camera")],
)
def test_a_miswired_trigger_is_named(connect, settings, message):
    fake = FakeCamera(Lamp())
    camera = connect(fake, **settings)
    with pytest.raises(DeviceError, match=message):
        list(burst(fake, camera, 2))
    assert level_of(camera.grab()) > 0


@pytest.mark.parametrize(("name", "padding"), [("BayerRG8", 0), ("BayerGR12p", 0), ("BayerGB12", 6), ("Mono10p", 3)])
def test_a_burst_is_spooled_as_it_came_and_unpacks_to_the_same_images(connect, name, padding):
    fake = FakeCamera(lambda exposure_us: TEXTURE[..., None] * COLOUR * fake.scene.level, formats=[name])
    fake.row_padding, fake.scene.level = padding, 1
    camera = connect(fake)
    images = list(burst(fake, camera, 4))
    raw = list(burst(fake, SimpleNamespace(grab_triggered=camera.grab_raw), 4))
    packing = Packing.of(raw[0])
    assert packing.size_bytes < 2.1 * TEXTURE.size
    np.testing.assert_array_equal([packing.unpack(pack(frame)) for frame in raw], images)
