"""This is the `[patterns]` table of a rig profile."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from nelu3d.profiles.table import Table

Family = Literal["waves", "mixed", "sine", "triangle", "random", "hilbert", "micro-phase", "gray", "spiral", "own"]

MAX_CHANNELS = 44
_COUNT_LIMITS = {"hilbert": (2, 8), "micro-phase": (3, MAX_CHANNELS), "spiral": (1, 1)}


class PatternSettings(Table):
    family: Family = Field("waves", description='The kind of pattern. "own" projects the images in `files`.')
    count: int | None = Field(
        None,
        ge=1,
        le=MAX_CHANNELS,
        description="How many images. Left out: 3, but 4 for micro-phase, 1 for spiral and one per bit for gray.",
    )
    seed: int = Field(0, ge=0, description="Seeds the random stripes.")
    angle_deg: float = Field(
        0.0,
        description="Direction in which the light varies. It should follow the baseline: 0 (upright stripes) for a "
        "projector beside the camera, 90 for one above or below it. Left out, it follows a virtual rig's baseline_deg.",
    )
    stripes: float | None = Field(
        None, ge=1, le=1000, description="Periods of the finest wave across the image. Left out: 64 for waves, else 40."
    )
    finer: bool | None = Field(
        None,
        description="Also calibrate the twenty fine waves of a thorough scan. Only for the default three waves. Left "
        "out: yes, unless the camera saves into a folder.",
    )
    files: tuple[Path, ...] = Field((), description="Your own images, in order, each of the projector's size.")

    @property
    def periods(self) -> float:
        return self.stripes or (64.0 if self.family == "waves" else 40.0)

    @property
    def is_default_set(self) -> bool:
        return self.family == "waves" and self.count in (None, 3)

    @model_validator(mode="after")
    def _check_family(self) -> Self:
        if self.family == "own":
            if not self.files:
                raise ValueError('family "own" needs your images: list them in files')
            if self.count not in (None, len(self.files)):
                raise ValueError(f"count is {self.count}, but files lists {len(self.files)}: leave count out")
        elif self.files:
            raise ValueError(f'family "{self.family}" would ignore files: set family = "own", or remove files')
        min_count, max_count = _COUNT_LIMITS.get(self.family, (1, MAX_CHANNELS))
        if self.count is not None and not min_count <= self.count <= max_count:
            allowed = f"{min_count} to {max_count}" if min_count < max_count else str(max_count)
            raise ValueError(f'family "{self.family}" takes a count of {allowed}, not {self.count}')
        return self
