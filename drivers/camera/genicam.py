"""A GenICam camera, through harvesters and the maker's GenTL producer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drivers.camera.contract import Camera
from profiles.camera import GenicamSettings


@dataclass(frozen=True)
class FoundCamera:
    vendor: str
    model: str
    serial: str
    producer: Path


def list_cameras(producers: Sequence[Path] = ()) -> list[FoundCamera]:
    """The cameras that these producers see; by default, those of the producers on GENICAM_GENTL64_PATH."""
    raise NotImplementedError


def open_camera(settings: GenicamSettings) -> Camera:
    raise NotImplementedError
