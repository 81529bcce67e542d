"""Light that bounces between solids, by random rays that are marched against their true shapes.

A ray that lands in the camera's sight takes the light that is known there, so shadows and obstacles come of themselves.
"""

import cv2
import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.drivers.virtual.frames import dot, unit
from nelu3d.drivers.virtual.optics import ProjectorLens
from nelu3d.drivers.virtual.surfaces import Solid, painted
from nelu3d.drivers.virtual.tracing import Samples

_RECEIVERS, _BOUNCES = 2500, 4
_PILOT_RAYS, _MAX_RAYS = 4, 128
_RAYS_WHEN_ENCLOSED = 300  # were there no limit. Rays go where they land, which evens out the noise
_IN_SIGHT_MM = 3.0
_GOLDEN = (np.sqrt(5) - 1) / 2


class Paths:
    """Rays leave from a coarse grid of the solids' pixels, the receivers."""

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
        self._first = weight * samples.irradiance[there] * self._reflected(there, to_light, -rays)
        self._first *= self._reflected(here, rays, to_camera)
        self._onward = weight * samples.albedo[here]
        row, column = np.divmod(there, camera.width)
        self._hit_cell = tuple(
            np.minimum((at + side // 2) // side, cells - 1)
            for at, cells in zip((row, column), self._chosen.shape, strict=True)
        )
        self._rows, self._columns = np.indices(own.shape, np.float32) / np.float32(side)

    def __call__(self, light: np.ndarray) -> np.ndarray:
        """The image that the bounces add, given the projector's light at each pixel."""
        total = last = self._gathered(self._first * light[self._hit])
        for _ in range(_BOUNCES - 1):
            last = self._gathered(self._onward * last[self._hit_cell])
            total = total + last
        return self._own * cv2.remap(total, self._columns, self._rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    def _shoot(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each ray that lands in sight: its receiver, the pixel where it lands, and its direction."""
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

    def _reflected(self, pixels: np.ndarray, incoming: np.ndarray, outgoing: np.ndarray) -> np.ndarray:
        """As a share of what a perfect matt white would send on. Only a metal's gloss is broad enough to sample."""
        shares = self._samples.albedo[pixels]
        for index, solid in self._solids.items():
            if solid.finish.is_metal:
                mine = self._samples.surface[pixels] == index
                points, normals = (v[:, pixels[mine]] for v in (self._samples.points, self._samples.normals))
                _, gloss = painted(solid.finish, points)
                shares[mine] += gloss * solid.finish.lobe(normals, incoming[:, mine], outgoing[:, mine])
        return shares

    def _gathered(self, carried: np.ndarray) -> np.ndarray:
        return self._smooth(np.bincount(self._receiver, carried, len(self._pixels)), 0.6)

    def _smooth(self, values: np.ndarray, sigma_cells: float) -> np.ndarray:
        """The receivers' values on their grid, which reach a little past the outline."""
        grid = np.zeros((*self._chosen.shape, 2), np.float32)
        grid[self._chosen] = np.column_stack([values, np.ones_like(values)])
        grid = cv2.GaussianBlur(grid, (0, 0), sigma_cells)
        return grid[..., 0] / np.maximum(grid[..., 1], 1e-3)
