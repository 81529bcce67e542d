"""The GenICam driver against two real GenTL producers."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from genicam import genapi, gentl

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.camera.genicam import PRODUCER_PATH, list_cameras, open_camera
from nelu3d.drivers.camera.gentl import core
from nelu3d.profiles.camera import GenicamSettings
from tests.drivers.producers import TLSIMU, VIKY

RED_VIKY = GenicamSettings(producers=[VIKY], serial="0", region=(0, 0, 120, 100))
MONO_TLSIMU = GenicamSettings(producers=[TLSIMU], serial="SN_InterfaceB_0", region=(0, 0, 64, 48))


def test_the_cameras_of_both_producers_are_listed():
    found = {(camera.producer.name, camera.serial) for camera in list_cameras([VIKY, TLSIMU])}
    assert len(found) == 7
    assert {("viky.cti", "2"), ("TLSimu.cti", "SN_InterfaceA_1")} < found


@pytest.mark.parametrize(("serial", "channel"), [("0", 0), ("2", 2)])
def test_the_serial_number_picks_the_camera_and_rgba_keeps_its_order(serial, channel):
    settings = RED_VIKY.model_copy(update={"serial": serial, "pixel_format": "RGBa8"})
    with closing(open_camera(settings)) as camera:
        frame = camera.grab()
    # Each viky camera draws a ball of its own colour on white.
    assert frame.shape == (100, 120, 3)
    assert frame.sum(axis=(0, 1)).argmax() == channel


def test_a_pause_queues_no_old_frames_under_the_software_trigger():
    with closing(open_camera(MONO_TLSIMU)) as camera:
        first = camera.grab()
        time.sleep(0.1)
        # TLSimu draws a ramp that rises by one with each frame that it takes.
        np.testing.assert_array_equal(first - first[0, 0], np.add.outer(np.arange(48), np.arange(64)))
        np.testing.assert_array_equal(camera.grab(), first + 1)


def test_a_missing_feature_is_explained():
    with closing(open_camera(RED_VIKY)) as camera:
        assert camera.set_gain(6) == 0
        with pytest.raises(DeviceError, match="no ExposureTime"):
            camera.set_exposure(1000)
        with pytest.raises(DeviceError, match="no trigger input Line0"):
            next(camera.grab_triggered(2, pytest.fail))


def test_an_open_camera_is_held_but_still_listed_and_keeps_working():
    with closing(open_camera(RED_VIKY)) as camera:
        with pytest.raises(DeviceError, match="held by another program"):
            open_camera(RED_VIKY)
        assert len(list_cameras([VIKY])) == 3
        assert camera.grab().shape == (100, 120)


def test_harvesters_does_not_keep_ctrl_c():
    before = signal.getsignal(signal.SIGINT)
    with closing(open_camera(RED_VIKY)):
        assert signal.getsignal(signal.SIGINT) is before


def test_harvesters_is_imported_late_and_leaves_the_warning_filters_alone():
    script = (
        "import sys, warnings, numpy, nelu3d.drivers.camera.genicam; assert 'harvesters' not in sys.modules;"
        "before = list(warnings.filters); import nelu3d.drivers.camera.gentl; assert warnings.filters == before"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_producers_are_found_on_the_standard_path_and_a_broken_one_hides_nothing(monkeypatch, tmp_path):
    (tmp_path / "broken.cti").write_text("not a library")
    monkeypatch.setenv(PRODUCER_PATH, os.pathsep.join([str(tmp_path), "", str(VIKY.parent), str(VIKY.parent)]))
    assert [camera.serial for camera in list_cameras()] == ["0", "1", "2"]
    with pytest.raises(DeviceError, match=r"(?s)No camera has the serial 9.*broken\.cti cannot be loaded"):
        open_camera(GenicamSettings(serial="9"))


def test_a_missing_producer_is_explained(monkeypatch, tmp_path):
    monkeypatch.delenv(PRODUCER_PATH, raising=False)
    with pytest.raises(DeviceError, match=f"{PRODUCER_PATH}. Install the camera maker's SDK"):
        open_camera(GenicamSettings())
    with pytest.raises(DeviceError, match=r"typo\.cti is not a file"):
        list_cameras([tmp_path / "typo.cti"])


NOT_UTF_8 = UnicodeDecodeError("utf-8", b"\xd5", 0, 1, "invalid continuation byte")


@pytest.mark.parametrize("error", [NOT_UTF_8, genapi.LogicalErrorException("The target port does not hold any URL.")])
def test_a_transport_module_with_no_readable_description_does_not_stop_the_camera(monkeypatch, error):
    create = core.Module._create_node_map

    def only_the_cameras(module, **where):
        if not isinstance(module, core.RemoteDevice):
            raise error
        return create(module, **where)

    monkeypatch.setattr(core.Module, "_create_node_map", only_the_cameras)
    with closing(open_camera(MONO_TLSIMU)) as camera:
        assert camera.grab().shape == (48, 64)


def test_a_librarys_own_exception_is_no_traceback_and_blames_no_cable(monkeypatch):
    def unreadable(*_, **__):
        raise NOT_UTF_8

    monkeypatch.setattr(core.Module, "_create_node_map", unreadable)
    with pytest.raises(DeviceError, match=r"software failed \(UnicodeDecodeError.*Update the maker's SDK"):
        open_camera(MONO_TLSIMU)


@pytest.mark.parametrize("module", [gentl.System, gentl.Interface])
def test_a_producer_whose_error_harvesters_swallows_is_not_taken_for_no_camera(monkeypatch, capfd, module):
    def no_driver(_):
        raise gentl.IoException("the kernel driver is missing")

    monkeypatch.setattr(module, "open", no_driver)
    with pytest.raises(DeviceError, match=r"viky\.cti failed while it looked.*kernel driver is missing") as refusal:
        open_camera(RED_VIKY)
    assert "cable" not in str(refusal.value)
    assert "Traceback" not in capfd.readouterr().err
