import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest

from nelu3d.core.capture import Capture, CaptureInfo
from nelu3d.core.errors import Cancelled, DeviceError, Refusal
from nelu3d.core.folders import list_entries
from nelu3d.core.progress import Progress
from nelu3d.drivers.devices import Devices
from nelu3d.scanner.acquisition.guard import create_devices, create_photographer
from nelu3d.scanner.sequence import spool
from nelu3d.scanner.sequence.burst import IncompleteBurst, record_burst
from nelu3d.scanner.sequence.folder import Burst, frame_folders, is_sequence
from nelu3d.scanner.sequence.spool import Packing, Spool, finish_burst
from nelu3d.scanner.workspace.history import ScanRecord
from tests.scanner.benches import RIG, small_workspace

FRAMES = 12
TAKEN = ScanRecord(rig=RIG, calibration="none", time=datetime.now(UTC), part="Träger")
TINY = {"virtual__width": 160, "virtual__height": 120, "virtual__scene": "falling", "virtual__indirect_light": 0}


def photographer_of(home, kind="analog", **changes):
    profile = small_workspace(home, kind, known_intrinsics=False, **TINY | changes).rig(RIG).read()
    rig = create_devices(profile, print)
    rig.virtual.place()
    return create_photographer(rig, profile)


@cache
def _recorded(base):
    photographer = photographer_of(base / "burst home")
    burst = record_burst(photographer, base / "burst", FRAMES, Progress(), taken=TAKEN)
    return photographer, burst, [Capture.read(folder) for folder in frame_folders(base / "burst")]


@pytest.fixture
def recorded(tmp_path_factory):
    return _recorded(tmp_path_factory.getbasetemp())


@pytest.fixture
def images(recorded):
    return [image for capture in recorded[2] for image in (*capture.patterns, capture.white)]


def replaying(recorded, delivered):
    """A photographer whose camera delivers these images for a burst, and complains as a real one does."""
    source, _, captures = recorded

    def grab_triggered(count, fire):
        fire()
        yield from (*captures[0].patterns, captures[0].white) if count == 2 else delivered
        if count > max(2, len(delivered)):
            raise DeviceError("A frame never came.")

    real = source.devices.camera
    camera = SimpleNamespace(
        info=real.info, set_gain=real.set_gain, set_exposure=real.set_exposure, grab_triggered=grab_triggered
    )
    rig = Devices({"camera": lambda: camera, "projector": lambda: source.devices.projector}, source.devices.clock)
    return create_photographer(rig, source.profile)


def kept(folder, images):
    """For each saved frame, which of the images are its pattern and its flash."""

    def index(saved):
        return next(place for place, image in enumerate(images) if np.array_equal(image, saved))

    captures = {int(path.name): Capture.read(path) for path in frame_folders(folder)}
    return {number: (index(capture.patterns[0]), index(capture.white)) for number, capture in captures.items()}


def test_a_burst_keeps_its_times_and_labels(recorded):
    photographer, burst, captures = recorded
    true_s = photographer.devices.camera.frame_times_s
    assert (burst.kept, burst.timed, burst.period_us) == (FRAMES, True, 5000)
    assert burst.flash_delay_us == pytest.approx(1e6 * (true_s[1] - true_s[0]))
    since_s = [(capture.info.time - captures[0].info.time).total_seconds() for capture in captures]
    assert since_s == pytest.approx(np.array(true_s[::2]) - true_s[0])
    assert {capture.info.part for capture in captures} == {"Träger"}


@pytest.mark.parametrize("ignored", [[0], [1], [8], [9], [23], [4, 15]])
def test_an_ignored_trigger_swaps_nothing_and_costs_only_its_frame(recorded, images, tmp_path, ignored):
    delivered = [image for index, image in enumerate(images) if index not in ignored]
    with pytest.raises(IncompleteBurst, match=f"{FRAMES - len(ignored)} of {FRAMES} frames are usable") as caught:
        record_burst(replaying(recorded, delivered), tmp_path / "b", FRAMES, Progress())
    sound = set(range(FRAMES)) - {index // 2 for index in ignored}
    assert kept(tmp_path / "b", images) == {number: (2 * number, 2 * number + 1) for number in sound}
    assert caught.value.burst.timed
    assert len(list((tmp_path / "b/unpaired").iterdir())) == len(ignored)


@pytest.mark.parametrize("noise_at", [15, 16])
def test_a_lost_and_an_added_trigger_do_not_hide_each_other(recorded, images, tmp_path, noise_at):
    delivered = [*images[:5], *images[6:noise_at], images[0] // 50, *images[noise_at:]]
    with pytest.raises(IncompleteBurst, match="others were added"):
        record_burst(replaying(recorded, delivered), tmp_path / "b", FRAMES, Progress())
    pairs = kept(tmp_path / "b", images).values()
    assert len(pairs) >= FRAMES - 3
    assert all(pattern % 2 == 0 and flash == pattern + 1 for pattern, flash in pairs)


def test_a_whole_frame_lost_unseen_leaves_no_wrong_times(recorded, images, tmp_path):
    with pytest.raises(IncompleteBurst):
        record_burst(replaying(recorded, images[:6] + images[8:]), tmp_path / "b", FRAMES, Progress())
    assert not Burst.of(tmp_path / "b").timed
    assert [Capture.read(path).info.time for path in frame_folders(tmp_path / "b")] == [None] * (FRAMES - 1)


def test_a_camera_that_misses_every_flash_gives_no_frames(recorded, images, tmp_path):
    with pytest.raises(IncompleteBurst, match="0 of 12"):
        record_burst(replaying(recorded, images[::2]), tmp_path / "b", FRAMES, Progress())


@pytest.mark.parametrize(("task", "frames"), [("Recording", 5), ("Pairing", FRAMES), ("Saving", FRAMES)])
def test_an_interruption_loses_no_frame(recorded, images, tmp_path, task, frames):
    progress = Progress(lambda step: (step.task, step.done) == (task, 4) and progress.cancel())
    with pytest.raises(Cancelled):
        record_burst(replaying(recorded, images), tmp_path / "b", FRAMES, progress)
    assert recorded[0].devices.projector.next_flash() is None
    assert is_sequence(tmp_path / "b")
    finish_burst(tmp_path / "b", Progress())
    assert kept(tmp_path / "b", images) == {number: (2 * number, 2 * number + 1) for number in range(frames)}
    assert len(list_entries(tmp_path / "b")) == frames + 1


def test_a_burst_is_not_unpacked_from_under_its_recorder(recorded, images, tmp_path):
    def meddle(step):
        if step.done == 3:
            with ThreadPoolExecutor() as other, pytest.raises(Refusal, match="still being recorded"):
                other.submit(finish_burst, tmp_path / "b", Progress()).result()

    assert record_burst(replaying(recorded, images), tmp_path / "b", FRAMES, Progress(meddle)).kept == FRAMES


def test_a_slow_disk_does_not_fill_the_memory(recorded, images, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "WAITING_BYTES", 3 * images[0].nbytes)
    Spool.create(tmp_path, recorded[1], CaptureInfo(), Packing.of(images[0]), *images[:2])
    disk, taken = threading.Event(), []
    monkeypatch.setattr(spool, "ThreadPoolExecutor", partial(ThreadPoolExecutor, initializer=disk.wait))
    threading.Timer(0.3, disk.set).start()
    with Spool(tmp_path).writing() as write:
        for image in images:
            write(image.tobytes())
            taken.append(disk.is_set())
    assert taken.count(False) <= 4
    assert len(Spool(tmp_path)) == len(images)


def test_what_cannot_work_is_refused_before_anything_is_written(recorded, images, tmp_path, monkeypatch):
    analog = replaying(recorded, images)
    for photographer, frames, rate_hz, message in [
        (photographer_of(tmp_path / "home", "dlp"), 3, None, "needs the analog projector"),
        (analog, 0, None, "1 or more"),
        (analog, 100_001, None, "limit is 100,000"),
        (analog, 3, 1e6, "Choose such a rate"),
        (analog, 3, float("nan"), "Choose such a rate"),
    ]:
        with pytest.raises(Refusal, match=message):
            record_burst(photographer, tmp_path / "b", frames, Progress(), rate_hz=rate_hz)
    with pytest.raises(Refusal, match="already exists"):
        record_burst(analog, tmp_path, 3, Progress())
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1e6))
    with pytest.raises(Refusal, match="disk space"):
        record_burst(analog, tmp_path / "b", FRAMES, Progress())
    assert not (tmp_path / "b").exists()
