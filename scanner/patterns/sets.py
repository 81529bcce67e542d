"""Pattern sets: whole projector images, made from a family or read from the user's files."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nelu3d.core.capture import has_white
from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.images import is_grey, read_image, size_text, write_png
from nelu3d.core.outputs import FolderKind
from nelu3d.profiles.patterns import MAX_CHANNELS, PatternSettings
from nelu3d.scanner.patterns import families

MIN_PERIOD_PX = 4  # of the projector: one pixel for each phase
_PLAIN_LEVELS = {"white.png": 255, "black.png": 0}


def _is_plain(path: Path) -> bool:
    return bool((read_image(path) == _PLAIN_LEVELS[path.name]).all())


def _saved_images(folder: Path) -> list[Path]:
    """A capture's files have the same names, but its white and black are never plain."""
    plain = [folder / name for name in _PLAIN_LEVELS if (folder / name).is_file()]
    if has_white(folder) and not (len(plain) == len(_PLAIN_LEVELS) and all(map(_is_plain, plain))):
        return []
    return [*plain, *folder.glob("pattern_[0-9][0-9].png")]


PATTERNS = FolderKind("a set of patterns", _saved_images)


@dataclass(frozen=True, eq=False)
class PatternSet:
    name: str
    images: tuple[np.ndarray, ...]  # uint8, (height, width) or (height, width, 3) in RGB order

    @cached_property
    def fingerprint(self) -> str:
        """The fingerprint changes with any pixel, and with the order of the images."""
        digest = hashlib.sha256()
        for image in self.images:
            digest.update(str(image.shape).encode() + image.tobytes())
        return digest.hexdigest()[:16]

    def save(self, folder: Path, force: bool = False, with_white_and_black: bool = False) -> tuple[Path, ...]:
        """Write PNG files, and return the patterns' paths for `PatternSettings(family="own", files=...)`."""
        names = [f"pattern_{index:02}.png" for index in range(len(self.images))]
        with atomic(folder, force, PATTERNS) as draft:
            draft.mkdir()
            for name, image in zip(names, self.images, strict=True):
                write_png(draft / name, image)
            for name, level in _PLAIN_LEVELS.items() if with_white_and_black else ():
                write_png(draft / name, np.full_like(self.images[0], level))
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


def fine_waves(settings: PatternSettings, width: int, height: int, period_px: float) -> tuple[np.ndarray, ...]:
    """Return what a thorough scan adds. Indirect light blurs such stripes to an even grey, which does no harm."""
    columns = stripe_index(width, height, settings.angle_deg)
    return paint(families.stepped_waves(period_px, int(columns.max()) + 1), columns)


def thorough_patterns(settings: PatternSettings, width: int, height: int, period_px: float) -> PatternSet:
    if not settings.is_default_set:
        raise Refusal(
            "A thorough scan adds its fine waves to the default three, but the profile chooses other patterns.",
            'Set patterns.family = "waves", and leave out patterns.count.',
        )
    longest_px = max(width, height) / settings.periods
    if not MIN_PERIOD_PX <= period_px <= longest_px:
        raise Refusal(
            f"The finest period must be from {MIN_PERIOD_PX} to {longest_px:.0f} projector pixels, not {period_px:g}."
        )
    usual = make_patterns(settings, width, height)
    return PatternSet(usual.name, usual.images + fine_waves(settings, width, height, period_px))


def stripe_index(width: int, height: int, angle_deg: float) -> np.ndarray:
    """Return each pixel's place along the varying direction, in whole pixels from 0: (height, width)."""
    angle = np.radians(angle_deg)
    along = np.arange(width) * np.cos(angle) + np.arange(height)[:, None] * np.sin(angle)
    return np.rint(along - along.min()).astype(np.intp)


def paint(profiles: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(profile[columns] for profile in np.rint(255 * profiles).astype(np.uint8))


def _gray_code(settings: PatternSettings, width: int, height: int) -> tuple[np.ndarray, ...]:
    """Return the bits along the varying direction, their inverses, and then the same across it."""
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
