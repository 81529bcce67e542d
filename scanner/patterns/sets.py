"""Pattern sets: whole projector images, made from a family or read from the user's files."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nelu3d.core.capture import is_capture
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.images import is_grey, read_image, size_text, write_png
from nelu3d.core.outputs import FolderKind
from nelu3d.profiles.patterns import MAX_CHANNELS, PatternSettings
from nelu3d.scanner.patterns import families

_FINER, _SHORTEST_PERIOD_PX = 2.3, 5

PATTERNS = FolderKind(
    "a set of patterns", lambda folder: [] if is_capture(folder) else folder.glob("pattern_[0-9][0-9].png")
)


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
        with atomic(folder, force, PATTERNS) as draft:
            draft.mkdir()
            for name, image in zip(names, self.images, strict=True):
                write_png(draft / name, image)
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


def finer_waves(settings: PatternSettings, width: int, height: int, camera_px: int) -> tuple[np.ndarray, ...]:
    """Indirect light blurs fine stripes to an even grey, which does no harm. `camera_px` is the image's longer side."""
    periods, length = _FINER * settings.periods, int(stripe_index(width, height, settings.angle_deg).max()) + 1
    resolved = min(length, camera_px) / periods >= _SHORTEST_PERIOD_PX
    if not (settings.finer and resolved and settings.family == "waves" and settings.count in (None, 3)):
        return ()
    return make_patterns(settings.model_copy(update={"stripes": periods}), width, height).images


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
            f"A projector of {width} x {height} has only {4 * bits} Gray code images, not {count}.",
            f"Set the patterns' count to {4 * bits} or less.",
        )
    images: tuple[np.ndarray, ...] = ()
    for axis in axes:
        code = families.gray_bits(bits, int(axis.max()) + 1)
        images += paint(np.concatenate([code, 1 - code])[: count - len(images)], axis)
    return images


def _read_own(files: tuple[Path, ...], width: int, height: int) -> tuple[np.ndarray, ...]:
    images = tuple(_read_pattern(path, width, height) for path in files)
    channels = sum(1 if image.ndim == 2 else 3 for image in images)
    if channels > MAX_CHANNELS:
        raise Refusal(
            f"The pattern files hold {channels} channels (a colour image counts as three), and the limit is "
            f"{MAX_CHANNELS}.",
            "List fewer files.",
        )
    return images


def _read_pattern(path: Path, width: int, height: int) -> np.ndarray:
    image = read_image(path)
    if image.shape[:2] != (height, width):
        raise Refusal(
            f"The pattern {path} is {size_text(image)}, but the projector shows {width} x {height}.",
            "Patterns are never rescaled: save it at the projector's size.",
        )
    if image.dtype == np.uint16:
        image = np.rint(image / 257).astype(np.uint8)
    if (image == image[0, 0]).all():
        raise Refusal(
            f"The pattern {path} is one flat colour.", "Leave it out: the scanner adds its own white and black images."
        )
    return np.ascontiguousarray(np.atleast_3d(image)[..., 0]) if is_grey(image) else image
