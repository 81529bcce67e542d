"""These are the settings of each kind of real camera."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt

from nelu3d.profiles.table import Table


class GenicamSettings(Table):
    """A USB3 Vision, GigE Vision or other GenICam camera is reached through its maker's GenTL producer."""

    # Serial numbers are often all digits, and then get typed without quotes.
    model_config = ConfigDict(coerce_numbers_to_str=True)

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


class UsbSettings(Table):
    """A webcam, or any other USB Video Class camera, needs no software from its maker."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    driver: Literal["usb"] = Field("usb", description="The camera's driver.")
    name: str | None = Field(
        None,
        min_length=1,
        description="The camera's name or a part of it, or its device path. Left out, it is the only one connected.",
    )
    resolution: tuple[PositiveInt, PositiveInt] | None = Field(
        None, description="[width, height] of the picture. Left out, the largest that comes fast enough."
    )
    min_rate_hz: float = Field(10, ge=0, description="Modes with fewer frames a second are used only if all have.")
    compressed: bool | None = Field(
        None,
        description="True for JPEG frames, which come faster; false for uncompressed ones, which are cleaner. "
        "Left out, JPEG is used only if it gives a larger picture or the other is too slow.",
    )
    focus: NonNegativeInt | None = Field(
        None,
        description="The position of a motorised lens, in the camera's own steps. Left out, calibrate finds and "
        "saves it.",
    )
    white_balance_k: int = Field(6500, ge=2000, le=10_000, description="The white balance is locked at this.")


class FolderSettings(Table):
    """The tethering program of a DSLR, a mirrorless camera or a phone saves each photograph in a folder."""

    driver: Literal["folder"] = Field("folder", description="The camera's driver.")
    folder: Path = Field(description="The folder in which the photographs arrive, as JPEG, TIFF, PNG or BMP.")
    command: str | None = Field(
        None,
        min_length=1,
        description="A program with its arguments that takes one photograph. It runs in the folder, with no shell. "
        "Left out, you are asked to press the shutter.",
    )
    timeout_s: float = Field(120, gt=0, le=3600, description="How long to wait for each photograph.")


CameraSettings = Annotated[GenicamSettings | UsbSettings | FolderSettings, Field(discriminator="driver")]
