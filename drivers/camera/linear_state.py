"""This puts a GenICam camera in a known, linear state, since a camera keeps whatever its last program set."""

from nelu3d.core.errors import DeviceError
from nelu3d.drivers.camera.features import Features, Value
from nelu3d.drivers.camera.pixels import choose_format, pixel_format
from nelu3d.profiles.camera import GenicamSettings

# These are set wherever they exist, in this order. The comments name the makers that have their own words.
REQUIRED: dict[str, Value] = {
    "AcquisitionMode": "Continuous",
    "SequencerMode": "Off",
    "ExposureAuto": "Off",
    "GainAuto": "Off",
    "BalanceWhiteAuto": "Off",
    "BlackLevelAuto": "Off",
    "ExposureMode": "Timed",
    "pgrHDRModeEnabled": False,  # FLIR's older cameras
    # Basler's colour cameras: a light source preset brings a gamma and a colour matrix, whatever Gamma says.
    "LightSourcePreset": "Off",
    "LightSourceSelector": "Off",
    "BslLightSourcePreset": "Off",
    "BslColorSpace": "Off",
    "BslColorSpaceMode": "RGB",
    "BslBrightness": 0,
    "BslContrast": 0,
    "ContrastEnable": False,  # Allied Vision's Alvium
    "GammaEnable": False,
    "GammaEnabled": False,  # FLIR's older cameras
    "LUTEnable": False,
    "SharpeningEnable": False,  # FLIR
    "SharpnessMode": "Off",  # Daheng
    "NoiseReductionMode": "Off",  # Daheng
    "ConvolutionMode": "Off",  # Allied Vision's Alvium
    "TestPattern": "Off",
    "TestImageSelector": "Off",
    "BinningHorizontal": 1,
    "BinningVertical": 1,
    "DecimationHorizontal": 1,
    "DecimationVertical": 1,
}
# These do no harm where a camera insists on them, or has no such value.
PREFERRED: dict[str, Value] = {
    # A set frame rate would cap the exposure and the trigger rate.
    "AcquisitionFrameRateAuto": "Off",  # FLIR's older cameras
    "AcquisitionFrameRateEnable": False,
    "AcquisitionFrameRateEnabled": False,
    "AcquisitionFrameRateMode": "Off",  # Daheng
    "ExposureTimeMode": "Standard",  # Basler and Daheng: the other mode ends at some microseconds
    "ColorTransformationEnable": False,  # a matrix is linear, but it clips and mixes the noise
    "ColorTransformationMode": "Off",  # Allied Vision's GigE cameras
    "SharpnessEnabled": False,  # FLIR's older cameras
    "SharpnessEnable": False,  # Hikrobot
    "BslSharpnessEnhancement": 1,
    "BslNoiseReduction": 0,
    "SaturationMode": "Off",  # Daheng
    "ImageCompressionMode": "Off",
    "DigitalShift": 0,
    "ChunkModeActive": False,
    "GainSelector": "All",
    "BlackLevelSelector": "All",
}


def configure(features: Features, settings: GenicamSettings) -> None:
    """Turn off all that bends, moves or adapts the picture, and apply the profile."""
    _turn_triggers_off(features)
    # A mirrored readout renames the Bayer formats, and the format decides which other features exist.
    for name in ("ReverseX", "ReverseY"):
        features.require(name, False)
    _set_pixel_format(features, settings.pixel_format)
    for name, value in REQUIRED.items():
        features.require(name, value)
    for name, value in PREFERRED.items():
        features.request(name, value)
    if features.get("GammaEnable", "GammaEnabled", default=True):
        features.require("Gamma", 1.0)
    if settings.black_level is None:
        _zero_black_level(features)
    _set_region(features, settings.region)
    if settings.packet_bytes and (packet := features.node("GevSCPSPacketSize")) is not None:
        features.set_nearest(packet, settings.packet_bytes - (settings.packet_bytes - packet.min) % packet.inc)


def _turn_triggers_off(features: Features) -> None:
    """Any trigger left on, such as AcquisitionStart's, would hold back every frame."""
    for selector in features.choices("TriggerSelector"):
        if features.request("TriggerSelector", selector):
            features.require("TriggerMode", "Off")
    # Hikrobot's cameras have only the last of these.
    any(features.request("TriggerSelector", name) for name in ("FrameStart", "ExposureStart", "FrameBurstStart"))
    if features.get("TriggerSelector") == "FrameBurstStart":
        features.require("AcquisitionBurstFrameCount", 1)
    features.require("TriggerMode", "Off")


def _set_pixel_format(features: Features, wanted: str | None) -> None:
    offered = features.choices("PixelFormat")
    readable = [name for name in offered if pixel_format(name)]
    best = choose_format(readable)
    if best is None:
        raise DeviceError(
            f"The camera offers only {', '.join(offered) or 'unnamed formats'}.",
            "Use one with a Mono, Bayer or RGB format.",
        )
    chosen = next((name for name in readable if name.lower() == (wanted or best).lower()), None)
    if chosen is None:
        raise DeviceError(
            f"This camera cannot scan in {wanted}.", f"Set camera.pixel_format to one of {', '.join(readable)}."
        )
    features.require("PixelFormat", chosen)


def _zero_black_level(features: Features) -> None:
    for name in ("BlackLevel", "BlackLevelRaw"):
        if features.node(name) is not None:
            if not features.request(name, 0):
                raise DeviceError(
                    f"The camera's black level is {features.get(name)} and cannot be set to zero.",
                    "Cap the lens, read the mean count in the maker's viewer, and set camera.black_level to it.",
                )
            return


def _set_region(features: Features, region: tuple[int, int, int, int] | None) -> None:
    # An offset limits the size, so clear the offsets first and set them last.
    for name in ("OffsetX", "OffsetY"):
        features.require(name, 0)
    left, top, width, height = region or (0, 0, None, None)
    for name, wanted in (("Width", width), ("Height", height), ("OffsetX", left), ("OffsetY", top)):
        node = features.node(name)
        if node is None:
            if wanted:
                raise DeviceError(f"This camera has no {name}.", "Start camera.region at 0, 0, or leave it out.")
        elif wanted is None:
            features.set_nearest(node, node.max)
        elif not features.request(name, wanted):
            raise DeviceError(
                f"The camera cannot take the region's {name} of {wanted}. It allows {node.min} to {node.max} in steps "
                f"of {node.inc}.",
                "Correct camera.region.",
            )
