"""Each maker's own words and habits, as its camera descriptions and its examples give them."""

from contextlib import ExitStack, closing

import numpy as np
import pytest

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.camera import genicam_camera
from nelu3d.drivers.camera.genicam import open_camera
from tests.drivers.fakes.genicam import FakeCamera

RAMP = np.tile(np.linspace(0.02, 0.4, 64, dtype=np.float32), (48, 1))


def ramp(exposure_us):
    return RAMP * exposure_us / 10_000


def assert_is_ramp(frame, factor=1.0):
    np.testing.assert_allclose(frame, RAMP * factor * 4095, atol=0.6)


@pytest.fixture
def connect(monkeypatch, tmp_path):
    monkeypatch.setattr(genicam_camera, "QUIET_S", 0.005)
    with ExitStack() as cameras:
        yield lambda fake, **settings: cameras.enter_context(
            closing(open_camera(fake.plug_in(monkeypatch, tmp_path, **settings)))
        )


def test_hikrobot_counts_its_binning_in_words_and_triggers_bursts(connect):
    binning = {name: [f"{name}2", f"{name}1"] for name in ("BinningHorizontal", "BinningVertical")}
    burst = {"TriggerSelector": ["FrameBurstStart"], "AcquisitionBurstFrameCount": (3, 1, 1023, 1)}
    fake = FakeCamera(ramp, features=binning | burst | {"BlackLevel": (200, 0, 4095, 1)})
    assert_is_ramp(connect(fake).grab())
    assert [fake.value(name) for name in binning] == ["BinningHorizontal1", "BinningVertical1"]
    assert fake.value("AcquisitionBurstFrameCount") == 1


def test_a_feature_of_an_unforeseen_type_is_named(connect):
    with pytest.raises(DeviceError, match="keeps BinningVertical at Double"):
        connect(FakeCamera(ramp, features={"BinningVertical": ["Double", "Single"]}))


@pytest.mark.parametrize(
    ("name", "spec", "plain"),
    [
        ("LightSourcePreset", ["Daylight5000K", "Off"], "Off"),  # Basler ace and Daheng
        ("LightSourceSelector", ["Daylight", "Off"], "Off"),
        ("BslLightSourcePreset", ["Daylight5000K", "Off"], "Off"),
        ("BslColorSpace", ["sRgb", "Off"], "Off"),
        ("BslColorSpaceMode", ["sRGB", "RGB"], "RGB"),
        ("BslContrast", (0.3, -1.0, 1.0), 0),
        ("ColorTransformationEnable", True, False),
        ("GammaEnabled", True, False),  # FLIR Blackfly, Flea3 and Grasshopper3
        ("SharpnessEnabled", True, False),
        ("ColorTransformationMode", ["Manual", "Off"], "Off"),  # Allied Vision Mako and Manta
        ("ContrastEnable", True, False),  # Alvium
        ("ConvolutionMode", ["Sharpness", "Off"], "Off"),
        ("SharpnessMode", ["On", "Off"], "Off"),  # Daheng
        ("NoiseReductionMode", ["On", "Off"], "Off"),
    ],
)
def test_processing_that_gamma_does_not_govern_is_turned_off(connect, name, spec, plain):
    fake = FakeCamera(ramp, features={name: spec, "Gamma": (1.0, 0.25, 4.0)})
    fake.processed = lambda signal: signal if fake.value(name) == plain else signal**0.4
    assert_is_ramp(connect(fake).grab())


def test_older_flir_locks_its_gamma_once_that_is_disabled(connect):
    fake = FakeCamera(ramp, features={"GammaEnabled": True}, read_only=["Gamma"])
    fake.processed = lambda signal: signal ** (0.7 if fake.value("GammaEnabled") else 1)
    assert_is_ramp(connect(fake).grab())


def test_flir_takes_the_triggers_settings_only_while_it_is_off(connect):
    locks = dict.fromkeys(("TriggerSource", "TriggerActivation"), "TriggerMode_stored")
    fake = FakeCamera(ramp, features={"TriggerMode": ["Off", "On"]}, locked_by=locks)
    camera = connect(fake)
    for frame in [*camera.grab_triggered(1, fake.pulse), camera.grab()]:
        assert_is_ramp(frame)


def test_allied_visions_clocks_are_not_offered_as_trigger_inputs(connect):
    camera = connect(FakeCamera(ramp, triggers=("Software", "FixedRate", "Line1", "Freerun")))
    with pytest.raises(DeviceError, match=r"one of Line1\.$"):
        next(camera.grab_triggered(2, pytest.fail))


def test_daheng_has_its_own_words_for_the_frame_rate_and_short_exposures(connect):
    modes = {"AcquisitionFrameRateMode": ["On", "Off"], "ExposureTimeMode": ["UltraShort", "Standard"]}
    connect(fake := FakeCamera(ramp, features=modes))
    assert [fake.value(name) for name in modes] == ["Off", "Standard"]


class Lucid(FakeCamera):
    """Its exposure ends at one frame, and it is deaf to triggers until it has been seen to be armed."""

    def __init__(self, scene):
        features = {
            "AcquisitionFrameRateEnable": False,
            "AcquisitionFrameRate": (20.0, 0.1, 20.0),
            "ExposureTime": '<Float Name="ExposureTime"><Value>5000</Value><Min>20</Min><pMax>Frame</pMax></Float>',
            "Frame": '<SwissKnife Name="Frame"><pVariable Name="RATE">AcquisitionFrameRate</pVariable>'
            "<Formula>1000000 / RATE</Formula></SwissKnife>",
            "Fixed": '<IntSwissKnife Name="Fixed"><pVariable Name="ON">AcquisitionFrameRateEnable</pVariable>'
            "<Formula>1 - ON</Formula></IntSwissKnife>",
            "TriggerArmed": False,
        }
        super().__init__(scene, features=features, locked_by={"AcquisitionFrameRate": "Fixed"})
        self.looks = self.ignored = 0

    def node(self, name):
        if name == "TriggerArmed":
            self.looks += 1
            self.nodes.TriggerArmed.value = self.looks > 2
        return super().node(name)

    def _expose(self):
        if self.looks > 2:
            self.looks = 0
            super()._expose()
        else:
            self.ignored += 1


def test_lucid_is_triggered_only_once_it_is_armed(connect):
    camera = connect(fake := Lucid(ramp))
    for frame in [camera.grab(), *camera.grab_triggered(1, fake.pulse), camera.grab()]:
        assert_is_ramp(frame)
    assert fake.ignored == 0


def test_lucid_reaches_long_exposures_by_a_lower_frame_rate_and_is_fast_again_afterwards(connect):
    camera = connect(fake := Lucid(lambda exposure_us: RAMP * exposure_us / 400_000))
    assert camera.info.exposure_limits_us == (20, pytest.approx(1e7))
    assert camera.set_exposure(400_000) == 400_000
    assert_is_ramp(camera.grab())
    assert camera.set_exposure(40_000) == 40_000
    assert (fake.value("AcquisitionFrameRate"), fake.value("AcquisitionFrameRateEnable")) == (20, False)


@pytest.mark.parametrize(
    ("spec", "factor", "taken_db"),
    [
        pytest.param((6.0, 0.0, 24.0, "dB"), lambda gain: 10 ** (gain / 20), 6.0206, id="decibels"),
        pytest.param((6.0, 1.0, 16.0), lambda gain: gain, 6.0206, id="IDS's factor, with no unit"),
        pytest.param((6.0, 1.0, 16.0, "x"), lambda gain: gain, 6.0206, id="a factor"),
        pytest.param((60.0, 0.0, 100.0, "%"), lambda gain: 1 + gain / 10, 0, id="per cent"),
        pytest.param((300, 136, 542, 1), lambda gain: gain / 136, 0, id="raw steps"),
    ],
)
def test_gain_is_decibels_whatever_the_camera_counts_in(connect, spec, factor, taken_db):
    fake = FakeCamera(ramp, features={"Gain": spec})
    fake.gain = lambda: factor(fake.value("Gain"))
    camera = connect(fake)
    assert_is_ramp(camera.grab())
    assert camera.set_gain(6.0206) == pytest.approx(taken_db)
    assert_is_ramp(camera.grab(), 10 ** (taken_db / 20))


@pytest.mark.parametrize("row_padding", [0, 4])
@pytest.mark.parametrize(("name", "bits"), [("Mono10g40IDS", 10), ("Mono12g24IDS", 12)])
def test_ids_packings_give_every_bit(connect, name, bits, row_padding):
    scene = np.random.default_rng(0).uniform(0.01, 1, (48, 64))
    fake = FakeCamera(lambda exposure_us: scene, formats=["Mono8", name])
    fake.row_padding = row_padding
    np.testing.assert_allclose(connect(fake).grab(), scene * (2**bits - 1), atol=0.51)


@pytest.mark.parametrize("name", ["BayerRG10g40IDS", "BayerGR12g24IDS"])
def test_ids_mosaics_keep_their_colours(connect, name):
    scene = np.tile([0.8, 0.4, 0.2], (48, 64, 1))
    camera = connect(FakeCamera(lambda exposure_us: scene, formats=[name]))
    np.testing.assert_allclose(camera.grab() / camera.info.clip_level, scene, atol=0.003)
