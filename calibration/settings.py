"""The numbers of a fit that a real rig might need changed. Light to import."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FitSettings:
    most_light_stops: int = 24  # whose light is adjusted on; the rest of a longer sweep follow from their corners
    least_light_shift_px: float = 0.08  # camera pixels; a stop whose light is off by less is never taken for a bump
    most_texels: int = 850_000  # in the colour field; more keep finer patterns, and cost memory
    worst_validation_px: float = 2.0  # in widths of a camera pixel; a larger error on unseen stops is refused
    worst_length_uncertainty: float = 0.005  # one sigma, as a share of a length, that the intrinsics may leave


DEFAULTS = FitSettings()
