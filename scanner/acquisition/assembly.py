"""From a profile to its devices and its photographer. This is where the kinds of rig are told apart."""

from nelu3d.core.errors import Refusal
from nelu3d.drivers.devices import DEVICES, Devices, Prompt, open_devices
from nelu3d.profiles.rig import RigProfile
from nelu3d.scanner.acquisition.photographer import Photographer
from nelu3d.scanner.acquisition.screen_photographer import ScreenPhotographer
from nelu3d.scanner.acquisition.strobe_photographer import StrobePhotographer
from nelu3d.scanner.patterns import PatternSet, make_patterns

# What a virtual rig's calibration depends on. Its faults are left out: a real rig does not announce a bump either.
_VIRTUAL_BUILD = ("kind", "seed", "scale", "baseline_mm", "baseline_deg", "camera_distortion")


def devices_for(profile: RigProfile, prompt: Prompt) -> Devices:
    film = _virtual_film(profile)
    return open_devices(profile, prompt, film.images[0] if film else None)


def photographer_for(devices: Devices, profile: RigProfile) -> Photographer:
    return (StrobePhotographer if profile.is_strobe else ScreenPhotographer)(devices, profile, virtual_build(profile))


def needs_other_devices(before: RigProfile, after: RigProfile) -> bool:
    """Whether an edit of the profile touches what the devices were opened with."""
    tables = [
        "virtual",
        *(["board"] if after.virtual else [*DEVICES, "turntable"]),
        *(["patterns"] if after.is_strobe else []),
    ]
    return any(getattr(before, table) != getattr(after, table) for table in tables)


def virtual_build(profile: RigProfile) -> dict[str, str]:
    """What a calibration depends on that only a virtual rig can tell."""
    if not profile.virtual:
        return {}
    facts = {"film": f"{film.name} ({film.fingerprint})"} if (film := _virtual_film(profile)) else {}
    return facts | {f"virtual {key}": str(getattr(profile.virtual, key)) for key in _VIRTUAL_BUILD}


def _virtual_film(profile: RigProfile) -> PatternSet | None:
    """What is on a virtual analog projector's slide. A real one's is whatever was printed."""
    if not (profile.virtual and profile.is_strobe):
        return None
    film = make_patterns(profile.patterns, profile.virtual.projector_width, profile.virtual.projector_height)
    if len(film.images) != 1:
        raise Refusal("An analog projector holds one film.", 'Set patterns.family = "spiral", or patterns.count = 1.')
    return film
