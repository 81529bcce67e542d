"""These are the numbers of each stage that a real rig might need changed. This module is light to import.

A colour runs from 0 (the black frame) to 1 (the flash). A model sigma is the error in a colour that is expected beyond
the sensor's noise. One unit of w is the depth over which the light moves by about one camera pixel.
"""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class ObservationSettings:
    least_signal_to_noise: float = 5.0  # of the flash in a binned pixel; a darker one is not searched
    least_pixel_signal_to_noise: float = 2.5  # the same, for a single pixel at full resolution
    extrapolated_share: float = 0.25  # of the volume's depth, added at each end when extrapolating


@dataclass(frozen=True)
class BackgroundSettings:
    model_sigma: float = 0.025  # against the empty scene: the lamp's drift, and light that the object reflects
    brightness_change: float = 0.35  # as a logarithm; a larger change in the flash means that something is there


@dataclass(frozen=True)
class SearchSettings:
    steps_in_front: int = 96  # of one binned pixel each, searched before the volume
    steps_behind: int = 288  # and beyond it, so that a lit wall finds its own depth
    model_sigma: float = 0.025  # while nothing is known of the ambient light
    outside_cost: int = 1  # tenths of a sigma by which the inside of the volume wins a tie
    outside_cost_of_object: int = 3  # the same, once a mask or an empty scene has set the background aside


@dataclass(frozen=True)
class RefinementSettings:
    rough_model_sigmas: tuple[float, ...] = (0.025, 0.008)  # one for each round, as the ambient light becomes known
    model_sigma: float = 0.003  # of the field and the ambient light together, once both have converged
    patch_sizes: int = 6  # the final surface is averaged over patches of 8, 16, ... pixels, in this many sizes
    most_gamma_change: float = 0.12  # since the calibration; a smaller change is corrected and a larger one refused


@dataclass(frozen=True)
class LightSettings:
    glow_sigmas_px: tuple[float, ...] = (1.5, 4.0)  # binned pixels over which light spreads in the lens or the object
    refractive_index: float = 1.5  # of a translucent object that has any gloss, as of most plastics
    scattering_albedo: float = 0.975  # of one scattering inside it, as in a body that reflects half of the light


@dataclass(frozen=True)
class ScreeningSettings:
    model_sigma: float = 0.012  # lenient, since only a wrong surface should fail
    most_sigma: float = 0.8  # in w, under the default three waves; a point that is less certain is left out
    most_phase_noise: float = 1.0  # of a single pixel under phase-stepped waves, in radians
    worst_misfit: float = 3.0  # mean squared sigmas in a neighbourhood
    least_uniqueness: float = 0.1  # 0 to 1, the margin by which a match must beat every other surface
    least_piece_px: int = 40  # a smaller piece of surface is left out


@dataclass(frozen=True)
class SdfSettings:
    steps: int = 3  # of Gauss-Newton; 0 keeps the starting surface
    cell_px: float = 1.0  # of the finest grid, in pixel widths; a blurred camera gets wider cells
    freedom: float = 1.0  # of each level, in variances of the start; more keeps more detail, and more noise
    thorough_freedom: float = 12.0  # the same under phase-stepped waves, which leave little noise to keep
    free_poses: bool = True  # of a whole object's views; False keeps those that the views' own points gave


@dataclass(frozen=True)
class SequenceSettings:
    sdf: SdfSettings = SdfSettings(steps=1)  # of a frame that starts from the last
    model_sigmas: tuple[float, ...] = (0.015, 0.004)  # one for each round of a frame that starts from the last
    most_lost: float = 0.15  # share of the last frame's surface; a frame that loses more is solved from nothing


@dataclass(frozen=True)
class RegistrationSettings:
    tolerance_px: float = 1.0  # two views show the same surface if they agree to this many pixel widths,
    tolerance_share: float = 0.003  # or to this share of the object's size, if that is more
    least_overlap: float = 0.2  # share of a view, or of a placement, that must lie on the others for it to be joined
    most_conflict: float = 0.04  # share that may lie beside the others' surface, or where they saw nothing
    most_left_out: float = 0.34  # share of the views that may be left out before the whole merge is refused
    table_sigma_mm: float = 0.1  # how far the table's angles are trusted, where the shape itself says nothing
    table_clearance_px: float = 1.0  # what lies closer to the table than this is not the object


@dataclass(frozen=True)
class WholeSettings:
    sdf: SdfSettings = SdfSettings(steps=2, freedom=2.0, thorough_freedom=6.0)
    cell_px: float = 1.0  # the side of the mesh's cells, in pixel widths
    most_cells: int = 1_500_000  # about as many vertices; a larger surface gets wider cells


@dataclass(frozen=True)
class Settings:
    observations: ObservationSettings = ObservationSettings()
    background: BackgroundSettings = BackgroundSettings()
    search: SearchSettings = SearchSettings()
    refinement: RefinementSettings = RefinementSettings()
    light: LightSettings = LightSettings()
    screening: ScreeningSettings = ScreeningSettings()
    sdf: SdfSettings = SdfSettings()
    sequence: SequenceSettings = SequenceSettings()
    registration: RegistrationSettings = RegistrationSettings()
    whole: WholeSettings = WholeSettings()


DEFAULTS = Settings()
# A whole object, coarse and unrefined, to show while views are still being taken.
ROUGH = Settings(whole=WholeSettings(SdfSettings(steps=0), cell_px=2.5))


class Method(StrEnum):
    refined = "refined"
    sdf = "sdf"
    preview = "preview"
    lookup = "lookup"
    paper = "paper"


class Coordinates(StrEnum):
    light_ray = "light-ray"
    plain = "plain"
