"""Rays can hit the room's planes, and solids that are ray-marched. Arguments are in the camera frame."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from nelu3d.drivers.virtual.scenes import STAND, TABLE_Y, Body, Field, Finish
from nelu3d.drivers.virtual.shapes import BENCH, box, column, dot, unit
from nelu3d.profiles.virtual import VirtualSettings

_MIN_STEP_MM = 0.2
_TOUCH_MM, _BOUNCE_STEP_MM = 0.1, 1.5  # the step is less than any wall is thick
_SHADOW_RINGS = (0.016, 0.012), (0.008, 0.004), (0, 0)  # radians: of a ring, and the clearance if it is blocked
# For each backdrop: the share of their light that the wall returns, and that the table and stand return.
_BACKDROPS = {"pale": (1, 1), "dark": (0.04, 0.04), "wall": (1, 0), "none": (0, 0)}
_CARD = Body(
    partial(box, centre=(-128, -10, 100), half_size=(24, 45, 1)), (-153, -56, 98), (-103, 36, 102), Finish(0.7, 0)
)


class Surface(Protocol):
    @property
    def finish(self) -> Finish: ...

    def depth(self, rays: np.ndarray) -> np.ndarray:
        """Return camera z at which each ray (with z = 1) meets the surface, or infinity."""

    def normals(self, points: np.ndarray) -> np.ndarray: ...

    def paint(self, points: np.ndarray, pitch: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Return albedo and gloss. `pitch` (2, n) is the change in each ray's x and y from one sample to the next."""

    def clearance(self, points: np.ndarray, to_light: np.ndarray) -> np.ndarray | float:
        """Return the angle by which each point's ray to the light misses this surface; it is negative if blocked."""


@dataclass(frozen=True, eq=False)
class Plane:
    normal: np.ndarray
    point: np.ndarray
    finish: Finish

    def depth(self, rays: np.ndarray) -> np.ndarray:
        return dot(self.point, self.normal) / np.minimum(dot(rays, self.normal), -1e-6)

    def normals(self, points: np.ndarray) -> np.ndarray:
        return self.normal

    def paint(self, points: np.ndarray, pitch: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
        return sample_finish(self.finish, points)

    def clearance(self, points: np.ndarray, to_light: np.ndarray) -> float:
        return 1.0


def _room_plane(axis: int, distance_mm: float, finish: Finish) -> Plane:
    away = BENCH.rotation[:, axis : axis + 1]
    return Plane(-away, BENCH.origin + distance_mm * away, finish)


WALL = _room_plane(2, 170, Finish(0.4, 0, tint=(0.9, 0.95, 1)))
TABLE = _room_plane(1, TABLE_Y, Finish(0.45, 0, tint=(1, 0.8, 0.6)))


def sample_finish(finish: Finish, points: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
    def at_points(value: float | Field) -> np.ndarray | float:
        return value(BENCH.local(points)) if callable(value) else value

    return at_points(finish.albedo), at_points(finish.gloss)


@dataclass(frozen=True, eq=False)
class Solid:
    body: Body

    @property
    def finish(self) -> Finish:
        return self.body.finish

    def depth(self, rays: np.ndarray) -> np.ndarray:
        eye, directions = BENCH.local(column(0, 0, 0)), BENCH.rotation.T @ rays
        enter, leave = self._span(eye, directions, 0)
        depth = np.full(rays.shape[1], np.inf, np.float32)
        outside = enter.copy()  # the last depth known to lie before the surface
        live = np.flatnonzero(enter < leave)
        z, z_per_mm = enter[live], 1 / np.sqrt(dot(rays, rays))
        while live.size:
            distance = self.body.distance(eye + z * directions.take(live, 1))
            inside = distance < 0
            depth[live[inside]] = z[inside]
            going = ~inside & (z < leave[live])
            live, z = live[going], z[going]
            outside[live] = z
            z = z + np.maximum(distance[going], _MIN_STEP_MM) * z_per_mm[live]

        hit = np.flatnonzero(np.isfinite(depth))
        depth[hit] = self._find_crossing(eye, directions.take(hit, 1), outside[hit], depth[hit])
        return depth

    def _find_crossing(
        self, eye: np.ndarray, directions: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> np.ndarray:
        """Find where the distance is zero, by false position."""
        above, below = (self.body.distance(eye + z * directions) for z in (before, after))
        for _ in range(4):
            z = before + (after - before) * above / np.maximum(above - below, 1e-12)
            distance = self.body.distance(eye + z * directions)
            inside = distance < 0
            before, above = np.where(inside, before, z), np.where(inside, above, distance)
            after, below = np.where(inside, z, after), np.where(inside, distance, below)
        return z

    def normals(self, points: np.ndarray) -> np.ndarray:
        local = BENCH.local(points)
        corners = [column(*signs) for signs in ((1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1))]
        slopes = np.sum([corner * self.body.distance(local + 0.01 * corner) for corner in corners], 0)
        return BENCH.rotation @ unit(slopes)

    def paint(self, points: np.ndarray, pitch: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
        return sample_finish(self.finish, points)

    def clearance(self, points: np.ndarray, to_light: np.ndarray) -> np.ndarray:
        starts, directions = BENCH.local(points), BENCH.rotation.T @ to_light
        enter, leave = self._span(starts, directions, 10)  # the half shadow reaches past the solid
        clearance = np.ones(points.shape[1], np.float32)
        live = np.flatnonzero(np.maximum(enter, 0) < leave)
        run = np.maximum(enter[live], 0.5)
        while live.size:
            distance = self.body.distance(starts.take(live, 1) + run * directions.take(live, 1))
            clearance[live] = narrowest = np.minimum(clearance[live], distance / run)
            going = (narrowest > 0) & (run < leave[live])
            live, run = live[going], (run + np.maximum(distance, 0.4 + 0.01 * run))[going]
        return clearance

    def reach(self, points: np.ndarray, normals: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Return how far each ray runs from a point on some surface until it meets this solid, or infinity."""
        starts, directions = BENCH.local(points + 3 * _TOUCH_MM * normals), BENCH.rotation.T @ rays
        enter, leave = self._span(starts, directions, 0)
        found = np.full(len(enter), np.inf, np.float32)
        live = np.flatnonzero(np.maximum(enter, 0) < leave)
        run = np.maximum(enter[live], _BOUNCE_STEP_MM)
        while live.size:
            distance = self.body.distance(starts.take(live, 1) + run * directions.take(live, 1))
            touching = distance < _TOUCH_MM
            found[live[touching]] = (run + distance)[touching]
            run = run + np.maximum(distance, _BOUNCE_STEP_MM)
            going = ~touching & (run < leave[live] + _BOUNCE_STEP_MM)
            live, run = live[going], run[going]
        return found

    def _span(self, starts: np.ndarray, directions: np.ndarray, margin_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Return where each ray enters and leaves the box around the body."""
        inverse = 1 / np.where(directions == 0, 1e-9, directions)
        low = (column(*self.body.low) - margin_mm - starts) * inverse
        high = (column(*self.body.high) + margin_mm - starts) * inverse
        return np.minimum(low, high).max(0), np.maximum(low, high).min(0)


class MeshSolid(Solid):
    """Its rays are cast at the body's triangles."""

    def depth(self, rays: np.ndarray) -> np.ndarray:
        return self._cast(column(0, 0, 0), rays)[0]

    def normals(self, points: np.ndarray) -> np.ndarray:
        return BENCH.rotation @ self._cast(column(0, 0, 0), points / points[2])[1]

    def clearance(self, points: np.ndarray, to_light: np.ndarray) -> np.ndarray:
        """Rings of rays around the one to the light find the half shadow, from the widest ring inwards."""
        clearance = np.ones(points.shape[1], np.float32)
        enter, leave = self._span(BENCH.local(points), BENCH.rotation.T @ to_light, 10)
        near = np.flatnonzero(np.maximum(enter, 0) < leave)
        starts, middle = (points + _TOUCH_MM * to_light).take(near, 1), to_light.take(near, 1)
        for angle, missed_by in _SHADOW_RINGS:
            aside = angle * np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]], np.float32)[: 4 if angle else 1]
            blocked = np.any([np.isfinite(self._cast(starts, middle + way[:, None])[0]) for way in aside], 0)
            clearance[near[blocked]] = missed_by
        return clearance

    def reach(self, points: np.ndarray, normals: np.ndarray, rays: np.ndarray) -> np.ndarray:
        return self._cast(points + _TOUCH_MM * normals, rays)[0]

    def _cast(self, starts: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.body.triangles
        return self.body.triangles.cast(BENCH.local(starts), BENCH.rotation.T @ directions)


def build_room(settings: VirtualSettings, has_card: bool) -> list[Surface]:
    of_wall, of_table = _BACKDROPS[settings.backdrop]
    point = WALL.point + settings.wall_shift_mm * BENCH.rotation[:, 2:]
    wall = replace(WALL, point=point, finish=_darken(WALL.finish, of_wall))
    return [replace(TABLE, finish=_darken(TABLE.finish, of_table)), wall, *([Solid(_CARD)] if has_card else [])]


def build_stand(settings: VirtualSettings) -> Solid:
    return Solid(replace(STAND, finish=_darken(STAND.finish, _BACKDROPS[settings.backdrop][1])))


def _darken(finish: Finish, share: float) -> Finish:
    assert not callable(finish.albedo)
    assert not callable(finish.gloss)
    return replace(finish, albedo=share * finish.albedo, gloss=share * finish.gloss)
