"""Image files. They pass through bytes, because OpenCV cannot open every path on Windows."""

from pathlib import Path

import cv2
import numpy as np

from core.errors import Refusal
from core.json_files import read_bytes

LOSSLESS = (".png", ".tif", ".tiff")


def read_image(path: Path) -> np.ndarray:
    """uint8 or uint16: (height, width), or (height, width, 3) in RGB order."""
    data = np.frombuffer(read_bytes(path), np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
    if image is None:
        raise Refusal(f"{path} is cut short or damaged. Copy it again, or take it again.")
    return image if image.ndim == 2 else np.ascontiguousarray(image[..., 2::-1])


def write_png(path: Path, image: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(".png", image if image.ndim == 2 else image[..., ::-1])[1].data)
