"""Planes, cylinders and spheres, and their least-squares fits. No point is ever dropped from a fit."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nelu3d.geometry.rigid import OrientedPoints, frame_about, transform_points
from nelu3d.geometry.vectors import dot, length, unit

Form = Literal["point", "sphere", "cylinder", "plane"]


@dataclass(frozen=True, eq=False)
class Shape:
    form: Form
    centre: np.ndarray
    axis: np.ndarray  # a plane's points out of the material
    radius: float = 0.0
    hollow: bool = False  # the material lies outside it

    @classmethod
    def guess(cls, form: Form, patch: OrientedPoints) -> "Shape":
        """Make a start for `fitted`."""
        middle = patch.points.mean(axis=0)
        local = patch.points - middle
        if form == "plane":
            normal = np.linalg.eigh(local.T @ local)[1][:, 0]
            return cls(form, middle, normal if normal @ patch.normals.sum(axis=0) > 0 else -normal)
        axis = np.linalg.eigh(patch.normals.T @ patch.normals)[1][:, 0]
        across = frame_about(axis)[:2] if form == "cylinder" else np.eye(3)
        flat = local @ across.T
        centre = np.linalg.lstsq(np.column_stack([2 * flat, np.ones(len(flat))]), np.sum(flat**2, axis=1))[0][:-1]
        hollow = np.sum((flat - centre) @ across * patch.normals) < 0
        return cls(form, middle + centre @ across, axis, np.linalg.norm(flat - centre, axis=1).mean(), bool(hollow))

    @property
    def kind(self) -> str:
        return "hole" if self.form == "cylinder" and self.hollow else self.form

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Heights are signed distances, positive out of the material."""
        if self.form == "plane":
            return (points - self.centre) @ self.axis
        return self._sign * (length(self.radial(points)) - self.radius)

    def normals(self, points: np.ndarray) -> np.ndarray:
        if self.form == "plane":
            return np.broadcast_to(self.axis, points.shape)
        return self._sign * unit(self.radial(points))

    def radial(self, points: np.ndarray) -> np.ndarray:
        """Return the points' offsets from a cylinder's axis, or else from the centre."""
        offsets = points - self.centre
        return offsets - (offsets @ self.axis)[..., None] * self.axis if self.form == "cylinder" else offsets

    def feet(self, points: np.ndarray) -> np.ndarray:
        return points - self.heights(points)[:, None] * self.normals(points)

    def moved(self, pose: np.ndarray) -> "Shape":
        return replace(self, centre=transform_points(self.centre, pose), axis=pose[:3, :3] @ self.axis)

    def centred_on(self, points: np.ndarray) -> "Shape":
        """Slide the centre along the plane or the axis to the middle of the points."""
        middle = points.mean(axis=0)
        away = self.heights(middle) * self.axis if self.form == "plane" else self.radial(middle)
        return replace(self, centre=middle - away)

    def fitted(self, points: np.ndarray, weights: np.ndarray | float = 1.0) -> "Shape":
        """Fit by Gauss-Newton on true distances. The centre stays where it was along a plane or an axis."""
        shape = self
        for _ in range(20):
            jacobian = shape.jacobian(points)
            weighted = jacobian.T * weights
            step = np.linalg.lstsq(weighted @ jacobian, weighted @ shape.heights(points))[0]
            shape = shape.stepped(step)
            if np.abs(step).max() < 1e-6:
                break
        return shape

    def jacobian(self, points: np.ndarray) -> np.ndarray:
        """Return how far each part of a step moves the surface outwards at each point. The first moves all alike."""
        across, offsets, normals = frame_about(self.axis)[:2], points - self.centre, self.normals(points)
        if self.form == "plane":
            rest = offsets @ across.T
        elif self.form == "cylinder":
            rest = np.hstack([normals @ across.T, dot(offsets, self.axis)[:, None] * normals @ across.T])
        else:
            rest = normals
        return np.column_stack([np.ones(len(points)), rest])

    def stepped(self, step: np.ndarray) -> "Shape":
        across, radius = frame_about(self.axis)[:2], self.radius + self._sign * step[0]
        if self.form == "plane":
            return replace(self, centre=self.centre + step[0] * self.axis, axis=unit(self.axis - step[1:] @ across))
        if self.form == "cylinder":
            axis = unit(self.axis + step[3:] @ across)
            return replace(self, centre=self.centre + step[1:3] @ across, axis=axis, radius=radius)
        return replace(self, centre=self.centre + step[1:], radius=radius)

    @property
    def _sign(self) -> int:
        return -1 if self.hollow else 1
