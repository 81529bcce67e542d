"""Image files pass through bytes, because OpenCV cannot open every path on Windows."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.core.json_files import read_bytes
from nelu3d.core.limits import require_pixels

LOSSLESS = (".png", ".tif", ".tiff", ".bmp")
PHOTOGRAPHS = (*LOSSLESS, ".jpg", ".jpeg")
# OpenCV turns a TIFF as its orientation tag says. For each tag, the way back: transpose, then steps down and across.
_TURN_BACK = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, -1, 1),
    7: (True, -1, -1),
    8: (True, 1, -1),
}


def _decode(path: Path) -> np.ndarray:
    damaged = Refusal(f"{path} is cut short or damaged.", "Copy it again, or take it again.")
    data = read_bytes(path)
    require_pixels(*_read_header_size(data), str(path))
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error as error:
        raise damaged from error
    if image is None or _is_unfinished_jpeg(data):
        raise damaged
    require_pixels(image.shape[1], image.shape[0], str(path))
    return _restore_tiff(image, data, path) if data[:2] in (b"II", b"MM") else image


def _is_unfinished_jpeg(data: bytes) -> bool:
    """A copy may get its length before its contents, and zeros decode. The picture must reach its end marker."""
    if not data.startswith(b"\xff\xd8"):
        return False
    from PIL.JpegImagePlugin import JpegImageFile

    with suppress(OSError, SyntaxError), JpegImageFile(stream := io.BytesIO(data)):  # which reads past any thumbnail
        return data.find(b"\xff\xd9", stream.tell()) < 0
    return False


def _read_header_size(data: bytes) -> tuple[int, int]:
    """A small file can unpack to gigabytes, so its size is read first. A faulty header is left to OpenCV."""
    from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin

    readers: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
        b"\x89P": PngImagePlugin.PngImageFile,
        b"\xff\xd8": JpegImagePlugin.JpegImageFile,
        b"BM": BmpImagePlugin.BmpImageFile,
    }
    with suppress(Exception):
        if data[:2] in readers:
            return readers[data[:2]](io.BytesIO(data)).size
        import tifffile

        with tifffile.TiffFile(io.BytesIO(data)) as file:
            return file.pages.first.imagewidth, file.pages.first.imagelength
    return 0, 0


def _restore_tiff(image: np.ndarray, tiff: bytes, path: Path) -> np.ndarray:
    """Undo what OpenCV does to a TIFF: it turns the picture, and scrambles deep colours in separate planes."""
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(tiff)) as file:
            page = file.pages.first
            if page.axes == "SYX" and image.ndim == 3 and image.itemsize > 1:
                return np.dstack(list(page.asarray()[2::-1]))
            transpose, down, across = _TURN_BACK.get(page.tags.valueof("Orientation"), (False, 1, 1))
    except ValueError as error:
        raise Refusal(f"{path} cannot be read ({error}).", "Save it as PNG, or as TIFF without compression.") from error
    return np.ascontiguousarray((image.swapaxes(0, 1) if transpose else image)[::down, ::across])


def read_image(path: Path) -> np.ndarray:
    """Return uint8 or uint16 without alpha: (height, width), or (height, width, 3) in RGB order."""
    image = _decode(path)
    if image.dtype not in (np.uint8, np.uint16):
        raise Refusal(f"{path} holds {image.dtype} values. Save it with unsigned whole numbers of 8 to 16 bits.")
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def read_mask(path: Path) -> np.ndarray:
    """The mask is true where the image is neither zero nor transparent."""
    image = np.atleast_3d(_decode(path))
    marked = image > (0 if path.suffix.lower() in LOSSLESS else image.max() // 2)  # JPEG speckles the black
    return np.asarray(marked[..., :3].any(-1) & marked[..., 3:].all(-1))


def write_png(path: Path, image: np.ndarray) -> None:
    if image.dtype not in (np.uint8, np.uint16):
        raise TypeError(f"PNG cannot hold {image.dtype} without loss")
    stored = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    path.write_bytes(cv2.imencode(".png", stored)[1].data)


def mark_simulated(picture: np.ndarray) -> np.ndarray:
    """Label an RGB picture, so that nobody can take it for one of a real part."""
    scale = picture.shape[1] / 900
    corner, thickness = (round(12 * scale), round(34 * scale)), max(1, round(2 * scale))
    return cv2.putText(
        picture, "SIMULATED", corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 170, 40), thickness, cv2.LINE_AA
    )


def is_grey(image: np.ndarray) -> bool:
    """Return whether an image is mono, or mono saved as RGB."""
    return image.ndim == 2 or all((part[..., 1:] == part[..., :1]).all() for part in (image[::16, ::16], image))


def mono_if_grey(images: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Make a capture's frames mono if all are grey. Many programs give a mono camera's pictures as RGB."""
    if not all(map(is_grey, images)):
        return list(images)
    return [image if image.ndim == 2 else image[..., 0].copy() for image in images]


def size_text(image: np.ndarray) -> str:
    return f"{image.shape[1]} x {image.shape[0]} pixels"


def bin_pixels(image: np.ndarray, factor: int) -> np.ndarray:
    """Average whole blocks. Pixel p of the result has its centre at (p + 0.5) * factor - 0.5."""
    if factor == 1:
        return image
    height, width = image.shape[0] // factor, image.shape[1] // factor
    return cv2.resize(image[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)


def infer_clip_level(images: Sequence[np.ndarray]) -> float:
    """Estimate the value at which the sensor clips, for 8 to 16 bits at either end of the stored word."""
    peak = max(int(image.max()) for image in images)
    used_bits = int(np.bitwise_or.reduce([np.bitwise_or.reduce(image, None) for image in images]))
    step = min(used_bits & -used_bits, 256) if images[0].dtype == np.uint16 and used_bits else 1
    word = next(2**bits for bits in (8, 10, 12, 14, 16) if peak < 2**bits)
    ceiling = 2**16 - step if step > 2 else word - step
    if 0.93 * ceiling < peak < ceiling:  # Some sensors stop short of the top, and their pixels pile up there.
        at_peak = sum(np.count_nonzero(image == peak) for image in images)
        just_below = sum(np.count_nonzero(image >= peak - 2 * step) for image in images) - at_peak
        if at_peak > 20 + 5 * just_below:
            return float(peak)
    return float(ceiling)
