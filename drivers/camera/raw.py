"""A frame as the camera sends it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RawFrame:
    data: bytes
    format_code: int  # in the Pixel Format Naming Convention
    width: int
    height: int
    row_padding: int  # bytes
    frame_id: int | None


class SpoiledFrame(Exception):
    """A frame was lost or damaged on its way. The message completes "The frame ..."."""
