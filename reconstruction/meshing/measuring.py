"""A solved surface is narrowed here to the pixels that may be reported, each with its normal and sigma."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.image_formation.depth_map import estimate_normals
from nelu3d.reconstruction.image_formation.estimate import Estimate
from nelu3d.reconstruction.observations.normalised import Observations, Window
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.observations.status import (
    OVEREXPOSED,
    PixelStatus,
    mark_dropped,
    nothing_measured,
)
from nelu3d.reconstruction.stereo.matching import search_pixels
from nelu3d.reconstruction.uncertainty.culling import drop_specks, screen_surface
from nelu3d.reconstruction.uncertainty.sigma import Uncertainty

if TYPE_CHECKING:
    from nelu3d.reconstruction.sdf.paper import ColdSurface


VOLUME_MARGIN = 0.01  # share of the volume's half size by which a point may lie outside it
_MAX_CLIPPED = 0.25  # share of the measured pixels with a clipped flash, past which the clipping is the object's


class Light(NamedTuple):
    """The scan showed this of how light travels on the object. The fields are keys of the report."""

    indirect_share: float = 0.0  # exceeded by a tenth of the surface
    metal_roughness: float | None = None
    scattering_length_mm: float | None = None
    subsurface_bias_mm: float | None = None  # the median by which the surface was brought forward
    defocus_px: float | None = None  # the sigma of the blur that the rig has gained since its calibration


@dataclass(frozen=True, eq=False)
class Measurement:
    """The maps cover a window of the image. The depth is NaN where nothing was measured."""

    window: Window
    depth_mm: np.ndarray
    normals: np.ndarray
    confidence: np.ndarray  # a half where sigma is the width of a pixel
    sigma_mm: np.ndarray  # one standard deviation of depth
    status: np.ndarray  # of the whole image
    light: Light = field(default_factory=Light)
    uncertainty: Uncertainty | None = None  # what `sigma_mm` is made of


def measure(scene: Scene, estimate: Estimate, normals: np.ndarray | None = None) -> Measurement:
    """Screen the surface, and give each kept pixel its sigma. `normals` default to those of the depth map."""
    view, depth_mm, status = estimate.view, estimate.depth_mm(), scene.pixel_status()
    present, inside = np.isfinite(depth_mm), scene.volume.contains(view.rays, depth_mm, VOLUME_MARGIN)
    local = mark_dropped(status[view.window], ~present, PixelStatus.too_dark)
    np.copyto(local, np.uint8(PixelStatus.outside_the_volume) * ~inside, where=present & (local != PixelStatus.masked))
    normals = estimate_normals(depth_mm, view.rays, view.pixel_angle) if normals is None else normals
    uncertainty = Uncertainty.of(estimate, normals, scene.calibration.summary.repeatability_mm)
    local = screen_surface(estimate, depth_mm, normals, uncertainty, local, scene.settings.screening)
    status[view.window] = local
    _require_exposed(scene, view.observations, local == PixelStatus.measured, status)
    mm_per_w = view.table.light_rays.mm_per_w(view.rays, estimate.w)
    measurement = _build_measurement(scene, view.window, depth_mm, normals, uncertainty.total * mm_per_w, status)
    light = _summarise_light(scene, estimate, mm_per_w, local == PixelStatus.measured)
    return replace(measurement, light=light, uncertainty=uncertainty)


def measure_by_lookup(scene: Scene, estimate: Estimate) -> Measurement:
    """Give each pixel the depth of its nearest colour, wherever the fast solve shows the object."""
    view, solved = estimate.view, measure(scene, estimate)
    w = search_pixels(view, np.isfinite(solved.depth_mm))
    depth_mm, status = view.table.light_rays.depth_mm(view.rays, w), solved.status.copy()
    normals = estimate_normals(depth_mm, view.rays, view.pixel_angle)
    local = mark_dropped(status[view.window], np.isnan(normals[..., 0]), PixelStatus.ambiguous)
    status[view.window] = drop_specks(local, depth_mm, view.pixel_angle, scene.settings.screening)
    sigma_mm = np.hypot(solved.sigma_mm, depth_mm - solved.depth_mm)
    return _build_measurement(scene, view.window, depth_mm, normals, sigma_mm, status)


def measure_where_agreed(scene: Scene, estimate: Estimate, cold: "ColdSurface") -> Measurement:
    """A cold SDF puts a surface on every ray of its mask, even on one that shows a wall behind the volume.

    So a pixel is reported only where the fast solve, which that optimisation never sees, finds the same surface.
    """
    part = tuple(
        slice(inner.start - outer.start, inner.stop - outer.start)
        for inner, outer in zip(estimate.view.window, cold.view.window, strict=True)
    )
    agreed = np.abs(cold.w[part] - estimate.w) < scene.binning
    measured = measure(scene, replace(estimate, w=np.where(agreed, cold.w[part], np.nan)), cold.normals[part])
    local = measured.status[measured.window]
    local[np.isfinite(estimate.w) & ~agreed & (local == PixelStatus.too_dark)] = PixelStatus.ambiguous
    return measured


def _summarise_light(scene: Scene, estimate: Estimate, mm_per_w: np.ndarray, measured: np.ndarray) -> Light:
    ambient = estimate.ambient
    indirect = np.percentile(ambient.bounced[measured][::7].clip(0, 1), 90)
    light = Light(round(float(indirect), 2), ambient.roughness, defocus_px=round(scene.defocus_px, 2) or None)
    if not estimate.subsurface.scattering_mm:
        return light
    biases_mm = (estimate.subsurface.bias_w * mm_per_w)[measured]
    if not biases_mm.any():
        return light
    bias_mm = float(np.median(biases_mm[biases_mm != 0]))
    return light._replace(
        scattering_length_mm=round(estimate.subsurface.scattering_mm, 4), subsurface_bias_mm=round(bias_mm, 4)
    )


def _require_exposed(scene: Scene, observations: Observations, measured: np.ndarray, status: np.ndarray) -> None:
    """Refuse an object whose patterns are mostly clipped. A clipped wall does not count."""
    count = np.count_nonzero(measured)
    of_the_object = (
        scene.object_only or np.count_nonzero(observations.white_clipped() & measured) > _MAX_CLIPPED * count
    )
    poor = np.count_nonzero(observations.clipped_to_fewer_than(observations.colour.shape[2]) & measured)
    if of_the_object and np.count_nonzero(status == PixelStatus.clipped) + poor > count - poor:
        raise Refusal(*OVEREXPOSED)


def _build_measurement(
    scene: Scene, window: Window, depth_mm: np.ndarray, normals: np.ndarray, sigma_mm: np.ndarray, status: np.ndarray
) -> Measurement:
    depth_mm = np.where(status[window] == PixelStatus.measured, depth_mm, np.nan)
    if np.isnan(depth_mm).all():
        raise nothing_measured(status[window])
    confidence = 1 / (1 + (sigma_mm / np.float32(scene.calibration.summary.pixel_mm)) ** 2)
    return Measurement(window, depth_mm, normals, confidence, sigma_mm, status)
