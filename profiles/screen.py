"""The settings of a projector that the computer sees as a monitor."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class ScreenSettings(BaseModel):
    """A DLP or LCD projector on a video cable."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    driver: Literal["screen"] = Field("screen", description="The projector's driver.")
    dlp: bool = Field(True, description="True for a DLP, whose exposures must be whole frames; false for an LCD.")
    monitor: str | None = Field(
        None,
        min_length=1,
        description="The projector's name among the monitors. Left out, it is the only one beside the main monitor.",
    )
    resolution: tuple[PositiveInt, PositiveInt] | None = Field(
        None, description="The projector's native [width, height]. A monitor in any other mode is refused."
    )
    lag_frames: int = Field(
        6, ge=0, le=120, description="How many frames the light lags the picture. `nelu3d doctor` measures it."
    )
