import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from nelu3d.core import limits
from nelu3d.core.capture import Capture, CaptureInfo
from nelu3d.core.errors import Refusal
from nelu3d.core.images import read_image, write_png


def frame(seed, shape=(30, 40), top=4096, dtype=np.uint16):
    return np.random.default_rng(seed).integers(0, top, shape).astype(dtype)


CLEAN = Capture(frame(20), tuple(map(frame, range(12))), frame(21))


@pytest.fixture
def folder(tmp_path):
    CLEAN.write(tmp_path / "Prüfstand 2 [ß]")
    return tmp_path / "Prüfstand 2 [ß]"


def assert_same(found, expected=CLEAN):
    assert np.array_equal(
        [found.white, found.black, *found.patterns], [expected.white, expected.black, *expected.patterns]
    )


def test_everything_survives_a_round_trip(tmp_path):
    white, pattern, black = (frame(seed, (30, 40, 3), 256, np.uint8) for seed in range(3))
    empty = Capture(pattern, (white,), black * 0)
    capture = Capture(white, (pattern,), black, frame(3) > 99, empty, CaptureInfo(part="Zahnrad ø8", clip_level=250))
    capture.write(tmp_path / "scan")
    found = Capture.read(tmp_path / "scan")
    assert_same(found, capture)
    assert_same(found.empty, empty)
    assert np.array_equal(found.mask, capture.mask)
    assert (found.info, found.clip_level) == (capture.info, 250)


def test_only_a_capture_is_replaced_and_only_when_asked(folder):
    with pytest.raises(Refusal, match="already exists"):
        CLEAN.write(folder)
    with pytest.raises(Refusal, match="not a capture"):
        CLEAN.write(folder.parent, force=True)
    Capture(frame(1), (frame(2),)).write(folder, force=True)
    assert len(Capture.read(folder).patterns) == 1


def test_capitals_litter_and_short_numbers_change_nothing(folder):
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.upper().replace("_0", "_")))
    for name in (".DS_Store", "Thumbs.db", "._white.png", "pattern_01 - Copy.png", "pattern_02.png.bak", "white.jpg"):
        (folder / name).write_bytes(b"\0\5")
    assert_same(Capture.read(folder))


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        (".tiff", lambda path, image: path.write_bytes(cv2.imencode(".tiff", image)[1])),
        (".TIF", lambda path, image: tifffile.imwrite(path, image, byteorder=">", bigtiff=True, compression="zlib")),
        (".tif", lambda path, image: tifffile.imwrite(path, np.dstack([image] * 3), photometric="rgb")),
        (".png", lambda path, image: write_png(path, np.dstack([image] * 3))),
        (
            ".png",
            lambda path, image: path.write_bytes(cv2.imencode(".png", np.dstack([image] * 3 + [image | 65535]))[1]),
        ),
    ],
)
def test_other_ways_to_store_the_same_grey_values(folder, suffix, save):
    (folder / "pattern_03.png").unlink()
    save(folder / f"pattern_03{suffix}", CLEAN.patterns[3])
    assert_same(Capture.read(folder))


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_colour_tiffs_keep_their_channels(tmp_path, planes, dtype):
    image = frame(0, (30, 40, 3), 256, dtype)
    for name in ("white", "pattern_00"):
        stored = image if planes == "contig" else np.moveaxis(image, -1, 0)
        tifffile.imwrite(tmp_path / f"{name}.tif", stored, photometric="rgb", planarconfig=planes)
    assert np.array_equal(Capture.read(tmp_path).white, image)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("share", [0, 0.5, 0.95])
def test_a_truncated_file_is_named(folder, suffix, share):
    (folder / "pattern_01.png").unlink()
    path = folder / f"pattern_01{suffix}"
    (write_png if suffix == ".png" else tifffile.imwrite)(path, CLEAN.patterns[1])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(Refusal, match=f"pattern_01{suffix} is cut short"):
        Capture.read(folder)


@pytest.mark.parametrize(
    ("name", "image", "message"),
    [
        ("pattern_05.png", None, "pattern_05 is missing"),
        ("pattern_5.png", frame(0), "holds both"),
        ("white.tiff", frame(0), "holds both"),
        ("pattern_12.jpg", frame(0, dtype=np.uint8), "pattern_12.jpg is 8-bit"),
        ("pattern_12.tiff", frame(0, dtype=np.float32), "float32"),
        ("black.png", frame(0, (15, 20)), "black.png is 20 x 15 pixels, but white.png is 40 x 30"),
        ("pattern_02.png", frame(0, dtype=np.uint8), "pattern_02.png is 8-bit"),
        ("pattern_02.png", frame(0, (30, 40, 3)), "pattern_02.png is in colour"),
        ("mask.png", frame(0, (15, 20)), "mask.png is 20 x 15"),
        ("mask.png", frame(0) * 0, "marks nothing"),
    ],
)
def test_an_inconsistent_folder_is_refused_by_name(folder, name, image, message):
    if image is None:
        (folder / name).unlink()
    else:
        (folder / name).write_bytes(cv2.imencode((folder / name).suffix, image)[1])
    with pytest.raises(Refusal, match=message):
        Capture.read(folder)


def test_the_transparent_part_of_a_mask_is_not_the_object(folder):
    mask = np.full((30, 40, 4), 255, np.uint8)
    mask[:10, :, 3] = mask[20:, :, :3] = 0
    (folder / "mask.png").write_bytes(cv2.imencode(".png", mask)[1])
    assert np.flatnonzero(Capture.read(folder).mask.any(1)).tolist() == list(range(10, 20))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_the_clip_level_follows_the_bits_in_use(bits):
    image = frame(0, top=int(0.8 * 2**bits))
    assert Capture(image, (image,)).clip_level == 2**bits - 1
    assert Capture(image << 16 - bits, (image << 16 - bits,)).clip_level == 2**16 - 2 ** (16 - bits)


def test_a_sensor_that_clips_early_is_noticed():
    image = np.minimum(frame(0, top=5000), 4031)
    assert Capture(image, (image,)).clip_level == 4031


def test_limits_say_by_how_much(tmp_path):
    Capture(frame(0), (frame(1),) * 46).write(tmp_path / "many")
    with pytest.raises(Refusal, match=r"46 patterns, and the limit is 44\. Use 2 fewer"):
        Capture.read(tmp_path / "many")
    limits.require_pixels(6464, 4852, "A large camera")
    with pytest.raises(Refusal, match=r"150\.0 megapixels"):
        limits.require_pixels(15_000, 10_000, "The image")
    with pytest.raises(Refusal, match=r"needs 1,000,000,000\.0 GB of disk space"):
        limits.require_disk(tmp_path / "not" / "yet", 1e18, "The sweep")
    with pytest.raises(Refusal, match=r"of memory.*Free"):
        limits.require_memory(1e18, "The fit")


@pytest.mark.parametrize(
    ("info", "message"),
    [({"exposure_us": 9000}, None), ({}, "Give exposure_us"), ({"exposure_us": 9000, "gain_db": 6}, "gain")],
)
def test_brackets_are_read_back_only_if_they_can_be_merged(tmp_path, info, message):
    frame = np.full((6, 8), 40, np.uint8)
    bracket = Capture(frame * 3, (frame * 2,), info=CaptureInfo(**info))
    Capture(frame, (frame,), info=CaptureInfo(exposure_us=3000), brackets=(bracket,)).write(tmp_path / "scan")
    if message:
        with pytest.raises(Refusal, match=message):
            Capture.read(tmp_path / "scan")
    else:
        (read,) = Capture.read(tmp_path / "scan").brackets
        assert (read.info.exposure_us, read.white[0, 0], read.patterns[0][0, 0]) == (9000, 120, 80)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".tif", ".png", ".jpg"])
@pytest.mark.parametrize("colours", [(), (3,)])
def test_pixels_are_read_as_stored_whatever_the_orientation_tag(tmp_path, orientation, suffix, colours):
    ramp = np.add.outer(np.arange(16) * 3, np.arange(24) * 8).astype(np.uint8)
    image, path, tags = np.dstack([ramp] * 3) if colours else ramp, tmp_path / f"white{suffix}", Image.Exif()
    tags[274] = orientation
    if suffix == ".tif":
        tifffile.imwrite(path, image, extratags=[(274, "H", 1, orientation)], rowsperstrip=5)
    else:
        Image.fromarray(image).save(path, exif=tags, quality=100)
    assert np.abs(read_image(path).astype(int) - image).max() <= (suffix == ".jpg")


@pytest.mark.parametrize("suffix", [".bmp", ".JPG", ".jpeg"])
def test_grey_bmp_and_jpeg_frames_are_mono(tmp_path, suffix):
    mask = cv2.circle(np.zeros((30, 40), np.uint8), (20, 15), 9, 255, -1)
    images = {"white": mask * 0 + 200, "pattern_00": mask * 0 + 90, "mask": mask}
    for name, image in images.items():
        Image.fromarray(np.dstack([image] * 3)).save(tmp_path / f"{name}{suffix}")
    capture = Capture.read(tmp_path)
    assert np.array_equal(capture.white, images["white"])
    assert np.array_equal(capture.patterns[0], images["pattern_00"])
    assert np.array_equal(capture.mask, mask > 0)


def test_a_jpeg_whose_end_is_still_zeros_is_refused_and_one_with_padding_is_not(tmp_path):
    picture = np.random.default_rng(0).integers(0, 255, (120, 160), np.uint8)
    data, thumbnail = (cv2.imencode(".jpg", image)[1].tobytes() for image in (picture, picture[:8, :8]))
    data = data[:2] + b"\xff\xe5" + (len(thumbnail) + 2).to_bytes(2) + thumbnail + data[2:]
    (path := tmp_path / "white.jpg").write_bytes(data + bytes(500))
    assert read_image(path).shape == picture.shape
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with pytest.raises(Refusal, match="cut short"):
        read_image(path)


def test_two_patterns_cannot_stand_in_for_a_white_frame(tmp_path):
    CLEAN.only(slice(2)).write(tmp_path / "scan")
    (tmp_path / "scan" / "white.png").unlink()
    with pytest.raises(Refusal, match=r"no white\.png"):
        Capture.read(tmp_path / "scan")
