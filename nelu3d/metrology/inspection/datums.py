"""Frames from datums. Each datum fixes all the freedom that it can, of what the ones before it left."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.geometry.icp import point_to_plane_jacobian, twist_scales
from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.rigid import OrientedPoints, screw
from nelu3d.geometry.vectors import length
from nelu3d.metrology.inspection.faces import Face
from nelu3d.metrology.inspection.features import Feature, Frame

_ADVICE = "Choose three planes at an angle to each other, or a plane and two holes."
_MIN_LEVER = 0.01  # a datum fixes a motion if its surface moves by this share of it
_COAXIAL_MM = 0.01


class _Stage(NamedTuple):
    probes: dict[str, np.ndarray]  # on each of its datums; two on one axis make a common datum
    solver: np.ndarray  # from the probes' gaps to a step


class DatumSystem:
    """It refuses a datum that fixes nothing."""

    def __init__(self, datums: dict[str, Face]) -> None:
        cad = next(iter(datums.values())).cad
        self._centre, self._scales = cad.vertices.mean(axis=0), twist_scales(cad.size / 2)
        self._faces, self._stages, free = datums, list[_Stage](), np.eye(6)
        for names in _group_coaxial(datums):
            probes = [_place_probes(name, datums[name]) for name in names]
            jacobian = np.vstack([point_to_plane_jacobian(each.points, each.normals, self._centre) for each in probes])
            left, levers, ways = np.linalg.svd(jacobian / self._scales @ free, full_matrices=False)
            fixed = levers > _MIN_LEVER * np.sqrt(len(jacobian))
            if not fixed.any():
                raise Refusal(f"The datum {names[0]} fixes nothing that the earlier datums have not fixed.", _ADVICE)
            solver = free @ ways[fixed].T @ (left[:, fixed] / levers[fixed]).T
            self._stages.append(_Stage({name: each.points for name, each in zip(names, probes, strict=True)}, solver))
            free = free @ ways[~fixed].T
        turns, shifts = np.split(free.T / self._scales, 2, axis=1)
        self._free = np.hstack([turns, shifts + np.cross(self._centre, turns)]).T  # about the origin

    def require_fixed(self) -> None:
        if self._free.size:
            raise Refusal(f"The datums {', '.join(self._faces)} leave the part free to slide or turn.", _ADVICE)

    def frame(self, features: dict[str, Feature]) -> Frame:
        """The datums are the least-squares shapes of these features."""
        shapes = {name: features[name].shape for name in self._faces}
        move = self._move(shapes)
        wobbles = tuple(
            self._move(shapes | {name: variant}) @ np.linalg.inv(move)
            for name in shapes
            for variant in features[name].variants
        )
        return Frame(move, wobbles, self._free)

    def _move(self, shapes: dict[str, Shape]) -> np.ndarray:
        """Find the motion that takes the measured shapes onto the nominal ones. Their sizes play no part."""
        shapes = {name: replace(shapes[name].skeleton, radius=face.shape.radius) for name, face in self._faces.items()}
        move = np.eye(4)
        for _ in range(3):
            for probes, solver in self._stages:
                gaps_mm = np.concatenate([shapes[name].moved(move).heights(at) for name, at in probes.items()])
                move = screw(solver @ gaps_mm / self._scales, self._centre) @ move
        return move


def are_coaxial(first: Shape, second: Shape) -> bool:
    ends = second.centre + np.outer([-10, 10], second.axis)
    return first.has_axis and second.has_axis and bool(length(first.radial(ends)).max() < _COAXIAL_MM)


def _group_coaxial(datums: dict[str, Face]) -> list[list[str]]:
    groups: list[list[str]] = []
    for name, face in datums.items():
        if groups and are_coaxial(datums[groups[-1][0]].shape, face.shape):
            groups[-1].append(name)
        else:
            groups.append([name])
    return groups


def _place_probes(name: str, face: Face) -> OrientedPoints:
    """Place points on the ideal shape, balanced about its centre so that a tilt cannot pass for a shift."""
    if face.shape.form == "surface":
        raise Refusal(f"{name} is a free surface, which cannot be a datum.", _ADVICE)
    shape, points = face.shape.skeleton, face.cad.sample(200, face.triangles).points
    points = shape.feet(points)
    points = np.vstack([points, 2 * shape.centre - points])
    if shape.has_axis:
        points = np.vstack([points, points - 2 * shape.radial(points)])
    return OrientedPoints(points, shape.normals(points))
