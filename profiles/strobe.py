"""The settings of an analog LED projector's strobe controller."""

from typing import Literal

from pydantic import Field

from nelu3d.profiles.serial_port import PortSettings


class StrobeSettings(PortSettings):
    driver: Literal["strobe"] = Field("strobe", description="An Arduino that runs the bundled strobe sketch.")
    readout_us: int = Field(
        20_000,
        ge=100,
        le=1_000_000,
        description="The least time from the end of one flash to the next: what the camera needs to read out a frame.",
    )
