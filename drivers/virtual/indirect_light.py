"""Light bounces between solids, and scatters under the surface of a translucent one. Both are sampled at random."""

from functools import cache

import cv2
import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.drivers.virtual.optics import ProjectorLens
from nelu3d.drivers.virtual.scenes import Finish
from nelu3d.drivers.virtual.shapes import dot, unit
from nelu3d.drivers.virtual.surfaces import Solid, sample_finish
from nelu3d.drivers.virtual.tracing import Samples

_RECEIVERS, _BOUNCES = 2500, 4
_PILOT_RAYS, _MAX_RAYS = 4, 128
_RAYS_WHEN_ENCLOSED = 300  # were there no limit. Rays go where they land, which evens out the noise
_IN_SIGHT_MM = 3.0
_GOLDEN = (np.sqrt(5) - 1) / 2
_ALBEDO = 0.99  # a milky plastic's. The solver assumes another, as it must for a real part
_WALKS, _MAX_SCATTERINGS, _DRAWS = 4000, 200, 192


class Interreflection:
    """Rays leave from a coarse grid of the solids' pixels, the receivers, and are marched against the true shapes.

    A ray that lands in the camera's sight takes the light that is known there, which accounts for shadows.
    """

    def __init__(
        self, samples: Samples, solids: dict[int, Solid], camera: CameraModel, lens: ProjectorLens, strength: float
    ) -> None:
        """`solids` are keyed by their index among the surfaces."""
        self._samples, self._solids, self._camera = samples, solids, camera
        self._own = own = np.isin(samples.surface, list(solids)).reshape(camera.height, camera.width)
        self._side = side = max(int(np.ceil(np.sqrt(own.sum() / _RECEIVERS))), 1)
        self._chosen = own[::side, ::side]
        self._pixels = np.arange(own.size).reshape(own.shape)[::side, ::side][self._chosen]
        self._random = np.random.default_rng(0)

        pilots, _, _ = self._shoot(np.full(len(self._pixels), _PILOT_RAYS))
        enclosure = self._smooth(np.bincount(pilots, minlength=len(self._pixels)) / _PILOT_RAYS, 1.5)[self._chosen]
        counts = np.minimum(np.ceil(_RAYS_WHEN_ENCLOSED * enclosure), _MAX_RAYS).astype(int)
        self._receiver, self._hit, rays = self._shoot(counts)

        here, there = self._pixels[self._receiver], self._hit
        to_camera, to_light = -unit(samples.points[:, here]), lens.towards(samples.points[:, there])
        weight = strength / counts[self._receiver]
        self._first = weight * samples.irradiance[there] * self._reflect(there, to_light, -rays)
        self._first *= self._reflect(here, rays, to_camera)
        self._onward = weight * samples.albedo[here]
        row, column = np.divmod(there, camera.width)
        self._hit_cell = tuple(
            np.minimum((at + side // 2) // side, cells - 1)
            for at, cells in zip((row, column), self._chosen.shape, strict=True)
        )
        self._rows, self._columns = np.indices(own.shape, np.float32) / np.float32(side)

    def __call__(self, light: np.ndarray) -> np.ndarray:
        """Return the image that the bounces add, given the projector's light at each pixel."""
        total = last = self._gather(self._first * light[self._hit])
        for _ in range(_BOUNCES - 1):
            last = self._gather(self._onward * last[self._hit_cell])
            total = total + last
        return self._own * cv2.remap(total, self._columns, self._rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    def _shoot(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the receiver, the landing pixel and the direction of each ray that lands in sight."""
        receiver = np.arange(len(counts)).repeat(counts)
        rank = np.arange(len(receiver)) - (counts.cumsum() - counts)[receiver]
        offsets = self._random.random((2, len(counts)))[:, receiver]
        # A spiral of evenly spread points on a sphere that rests on the surface gives the cosine law.
        height = (2 * (rank + offsets[0]) / counts[receiver] - 1).astype(np.float32)
        azimuth = (2 * np.pi * ((rank * _GOLDEN + offsets[1]) % 1)).astype(np.float32)
        ring = np.sqrt(1 - height**2)
        points, normals = (v.take(self._pixels[receiver], 1) for v in (self._samples.points, self._samples.normals))
        rays = unit(normals + 0.999 * np.stack([ring * np.cos(azimuth), height, ring * np.sin(azimuth)]))

        run = np.min([solid.reach(points, normals, rays) for solid in self._solids.values()], 0)
        landed = np.flatnonzero(np.isfinite(run))
        rays = rays.take(landed, 1)
        if not landed.size:  # OpenCV cannot project no points
            return landed, landed, rays
        ends = points.take(landed, 1) + run[landed] * rays
        column, row = np.rint(self._camera.project(ends.T).T).astype(int)
        hit = np.ravel_multi_index((row, column), self._own.shape, mode="clip")
        miss = self._samples.points.take(hit, 1) - ends
        seen = (dot(miss, miss) < _IN_SIGHT_MM**2) & (dot(self._samples.normals.take(hit, 1), rays) < 0)
        return receiver[landed][seen], hit[seen], rays[:, seen]

    def _reflect(self, pixels: np.ndarray, incoming: np.ndarray, outgoing: np.ndarray) -> np.ndarray:
        """Return the light sent on, where 1 is a perfect matt white. Only a metal's gloss is broad enough to sample."""
        shares = self._samples.albedo[pixels]
        for index, solid in self._solids.items():
            if solid.finish.is_metal:
                mine = self._samples.surface[pixels] == index
                points, normals = (v[:, pixels[mine]] for v in (self._samples.points, self._samples.normals))
                _, gloss = sample_finish(solid.finish, points)
                shares[mine] += gloss * solid.finish.lobe(normals, incoming[:, mine], outgoing[:, mine])
        return shares

    def _gather(self, carried: np.ndarray) -> np.ndarray:
        return self._smooth(np.bincount(self._receiver, carried, len(self._pixels)), 0.6)

    def _smooth(self, values: np.ndarray, sigma_cells: float) -> np.ndarray:
        """Return the receivers' values on their grid, which reach a little past the outline."""
        grid = np.zeros((*self._chosen.shape, 2), np.float32)
        grid[self._chosen] = np.column_stack([values, np.ones_like(values)])
        grid = cv2.GaussianBlur(grid, (0, 0), sigma_cells)
        return grid[..., 0] / np.maximum(grid[..., 1], 1e-3)


class SubsurfaceScattering:
    """Walks start along the camera's refracted rays, and find where the light that comes out had entered."""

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
        bank = np.stack([_sample_scatterings(cosine, index) for cosine in cosines.tolist()])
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
        """Return the projector's light at each pixel, as it comes back out."""
        returned = light.copy()
        returned[self._pixels] = (self._weights * light[self._entered]).sum(1)
        return returned


@cache
def _sample_scatterings(cosine: float, index: float) -> np.ndarray:
    """Draw scattering points (n, 3), in free paths, as often as light from above would reach the camera by each."""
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
    """Return schlick's approximation, which is 1 past the critical angle."""
    cos_outside = np.sqrt(np.maximum(1 - index**2 * (1 - cos_inside**2), 0))
    head_on = ((index - 1) / (index + 1)) ** 2
    return head_on + (1 - head_on) * (1 - cos_outside) ** 5 * (index > 1)
