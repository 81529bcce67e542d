"""A calibration's summary can be read in a moment, without torch."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from nelu3d.core.errors import Refusal

FORMAT = "nelu3d calibration"
FORMAT_VERSION = 2


class CheckedStop(BaseModel):
    """The field had not seen this stop, which was measured as if it were an object."""

    depth_mm: float
    error_mm: float


class BoardShape(BaseModel):
    """This is the print as the fit found it, so that it can be measured from again."""

    size_mm: tuple[float, float]  # as stated
    terms: list[float]  # its scale, stretch and flatness


class CalibrationSummary(BaseModel):
    id: str
    created: datetime
    version: str
    camera: dict  # as in camera.json
    patterns: int
    channels: int
    pattern_set: str | None
    stops: int
    stops_left_out: dict[str, str]  # folder, and why
    reprojection_px: float
    scale_verified: bool
    pixel_mm: float  # the width of one camera pixel in the middle of the volume
    repeatability_mm: float  # the validation error: the mean of the checked stops' errors
    checked_stops: list[CheckedStop]
    volume_corners_mm: list[tuple[float, float, float]]  # four at the near end, then the same four at the far end
    rig: dict[str, str] = {}  # as its captures named it
    thin: list[str] = []  # sentences on where the board was seldom seen
    camera_gamma: float = 1.0  # of its tone curve in the mid-tones; it was corrected
    coordinates: str = "light-ray"
    board_bow_mm: float = 0.0  # peak to valley; it was corrected
    stage_pitch_deg: float = 0.0  # from end to end; it was corrected
    lamp_variation: float = 0.0  # of the frames' brightness through the sweep, one sigma; it was corrected
    finer_patterns: int = 0  # how many of the last patterns a scan may leave out
    board_shape: BoardShape | None = None
    restored_from: str | None = None  # the id of the calibration whose projector has since moved
    simulated: bool = False

    @classmethod
    def read(cls, path: Path) -> "CalibrationSummary":
        if not path.is_file():
            raise Refusal(f"There is no calibration file at {path}.", "Check the path, or make a calibration first.")
        try:
            with safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise Refusal(f"{path} is not a nelu3d calibration.", "Choose a .nelu file that nelu3d made.")
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise Refusal(f"The calibration {path} was made by a newer nelu3d. Upgrade, or fit its sweep again.")
            return cls.model_validate_json(metadata["summary"])
        except (SafetensorError, ValidationError, OSError, KeyError, ValueError) as error:
            raise damaged_error(path) from error


def damaged_error(path: Path) -> Refusal:
    return Refusal(f"{path} is damaged, or is not a calibration. Fit its sweep again.")
