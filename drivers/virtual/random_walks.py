"""Light under the surface of a translucent solid, by random walks that start along the camera's refracted rays."""

from functools import cache

import numpy as np

from nelu3d.drivers.virtual.frames import dot, unit
from nelu3d.drivers.virtual.scenes import Finish
from nelu3d.drivers.virtual.tracing import Samples

_ALBEDO = 0.975  # a milky plastic's
_WALKS, _MAX_SCATTERINGS, _DRAWS = 4000, 200, 192


class RandomWalks:
    def __init__(self, samples: Samples, own: np.ndarray, to_light: np.ndarray, finish: Finish, focal_px: float):
        """`own` (height, width) marks the solid's pixels. Each is taken for a point on a thick, flat slab."""
        index, free_path_mm = finish.refractive_index, finish.free_path_mm
        cosines = np.linspace(np.sqrt(max(1 - index**-2, 0.1)), 1, 5)  # of a refracted ray, for which walks are kept
        self._pixels = pixels = np.flatnonzero(own)
        points, normals, random = samples.points[:, pixels], samples.normals[:, pixels], np.random.default_rng(0)
        sideways = [way - normals * dot(way, normals) for way in (-unit(points), to_light[:, pixels])]
        cos_view, cos_light = (np.sqrt(np.maximum(1 - dot(part, part) / index**2, 0.01)) for part in sideways)
        along = unit(sideways[0] + np.float32(1e-6))
        across, nearest = np.cross(normals, along, axis=0), np.abs(cos_view - cosines[:, None]).argmin(0)
        bank = np.stack([_scatterings(cosine, index) for cosine in cosines.tolist()])
        x, y, depth = np.moveaxis(
            bank[nearest[:, None], random.integers(bank.shape[1], size=(len(pixels), _DRAWS))], -1, 0
        )

        # From each scattering, straight back up the projector's refracted ray.
        slant = sideways[1] / (index * cos_light)
        entries = points[..., None] + free_path_mm * (
            x * along[..., None] + y * across[..., None] + depth * slant[..., None]
        )
        weights = np.exp(depth - depth / cos_light[:, None])
        self._weights = weights / weights.sum(1, keepdims=True)
        shifts_px = focal_px * (entries[:2] / entries[2] - (points[:2] / points[2])[..., None])
        # The light is known at the centres of pixels only, and a random choice between them keeps the mean.
        right, down = np.floor(shifts_px + random.random(shifts_px.shape)).astype(int)
        entered = (pixels[:, None] + down * own.shape[1] + right).clip(0, own.size - 1)
        self._entered = np.where(own.ravel()[entered], entered, pixels[:, None])

    def __call__(self, light: np.ndarray) -> np.ndarray:
        """The projector's light at each pixel, as it comes back out."""
        returned = light.copy()
        returned[self._pixels] = (self._weights * light[self._entered]).sum(1)
        return returned


@cache
def _scatterings(cosine: float, index: float) -> np.ndarray:
    """(n, 3) in free paths, drawn as often as light from straight above would reach the camera by way of each."""
    random = np.random.default_rng(0)
    place, way = np.zeros((3, _WALKS)), np.array([[-np.sqrt(1 - cosine**2)], [0], [cosine]]) * np.ones(_WALKS)
    places, weights = [], []
    for order in range(_MAX_SCATTERINGS):
        place = place + way * random.exponential(size=place.shape[1])
        stays = (place[2] > 0) | (random.random(place.shape[1]) < _reflectance(np.abs(way[2]), index))
        place = place[:, stays]
        place[2] = np.abs(place[2])
        way = unit(random.standard_normal(place.shape))
        places.append(place)
        weights.append(_ALBEDO**order * np.exp(-place[2]))
    chances = np.concatenate(weights)
    return random.choice(np.concatenate(places, 1).T, 20_000, p=chances / chances.sum()).astype(np.float32)


def _reflectance(cos_inside: np.ndarray, index: float) -> np.ndarray:
    """Schlick's approximation, which is 1 past the critical angle."""
    cos_outside, head_on = (
        np.sqrt(np.maximum(1 - index**2 * (1 - cos_inside**2), 0)),
        ((index - 1) / (index + 1)) ** 2,
    )
    return head_on + (1 - head_on) * (1 - cos_outside) ** 5 * (index > 1)
