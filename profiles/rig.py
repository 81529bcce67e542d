"""A rig profile describes the devices, the board, the patterns, and how they are used."""

from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from nelu3d.core.board import Board
from nelu3d.profiles.camera import CameraSettings
from nelu3d.profiles.patterns import PatternSettings
from nelu3d.profiles.projector import ProjectorSettings, ScreenSettings, StrobeSettings
from nelu3d.profiles.stage import ManualSettings, RealStageSettings, RealTurntableSettings
from nelu3d.profiles.table import Table
from nelu3d.profiles.virtual import VirtualSettings

DEFAULT_DRIVERS = {"camera": "genicam"}


class ExposureSettings(Table):
    exposure_us: float | None = Field(
        None, gt=0, description="A fixed exposure. Left out, it is set for each capture so that white does not clip."
    )
    longest_us: float = Field(500_000, gt=0, description="Automatic exposure goes no longer than this.")
    gain_db: float = Field(0, ge=0, le=48, description="The camera's gain. More light is always better than more gain.")
    mains_hz: Literal[0, 50, 60] = Field(
        0, description="The mains frequency, so that exposures span whole flickers of the room light. 0 if none."
    )


class SweepSettings(Table):
    near_mm: float | None = Field(
        None, ge=0, description="The stage's position with the board at the near end. Left out, calibrate asks."
    )
    far_mm: float | None = Field(None, ge=0, description="The stage's position with the board at the far end.")
    stops: int = Field(15, ge=5, le=1200, description="How many times the board stops. 12 to 19 suit most rigs.")
    park_mm: float | None = Field(
        None, ge=0, description="Where the carriage waits afterwards. Left out, the end of the travel past the far end."
    )
    poses: int = Field(10, ge=4, le=200, description="With no stage: the fewest poses of the board.")
    most_poses: int = Field(40, ge=4, le=200, description="With no stage: stop at this many, covered or not.")
    coverage: float = Field(
        0.85, ge=0, le=1, description="With no stage: the share of the lit view to cover, near, midway and far."
    )
    depth_mm: float | None = Field(
        None, gt=0, description="With no stage: the depth of the volume. Left out, 40% of the lit view's width."
    )
    intrinsics: Path | None = Field(
        None,
        description="The camera's intrinsics, as OpenCV or ROS write them. Left out, calibrate takes tilted views.",
    )
    warm_up_s: float = Field(
        30, ge=0, le=3600, description="The projector must hold steady for this long before a sweep. 0 does not wait."
    )

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.near_mm is not None and self.near_mm == self.far_mm:
            raise ValueError("near_mm and far_mm are the same: set them to the two ends of the volume")
        return self


class AccuracySettings(Table):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # serial numbers get typed without quotes

    tolerance_mm: float | None = Field(
        None, gt=0, description="The largest error of a size, spacing or position. Left out, half a camera pixel."
    )
    form_tolerance_mm: float | None = Field(
        None, gt=0, description="The largest flatness or form error, peak to valley. Left out, twice tolerance_mm."
    )
    sphere_diameter_mm: float | None = Field(None, gt=0, description="The certified diameter of your sphere.")
    ball_diameter_mm: float | None = Field(None, gt=0, description="The certified diameter of your ball bar's balls.")
    ball_spacing_mm: float | None = Field(None, gt=0, description="The certified distance between their centres.")
    flat_serial: str | None = Field(None, description="The serial number of your flat, for the reports.")
    sphere_serial: str | None = Field(None, description="The serial number of your sphere.")
    ball_bar_serial: str | None = Field(None, description="The serial number of your ball bar.")
    check_every_hours: float = Field(
        8, gt=0, description="Scans ask for a reference check once nothing has confirmed the calibration for this long."
    )

    @property
    def drift_limit_mm(self) -> float | None:
        """This much drift may go uncorrected, if `tolerance_mm` is set. The rest is left for the scan's own error."""
        return self.tolerance_mm and 0.75 * self.tolerance_mm


class RigProfile(Table):
    """A rig is `virtual`, or has a `camera`, `projector` and `board`. With no `stage`, the board is propped by hand."""

    description: str = ""
    virtual: VirtualSettings | None = None
    camera: CameraSettings | None = None
    projector: ProjectorSettings | None = None
    stage: RealStageSettings | None = None
    turntable: RealTurntableSettings | None = None
    board: Board | None = None
    patterns: PatternSettings = Field(PatternSettings.model_validate({}), validate_default=True)
    exposure: ExposureSettings = ExposureSettings.model_validate({})
    sweep: SweepSettings = SweepSettings.model_validate({})
    accuracy: AccuracySettings = AccuracySettings.model_validate({})

    @field_validator("camera", mode="before")
    @classmethod
    def _default_camera_driver(cls, camera: object) -> object:
        return {"driver": DEFAULT_DRIVERS["camera"]} | camera if isinstance(camera, dict) else camera

    @field_validator("patterns")
    @classmethod
    def _follow_virtual_baseline(cls, patterns: PatternSettings, info: ValidationInfo) -> PatternSettings:
        virtual = info.data.get("virtual")
        if virtual is None or "angle_deg" in patterns.model_fields_set:
            return patterns
        return patterns.model_copy(update={"angle_deg": virtual.baseline_deg % 180})

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        for table in ("camera", "projector", "stage", "turntable"):
            if self.virtual and getattr(self, table):
                raise ValueError(f"[virtual] simulates every device: remove either it or [{table}]")
        for table in ("camera", "projector", "board"):
            if not self.virtual and not getattr(self, table):
                raise ValueError(f"the [{table}] table is missing: copy it from the profile of a new rig")
        for key in ("near_mm", "far_mm", "park_mm"):
            if self.has_stage and (getattr(self.sweep, key) or 0) > self.travel_mm:
                raise ValueError(f"sweep.{key} is past the end of the stage: set it to {self.travel_mm:g} or less")
        return self

    @property
    def has_stage(self) -> bool:
        return self.virtual.stage if self.virtual else self.stage is not None

    @property
    def has_turntable(self) -> bool:
        return self.virtual.turntable if self.virtual else self.turntable is not None

    @property
    def travel_mm(self) -> float:
        if self.virtual:
            return self.virtual.travel_mm
        return self.stage.usable_mm if self.stage else 0

    @property
    def printed_board(self) -> Board:
        board = self.board or (self.virtual and self.virtual.board)
        assert board
        return board

    @property
    def ends_mm(self) -> tuple[float | None, float | None]:
        """Return the stage's positions at the near and the far end, as far as they have been set."""
        near, far = self.sweep.near_mm, self.sweep.far_mm
        if self.virtual:
            return self.virtual.near_mm if near is None else near, self.virtual.far_mm if far is None else far
        return near, far

    @property
    def stage_is_manual(self) -> bool:
        return isinstance(self.stage, ManualSettings)

    @property
    def park_mm(self) -> float:
        """Return where the carriage waits after a sweep."""
        near_mm, far_mm = self.ends_mm
        beyond_far_mm = self.travel_mm if (far_mm or 0) >= (near_mm or 0) else 0
        return beyond_far_mm if self.sweep.park_mm is None else self.sweep.park_mm

    @property
    def projector_size(self) -> tuple[int, int] | None:
        if self.virtual:
            return self.virtual.projector_width, self.virtual.projector_height
        return self.projector.resolution if isinstance(self.projector, ScreenSettings) else None

    @property
    def is_dlp(self) -> bool | None:
        """Return None if the profile leaves it to be measured."""
        if self.virtual:
            return self.virtual.kind == "dlp"
        return isinstance(self.projector, ScreenSettings) and self.projector.dlp

    @property
    def is_strobe(self) -> bool:
        return self.virtual.kind == "analog" if self.virtual else isinstance(self.projector, StrobeSettings)

    @property
    def lag_frames(self) -> int:
        if isinstance(self.projector, ScreenSettings):
            return self.projector.lag_frames
        return ScreenSettings.model_fields["lag_frames"].default
