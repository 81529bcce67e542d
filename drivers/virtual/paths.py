"""Light that bounces within one solid, by random rays that are marched against its true shape.

A ray that lands in the camera's sight takes the light that is known there, so shadows and obstacles come of themselves.
"""

import cv2
import numpy as np

from nelu3d.core.camera import CameraModel
from nelu3d.drivers.virtual.frames import BENCH, dot, unit
from nelu3d.drivers.virtual.optics import ProjectorLens
from nelu3d.drivers.virtual.scenes import Body
from nelu3d.drivers.virtual.tracing import Samples

_RECEIVERS, _RAYS, _BOUNCES = 2500, 128, 4
_TOUCH_MM, _MOST_STEPS, _FURTHEST_MM = 0.1, 40, 150.0
_IN_SIGHT_MM = 3.0


class Paths:
    def __init__(
        self, samples: Samples, own: np.ndarray, body: Body, camera: CameraModel, lens: ProjectorLens, strength: float
    ) -> None:
        """`own` (height, width) marks the body's pixels. It is a metal if its gloss outshines its matt."""
        self._own, side = own, int(np.ceil(np.sqrt(own.sum() / _RECEIVERS)))
        self._side, self._chosen = side, own[::side, ::side]
        pixels = np.arange(own.size).reshape(own.shape)[::side, ::side][self._chosen].repeat(_RAYS)
        points, normals, finish = samples.points[:, pixels], samples.normals[:, pixels], body.finish
        self._metal = not callable(finish.gloss) and finish.gloss > 10 * samples.albedo[pixels].max()

        random = np.random.default_rng(0)
        rays = unit(normals + 0.999 * unit(random.standard_normal(points.shape, np.float32)))  # by the cosine law
        landed = _march(body, points + 3 * _TOUCH_MM * normals, rays)
        column, row = np.rint(camera.project(np.nan_to_num(landed.T, nan=1.0)).T).astype(int)
        self._hit = row.clip(0, camera.height - 1) * camera.width + column.clip(0, camera.width - 1)
        seen = np.linalg.norm(samples.points[:, self._hit] - landed, axis=0) < _IN_SIGHT_MM

        def lobe(normal: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return finish.gloss * np.exp(finish.shininess * (dot(normal, unit(first + second)) - 1))

        if self._metal:
            lit = samples.matt[self._hit] / samples.albedo[self._hit]
            there = lobe(samples.normals[:, self._hit], lens.towards(samples.points[:, self._hit]), -rays)
            self._first = np.where(seen, strength * lit * there * lobe(normals, rays, -unit(points)), 0)
        else:
            self._onward = np.where(seen, strength * samples.albedo[pixels], 0)
            self._first = self._onward * samples.matt[self._hit]

    def __call__(self, light: np.ndarray) -> np.ndarray:
        """The image that the bounces add, given the projector's light at each pixel."""
        total = image = self._image(self._first * light[self._hit])
        for _ in range(0 if self._metal else _BOUNCES - 1):
            image = self._image(self._onward * image.ravel()[self._hit])
            total = total + image
        return total

    def _image(self, carried: np.ndarray) -> np.ndarray:
        grid = np.zeros((*self._chosen.shape, 2), np.float32)
        grid[self._chosen] = np.column_stack([carried.reshape(-1, _RAYS).mean(1), np.ones(len(carried) // _RAYS)])
        rows, columns = np.indices(self._own.shape, np.float32) / np.float32(self._side)
        image = cv2.remap(cv2.GaussianBlur(grid, (0, 0), 0.6), columns, rows, cv2.INTER_LINEAR)
        return self._own * image[..., 0] / np.maximum(image[..., 1], 1e-3)


def _march(body: Body, starts: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Where each ray lands, or NaN."""
    local, directions = BENCH.local(starts), BENCH.rotation.T @ rays
    found = np.full(starts.shape[1], np.nan, np.float32)
    live, run = np.arange(len(found)), np.zeros_like(found)
    for _ in range(_MOST_STEPS):
        distance = body.distance(local[:, live] + run * directions[:, live])
        found[live[distance < _TOUCH_MM]] = run[distance < _TOUCH_MM]
        going = (distance >= _TOUCH_MM) & (run < _FURTHEST_MM)
        live, run = live[going], (run + distance)[going]
    return starts + found * rays
