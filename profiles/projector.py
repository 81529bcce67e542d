"""These are the settings of each kind of real projector."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from nelu3d.profiles.table import PortSettings, Table


class ScreenSettings(Table):
    """A DLP or LCD projector is connected by a video cable."""

    driver: Literal["screen"] = Field("screen", description="The projector's driver.")
    dlp: bool | None = Field(
        None,
        description="True for a DLP, whose exposures must be whole frames; false for an LCD. Left out, it is measured.",
    )
    monitor: str | None = Field(
        None,
        min_length=1,
        description="The projector's name among the monitors. Left out, it is the only one beside the main monitor.",
    )
    resolution: tuple[PositiveInt, PositiveInt] | None = Field(
        None, description="The projector's native [width, height]. A monitor in any other mode is refused."
    )
    lag_frames: int = Field(
        6, ge=0, le=120, description="How many frames the light lags the picture. A calibration raises it if need be."
    )


class StrobeSettings(PortSettings):
    driver: Literal["strobe"] = Field("strobe", description="An Arduino that runs the bundled strobe sketch.")
    readout_us: int = Field(
        20_000,
        ge=100,
        le=1_000_000,
        description="The minimum time from the end of one flash to the next, in which the camera reads out a frame.",
    )


ProjectorSettings = Annotated[ScreenSettings | StrobeSettings, Field(discriminator="driver")]
