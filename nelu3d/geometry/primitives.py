"""Planes, slots, cylinders, cones and spheres, and their least-squares fits. No point is ever dropped from a fit."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nelu3d.geometry.rigid import OrientedPoints, frame_about, transform_points
from nelu3d.geometry.vectors import dot, length, unit

Form = Literal["point", "surface", "sphere", "cylinder", "cone", "plane", "slot"]


@dataclass(frozen=True, eq=False)
class Shape:
    """A slot is two parallel walls, each a radius from its median plane. A point and a free surface have no fit."""

    form: Form
    centre: np.ndarray
    axis: np.ndarray  # a plane's points out of the material, a slot's across it, and a cone's away from its apex
    radius: float = 0.0  # at the centre
    hollow: bool = False  # the material lies outside it
    taper: float = 0.0  # half of a cone's angle, in radians

    @classmethod
    def guess(cls, form: Form, patch: OrientedPoints) -> "Shape":
        """Make a start for `fitted`."""
        middle = patch.points.mean(axis=0)
        local = patch.points - middle
        if form == "plane":
            normal = np.linalg.eigh(local.T @ local)[1][:, 0]
            return cls(form, middle, normal if normal @ patch.normals.sum(axis=0) > 0 else -normal)
        if form == "cone":
            return cls._guess_cone(patch)
        axis = np.linalg.eigh(patch.normals.T @ patch.normals)[1][:, 0]
        across = frame_about(axis)[:2] if form == "cylinder" else np.eye(3)
        flat = local @ across.T
        centre = np.linalg.lstsq(np.column_stack([2 * flat, np.ones(len(flat))]), np.sum(flat**2, axis=1))[0][:-1]
        hollow = np.sum((flat - centre) @ across * patch.normals) < 0
        return cls(form, middle + centre @ across, axis, np.linalg.norm(flat - centre, axis=1).mean(), bool(hollow))

    @classmethod
    def _guess_cone(cls, patch: OrientedPoints) -> "Shape":
        """Every tangent plane holds the apex, and every normal makes one angle with the axis."""
        apex = np.linalg.lstsq(patch.normals, dot(patch.normals, patch.points))[0]
        axis = np.linalg.eigh(np.cov(patch.normals.T))[1][:, 0]
        along = (patch.points - apex).mean(axis=0) @ axis
        shape = cls("cone", apex + along * axis, np.copysign(1, along) * axis)
        radial = shape.radial(patch.points)
        radius, hollow = float(length(radial).mean()), bool(dot(radial, patch.normals).sum() < 0)
        return replace(shape, radius=radius, hollow=hollow, taper=float(np.arctan2(radius, abs(along))))

    @property
    def kind(self) -> str:
        return "hole" if self.form == "cylinder" and self.hollow else self.form

    @property
    def skeleton(self) -> "Shape":
        """This is what places the shape: a slot's median plane, a cone's axis, or else the shape itself."""
        form: Form = "plane" if self.form == "slot" else "cylinder" if self.form == "cone" else self.form
        return replace(self, form=form, taper=0.0)

    @property
    def has_axis(self) -> bool:
        return self.form in ("cylinder", "cone")

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Heights are signed distances, positive out of the material."""
        along = (points - self.centre) @ self.axis
        if self.form == "plane":
            return along
        beyond = length(self.radial(points)) - self.radius
        return self.sign * (beyond * np.cos(self.taper) - along * np.sin(self.taper))

    def normals(self, points: np.ndarray) -> np.ndarray:
        if self.form == "plane":
            return np.broadcast_to(self.axis, points.shape)
        return self.sign * (unit(self.radial(points)) * np.cos(self.taper) - self.axis * np.sin(self.taper))

    def radial(self, points: np.ndarray) -> np.ndarray:
        """Return the points' offsets from an axis, from a slot's median plane, or else from the centre."""
        offsets = points - self.centre
        along = (offsets @ self.axis)[..., None] * self.axis
        return offsets - along if self.has_axis else along if self.form == "slot" else offsets

    def feet(self, points: np.ndarray) -> np.ndarray:
        return points - self.heights(points)[:, None] * self.normals(points)

    def moved(self, pose: np.ndarray) -> "Shape":
        return replace(self, centre=transform_points(self.centre, pose), axis=pose[:3, :3] @ self.axis)

    def centred_on(self, points: np.ndarray) -> "Shape":
        """Slide the centre along the plane or the axis to the middle of the points."""
        middle = points.mean(axis=0)
        centre = middle - (self.heights(middle) * self.axis if self.form == "plane" else self.radial(middle))
        widening = float((centre - self.centre) @ self.axis * np.tan(self.taper))
        return replace(self, centre=centre, radius=self.radius + widening)

    def fitted(self, points: np.ndarray, weights: np.ndarray | float = 1.0, max_steps: int = 20) -> "Shape":
        """Fit by Gauss-Newton on true distances. The centre stays where it was along a plane or an axis."""
        shape = self
        for _ in range(max_steps):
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
        along, lengthwise, sideways = offsets @ self.axis, normals @ self.axis, normals @ across.T
        tilts = along[:, None] * sideways - lengthwise[:, None] * (offsets @ across.T)
        if self.form == "plane":
            rest = [tilts]
        elif self.form == "slot":
            rest = [lengthwise, tilts]
        elif self.has_axis:
            rest = [sideways, tilts]
        else:
            rest = [normals]
        if self.form == "cone":
            beyond = length(self.radial(points)) - self.radius
            rest.append(self.sign * (beyond * np.sin(self.taper) + along * np.cos(self.taper)))
        return np.column_stack([np.ones(len(points)), *rest])

    def stepped(self, step: np.ndarray) -> "Shape":
        across, radius = frame_about(self.axis)[:2], self.radius + self.sign * step[0] / np.cos(self.taper)
        if self.form == "plane":
            return replace(self, centre=self.centre + step[0] * self.axis, axis=unit(self.axis + step[1:] @ across))
        if self.form == "slot":
            axis = unit(self.axis + step[2:] @ across)
            return replace(self, centre=self.centre + step[1] * self.axis, axis=axis, radius=radius)
        if self.has_axis:
            centre, axis = self.centre + step[1:3] @ across, unit(self.axis + step[3:5] @ across)
            return replace(self, centre=centre, axis=axis, radius=radius, taper=self.taper + step[5:].sum())
        return replace(self, centre=self.centre + step[1:], radius=radius)

    @property
    def sign(self) -> int:
        """This is how the radius changes when material is added."""
        return -1 if self.hollow else 1
