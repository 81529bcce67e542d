"""This reads intrinsics from OpenCV's YAML, XML and JSON, ROS camera_info, and LookUp3D's JSON."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.core.errors import Refusal
from nelu3d.core.json_files import nesting_error, read_bytes, read_json
from nelu3d.core.limits import MAX_TEXT_MB, require_pixels

SUFFIXES = (".json", ".yml", ".yaml", ".xml")
# Keys are compared in lower case and without underscores.
MATRIX = ("cameramatrix", "k", "mtx")
DISTORTION = ("distortioncoefficients", "distcoeffs", "distortioncoeffs", "d", "dist")
WIDTH, HEIGHT = ("imagewidth", "resx", "width"), ("imageheight", "resy", "height")
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial", "radtan")
_MAX_NUMBERS = 100  # YAML's references let a short file hold billions


def read_camera(path: Path, image_size: Callable[[], tuple[int, int]] | None = None) -> CameraModel:
    """`image_size` is asked for the width and height only if the file states none."""
    data = {re.sub(r"[\W_]", "", str(key).lower()): value for key, value in _load(path).items()}

    def numbers(keys: tuple[str, ...]) -> np.ndarray:
        key = next((key for key in keys if data.get(key) is not None), None)
        try:
            return _parse_numbers(data[key]) if key else np.zeros(0)
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise Refusal(f"{path} has something other than numbers under {key}. Correct it.") from error

    matrix, distortion = numbers(MATRIX), numbers(DISTORTION)
    _require_pinhole(data, distortion, path)
    if len(matrix) != 9 or len(distortion) not in (4, 5, 8, 12, 14):
        raise Refusal(
            f"{path} needs a camera_matrix of 9 numbers, and 4, 5, 8, 12 or 14 distortion_coefficients. Correct it."
        )
    if matrix[[0, 4]].min() <= 0 or not np.allclose(matrix[[1, 3, 6, 7, 8]], [0, 0, 0, 0, 1], atol=1e-6):
        raise Refusal(f"The camera_matrix in {path} must read fx 0 cx, 0 fy cy, 0 0 1, row by row. Correct it.")
    size = np.r_[numbers(WIDTH), numbers(HEIGHT)]
    if len(size) != 2 or not 1 <= size.min() <= size.max() < 1e9:
        size = np.array(image_size() if image_size else [0, 0])
        if not (np.abs(matrix[[2, 5]] - size / 2) < 0.15 * size).all():
            raise Refusal(
                f"{path} states no image size, and may be for another than the camera's. Add the image_width and "
                "image_height at which it was measured."
            )
    width, height = map(int, size)
    require_pixels(width, height, f"The camera in {path}")
    if not (size.max() / 10 < matrix[[0, 4]].min() <= matrix[[0, 4]].max() < 1000 * size.max()):
        raise Refusal(
            f"The focal length in {path}, {matrix[0]:g}, cannot be that of an image {width} pixels wide.",
            "Give the intrinsics in pixels, not in millimetres.",
        )
    if np.abs(matrix[[2, 5]]).max() > 100 * size.max() or np.abs(distortion).max() > 1e9:
        raise Refusal(f"The intrinsics in {path} are not those of any lens.", "Measure them again, or remove the file.")
    return CameraModel(width, height, matrix.reshape(3, 3), distortion)


def _load(path: Path) -> dict:
    if path.suffix.lower() == ".json":
        return read_json(path)
    import yaml

    try:
        if path.suffix.lower() == ".xml":
            return {
                node.tag: node.findtext("data", node.text)
                for node in ElementTree.fromstring(read_bytes(path, MAX_TEXT_MB))
            }
        # OpenCV's first line is not YAML. The base loader builds only text, lists and tables, whatever the tags.
        data = yaml.load(re.sub(rb"%YAML[^\r\n]*", b"", read_bytes(path, MAX_TEXT_MB)), yaml.BaseLoader)
    except RecursionError as error:
        raise nesting_error(path) from error
    except (yaml.YAMLError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise Refusal(f"{path} cannot be read ({' '.join(str(error).split())}). Correct it.") from error
    return data if isinstance(data, dict) else {}


def _parse_numbers(value: object) -> np.ndarray:
    value = value["data"] if isinstance(value, dict) else value
    numbers = np.array([*islice(_flatten(value), _MAX_NUMBERS)], float)
    if not np.isfinite(numbers).all():
        raise ValueError("not finite")
    return numbers


def _flatten(value: object) -> Iterator[object]:
    if isinstance(value, list) and value:
        for part in value:
            yield from _flatten(part)
    else:
        yield from (value.split() or [value]) if isinstance(value, str) else [value]


def _parse_word(value: object) -> str:
    return "" if value is None or isinstance(value, list | dict) else str(value).strip().lower()


def _require_pinhole(data: dict, distortion: np.ndarray, path: Path) -> None:
    model = _parse_word(data.get("distortionmodel"))
    advice = "Calibrate the camera with OpenCV's ordinary pinhole model, or let nelu3d do so from tilted views."
    flagged = _parse_word(data.get("fisheyemodel", data.get("fisheye"))) not in ("", "0", "false")
    if flagged or re.search("fisheye|equi|kannala", model):
        raise Refusal(f"{path} describes a fisheye lens model, which is not supported. {advice}")
    if model and model not in PINHOLE_MODELS:
        raise Refusal(f"{path} uses the lens model {model}, which is not supported. {advice}")
    # OpenCV's fisheye model has four numbers too, and its last two are far too large to be tangential terms.
    if not model and len(distortion) == 4 and np.abs(distortion[2:]).max() > 0.01:
        raise Refusal(f"The four distortion coefficients in {path} look like those of a fisheye model. {advice}")
