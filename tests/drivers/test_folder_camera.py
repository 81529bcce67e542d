"""A camera behind a tethering program."""

import shlex
import subprocess
import sys

import numpy as np
import psutil
import pytest

from nelu3d.core.errors import Cancelled, DeviceError
from nelu3d.core.progress import Progress
from nelu3d.drivers.camera.folder import FolderCamera
from nelu3d.drivers.clock import RealClock
from nelu3d.profiles.camera import FolderSettings
from tests.drivers.fakes.tethered import Tethered


def grey(level, shape=(96, 128, 3)):
    return lambda: np.full(shape, level) + np.random.default_rng(1).integers(-9, 10, shape)


@pytest.fixture
def dslr(tmp_path):
    return Tethered(tmp_path / "Fotos für 3D", grey(20))


def level(frame):
    assert np.ptp(frame.mean((1, 2))) < 4
    return round(frame.mean(), -1)


def shot(dslr, level, kind="JPEG"):
    dslr.scene = grey(level)
    return dslr.photograph(kind)


def test_each_frame_is_the_next_whole_file_and_every_file_stays(dslr):
    camera = dslr.open()
    assert (camera.info.model, camera.info.optics, camera.set_exposure(5)) == ("EOS 2000D", "focal length 35", 250_000)
    for brightness in (200, 50, 120):
        dslr.scene = grey(brightness)
        assert level(camera.grab(dslr.obliging())) == brightness
    assert len(list(dslr.folder.iterdir())) == 4


@pytest.mark.parametrize("name", ["first.jpg", "2027_01_02/IMG 1.JPEG", "new.png"])
def test_the_program_may_reuse_a_name_or_start_a_subfolder(dslr, name):
    camera = dslr.open()
    dslr.write(1, name, shot(dslr, 90, "PNG" if name.endswith("png") else "JPEG"))
    assert level(camera.grab()) == 90


def test_raw_files_hidden_files_and_the_last_photographs_twin_are_passed_over(dslr):
    camera = dslr.open()
    dslr.write(0.1, "first.png", shot(dslr, 20, "PNG"))
    dslr.write(0.1, "._next.jpg", b"resource fork")
    dslr.write(1, "next.CR2", b"raw")
    dslr.write(4, "next.jpg", shot(dslr, 90))
    assert level(camera.grab()) == 90


def test_of_two_photographs_the_later_is_taken_and_one_between_grabs_is_not(dslr):
    camera = dslr.open()
    (dslr.folder / "stray.jpg").write_bytes(shot(dslr, 40))
    dslr.write(1, "a.jpg", shot(dslr, 60))
    dslr.write(1.2, "b.jpg", shot(dslr, 90))
    assert level(camera.grab()) == 90


@pytest.mark.parametrize(
    ("tags", "advice"),
    [
        ({"ExposureTime": 1 / 30}, r"shutter time from 1/4 s to 1/30 s.*manual mode"),
        ({"ISOSpeedRatings": 400}, "ISO from 100 to 400"),
        ({"FocalLength": 50.0}, "focal length 50.*zoom"),
    ],
)
def test_a_camera_that_adjusts_itself_is_refused_by_the_setting(dslr, tags, advice):
    camera = dslr.open()
    camera.grab(dslr.obliging())
    dslr.tags |= tags
    with pytest.raises(DeviceError, match=advice):
        camera.grab(dslr.obliging())


def test_an_exposure_that_the_user_changed_since_the_last_run_is_taken_up(dslr):
    camera = dslr.open()
    dslr.tags["ExposureTime"] = 0.5
    camera.grab(dslr.obliging())
    assert camera.info.exposure_limits_us == (500_000, 500_000)


@pytest.mark.parametrize(
    ("name", "data", "advice"),
    [
        ("notes.txt", lambda dslr: b"", "No new photograph arrived"),
        ("a.HEIC", lambda dslr: b"heic", "a.HEIC is in a format.*JPEG"),
        ("a.jpg", lambda dslr: dslr.photograph()[:-900], "cut short"),
        ("a.jpg", lambda dslr: (dslr.folder / "first.jpg").read_bytes(), "copy of an earlier"),
    ],
)
def test_what_is_no_new_photograph_is_named(dslr, name, data, advice):
    camera = dslr.open(timeout_s=15)
    dslr.write(1, name, data(dslr))
    with pytest.raises(DeviceError, match=advice):
        camera.grab()


def test_an_empty_or_missing_folder_says_what_to_do(dslr):
    (dslr.folder / "first.jpg").unlink()
    with pytest.raises(DeviceError, match="Take one photograph"):
        dslr.open()
    dslr.folder.rmdir()
    with pytest.raises(DeviceError, match=r"camera\.folder"):
        dslr.open()


def with_command(folder, program, *arguments, **settings):
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    command = join([sys.executable, "-S", "-c", program, *map(str, arguments)])
    return FolderCamera(FolderSettings(folder=folder, command=command, **settings), RealClock())


def test_a_command_fires_the_shutter_in_the_folder_and_no_shell_reads_it(dslr, tmp_path):
    card, folder = tmp_path / "card $HOME; x.jpg", tmp_path / "empty"
    folder.mkdir()
    card.write_bytes(shot(dslr, 60))
    camera = with_command(folder, "import shutil, sys; shutil.copy(sys.argv[1], 'capt.jpg')", card)
    card.write_bytes(shot(dslr, 150))
    assert level(camera.grab()) == 150


def test_a_command_that_fails_hangs_or_is_cancelled_leaves_no_process(dslr):
    before = psutil.Process().children()
    with pytest.raises(DeviceError, match=r"status 1\. Could not claim the USB device"):
        with_command(dslr.folder, "raise SystemExit('Could not claim the USB device')").grab()
    with pytest.raises(DeviceError, match="did not end"):
        with_command(dslr.folder, "import time; time.sleep(60)", timeout_s=0.1).grab()
    progress = Progress(lambda step: progress.cancel())
    with pytest.raises(Cancelled):
        with_command(dslr.folder, "import time; time.sleep(60)").grab(progress)
    with pytest.raises(DeviceError, match="gphoto9 cannot be started"):
        dslr.open(command="gphoto9 --capture").grab()
    assert psutil.Process().children() == before
