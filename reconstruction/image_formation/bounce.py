"""These functions trace the light that a matte, glazed or metal surface throws on itself.

The photographs show how much light each part gives off under each pattern, after every bounce, so one gathering of it
is exact. A glaze adds its own two ways: it mirrors the other parts, and it throws the projector's stripes on them.
What hidden parts add is left to the fitted ambient light.
"""

import numpy as np

from nelu3d.reconstruction.image_formation.ambient import Bounce, Source
from nelu3d.reconstruction.image_formation.lit_surface import LitSurface, with_flash
from nelu3d.reconstruction.image_formation.metal import Metal
from nelu3d.reconstruction.image_formation.transport import Gloss

_USUAL_ALBEDO = 0.8
_GLAZE = Gloss(roughness=0.08, head_on=0.04)
_MIN_SHARE = 0.01  # share of the light below which its colour is unknown
_AMOUNT_SIGMA = 0.2  # the prior on each traced source's amount
_RAYS_AVERAGED = 3500  # deep in a crease the surface is too uncertain for its light to be placed more exactly


def trace_bounce(surface: LitSurface, glaze: bool = True) -> Bounce:
    observations = surface.view.observations
    radiance = observations.signal[..., None] * with_flash(observations.colour.clip(-1, 2))
    beam = surface.falloff[..., None] * with_flash(surface.projected[0])
    matte = surface.gather(radiance, beam, _GLAZE, by_gloss=False, averaged=_RAYS_AVERAGED)
    strength, albedo = _estimate_albedo(surface, matte.of_matte[..., 0])
    # Hidden parts add grey light wherever seen ones add stripes, so the two amounts are fitted apart.
    striped = _normalise_source(albedo[..., None] * matte.of_matte, surface)
    sources = [striped, _remove_stripes(striped, surface)]
    if glaze:
        mirrored = surface.gather(radiance, beam, _GLAZE, by_gloss=True, averaged=_RAYS_AVERAGED).of_matte
        sources.append(_normalise_source(mirrored + strength * albedo[..., None] * matte.of_gloss, surface))
    return Bounce(tuple(sources), matte.unseen)


def trace_metal(surface: LitSurface, metal: Metal) -> Bounce:
    light, unseen = metal.trace_mirrored(surface, surface.present)
    source = _normalise_source(light, surface)
    stripes = source.share[..., None] * (source.colour - surface.view.table.mean)
    return Bounce((_remove_stripes(source, surface),), unseen, stripes, metal.roughness)


def _normalise_source(light: np.ndarray, surface: LitSurface) -> Source:
    """Turn `light`, in counts and with the flash first, into a share and a colour."""
    light = light * (surface.present / (surface.view.observations.signal + np.float32(1e-3)))[..., None]
    colour = (light[..., 1:] + _MIN_SHARE * surface.view.table.mean) / (light[..., :1] + _MIN_SHARE)
    return Source(light[..., 0], colour, _AMOUNT_SIGMA)


def _remove_stripes(source: Source, surface: LitSurface) -> Source:
    return source._replace(colour=np.broadcast_to(surface.view.table.mean, source.colour.shape))


def _estimate_albedo(surface: LitSurface, gathered: np.ndarray) -> tuple[float, np.ndarray]:
    """Estimate the beam's strength from the brighter points, and then each point's albedo, as if it were matte."""
    signal, shading = surface.view.observations.signal, np.nan_to_num(surface.shading(0))
    facing = surface.present & (shading > 0.2)
    strength = np.percentile((signal / _USUAL_ALBEDO - gathered)[facing] / shading[facing], 75) if facing.any() else 0
    return float(strength), signal / (np.maximum(np.float32(strength) * shading + gathered, signal) + np.float32(1e-3))
