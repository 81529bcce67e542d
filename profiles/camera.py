"""The settings of a GenICam camera."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt


class GenicamSettings(BaseModel):
    """A USB3 Vision, GigE Vision or other GenICam camera, reached through its maker's GenTL producer."""

    # Serial numbers are often all digits, and then get typed without quotes.
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    driver: Literal["genicam"] = Field("genicam", description="The camera's driver.")
    serial: str | None = Field(
        None, min_length=1, description="The camera's serial number. It may be left out when only one is connected."
    )
    producers: tuple[Path, ...] = Field(
        (), description="The maker's .cti files. Left out, those in the folders on GENICAM_GENTL64_PATH are used."
    )
    pixel_format: str | None = Field(
        None, description="Such as Mono12, Mono12p or BayerRG12. Left out, the camera's best raw format is used."
    )
    region: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = Field(
        None, description="[left, top, width, height] in sensor pixels. Left out, the whole sensor is used."
    )
    black_level: NonNegativeInt | None = Field(
        None, description="Counts in the dark, to keep the camera's own black level. Left out, that is set to zero."
    )
    trigger_line: str = Field("Line0", description="The input that a strobe controller's trigger is wired to.")
    trigger_edge: Literal["rising", "falling"] = Field(
        "falling", description="The edge of that input which starts an exposure. Active-low lines use the falling one."
    )
    packet_bytes: PositiveInt | None = Field(
        None, description="A GigE camera's packet size, at most the network adapter's MTU. 1500 suits every adapter."
    )
