"""A virtual rig that renders in milliseconds."""

import numpy as np

from nelu3d.drivers.virtual.rig import VirtualRig
from nelu3d.profiles.virtual import VirtualSettings

FRAME_US = 1e6 / 60
SMALL = {"width": 160, "height": 120, "projector_width": 256, "projector_height": 160, "noise": 0}


def small_rig(**settings):
    rig = VirtualRig(VirtualSettings(**SMALL | settings))
    rig.camera.set_exposure(FRAME_US)
    return rig


def flat(rig, value=255):
    return np.full((rig.settings.projector_height, rig.settings.projector_width), value, np.uint8)


def photo(rig, image):
    """Counts above the black level."""
    rig.projector.show(image)
    return rig.camera.grab().astype(float) - rig.camera.info.black_level
