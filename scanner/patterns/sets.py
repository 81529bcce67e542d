"""Pattern sets: whole projector images, made from a family or read from the user's files."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from core.errors import Refusal
from core.files import atomic
from profiles.patterns import MAX_CHANNELS, PatternSettings
from scanner.patterns import families


@dataclass(frozen=True, eq=False)
class PatternSet:
    name: str
    images: tuple[np.ndarray, ...]  # uint8, (height, width) or (height, width, 3) in RGB order

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any pixel, and with the order of the images."""
        digest = hashlib.sha256()
        for image in self.images:
            digest.update(str(image.shape).encode() + image.tobytes())
        return digest.hexdigest()[:16]

    def save(self, folder: Path, force: bool = False) -> tuple[Path, ...]:
        """Write PNG files, and return their paths for `PatternSettings(family="own", files=...)`."""
        names = [f"pattern_{index:02}.png" for index in range(len(self.images))]
        with atomic(folder, force) as draft:
            draft.mkdir()
            for name, image in zip(names, self.images, strict=True):
                (draft / name).write_bytes(cv2.imencode(".png", image if image.ndim == 2 else image[..., ::-1])[1])
        return tuple(folder / name for name in names)


def make_patterns(settings: PatternSettings, width: int, height: int) -> PatternSet:
    columns = stripe_index(width, height, settings.angle_deg)
    length = int(columns.max()) + 1
    if settings.family == "own":
        images = _read_own(settings.files, width, height)
    elif settings.family == "gray":
        images = _gray_code(settings, width, height)
    elif settings.family == "spiral":
        images = (np.dstack(paint(families.spiral(settings, length), columns)),)
    else:
        count = settings.count or (4 if settings.family == "micro-phase" else 3)
        images = paint(families.PROFILES[settings.family](settings, count, length), columns)
    return PatternSet(f"{settings.family}-{len(images)}", images)


def stripe_index(width: int, height: int, angle_deg: float) -> np.ndarray:
    """Each pixel's place along the varying direction, in whole pixels from 0: (height, width)."""
    angle = np.radians(angle_deg)
    along = np.arange(width) * np.cos(angle) + np.arange(height)[:, None] * np.sin(angle)
    return np.rint(along - along.min()).astype(np.intp)


def paint(profiles: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(profile[columns] for profile in np.rint(255 * profiles).astype(np.uint8))


def _gray_code(settings: PatternSettings, width: int, height: int) -> tuple[np.ndarray, ...]:
    """The bits along the varying direction, their inverses, and then the same across it."""
    axes = [stripe_index(width, height, settings.angle_deg + turn) for turn in (0, 90)]
    bits = max(int(axis.max()) for axis in axes).bit_length()
    count = settings.count or bits
    if count > 4 * bits:
        raise Refusal(
            f"A projector of {width} x {height} has only {4 * bits} Gray code images, not {count}. "
            f"Set the patterns' count to {4 * bits} or less."
        )
    images: tuple[np.ndarray, ...] = ()
    for axis in axes:
        code = families.gray_bits(bits, int(axis.max()) + 1)
        images += paint(np.concatenate([code, 1 - code])[: count - len(images)], axis)
    return images


def _read_own(files: tuple[Path, ...], width: int, height: int) -> tuple[np.ndarray, ...]:
    images = tuple(_read_image(path, width, height) for path in files)
    channels = sum(1 if image.ndim == 2 else 3 for image in images)
    if channels > MAX_CHANNELS:
        raise Refusal(
            f"The pattern files hold {channels} channels (a colour image counts as three), and the limit is "
            f"{MAX_CHANNELS}. List fewer files."
        )
    return images


def _read_image(path: Path, width: int, height: int) -> np.ndarray:
    try:
        data = np.frombuffer(path.read_bytes(), np.uint8)
    except OSError as error:
        raise Refusal(f"Cannot read the pattern {path}: {error.strerror}. Correct its path in the profile.") from error
    image = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH) if data.size else None
    if image is None or image.dtype not in (np.uint8, np.uint16):
        raise Refusal(f"The pattern {path} is not an image of 8 or 16 bits. Save it as a PNG file.")
    if image.shape[:2] != (height, width):
        raise Refusal(
            f"The pattern {path} is {image.shape[1]} x {image.shape[0]} pixels, but the projector shows "
            f"{width} x {height}. Patterns are never rescaled: save it at the projector's size."
        )
    if image.dtype == np.uint16:
        image = np.rint(image / 257).astype(np.uint8)
    if (image == image[0, 0]).all():
        raise Refusal(
            f"The pattern {path} is one flat colour. Leave it out: the scanner adds its own white and black images."
        )
    return np.ascontiguousarray(image[..., 0]) if (image == image[..., :1]).all() else image
