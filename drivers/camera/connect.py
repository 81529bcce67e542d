"""This opens the camera that a profile describes."""

from nelu3d.drivers.camera import folder, genicam, usb
from nelu3d.drivers.camera.contract import Camera
from nelu3d.drivers.clock import Clock
from nelu3d.profiles.camera import CameraSettings, FolderSettings, UsbSettings


def open_camera(settings: CameraSettings, clock: Clock) -> Camera:
    if isinstance(settings, UsbSettings):
        return usb.open_camera(settings, clock)
    if isinstance(settings, FolderSettings):
        return folder.FolderCamera(settings, clock)
    return genicam.open_camera(settings)
