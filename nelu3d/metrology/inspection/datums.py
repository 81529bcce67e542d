"""Alignment to three datums. Each fixes all the freedom that it can, of what the ones before it left."""

from dataclasses import replace

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.geometry.icp import point_to_plane_jacobian, twist_scales
from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.rigid import OrientedPoints, screw
from nelu3d.metrology.inspection.deviation import Deviation
from nelu3d.metrology.inspection.faces import Face
from nelu3d.metrology.inspection.features import Feature

_ADVICE = "Choose three planes at an angle to each other, or a plane and two holes."
_MIN_LEVER = 0.01  # a datum fixes a motion if its surface moves by this share of it


def align_to_datums(deviation: Deviation, datums: dict[str, Feature]) -> Deviation:
    """The datums are least-squares shapes, as measured in the frame of `deviation`."""
    frame = DatumFrame({name: feature.face for name, feature in datums.items() if feature.face})
    shapes = [feature.shape for feature in datums.values()]
    move = frame.move(shapes)
    wobbles = tuple(
        frame.move([*shapes[:index], variant, *shapes[index + 1 :]]) @ np.linalg.inv(move)
        for index, feature in enumerate(datums.values())
        for variant in feature.variants
    )
    return replace(deviation, cad_from_scan=move @ deviation.cad_from_scan, datums=tuple(datums), wobbles=wobbles)


class DatumFrame:
    """It refuses datums that do not fix the part."""

    def __init__(self, datums: dict[str, Face]) -> None:
        cad = next(iter(datums.values())).cad
        self._centre, self._scales = cad.vertices.mean(axis=0), twist_scales(cad.size / 2)
        self._stages: list[tuple[Shape, np.ndarray, np.ndarray]] = []  # nominal, probes, and their gaps to a step
        free = np.eye(6)
        for name, face in datums.items():
            probes = _place_probes(face)
            jacobian = point_to_plane_jacobian(probes.points, probes.normals, self._centre) / self._scales
            left, levers, ways = np.linalg.svd(jacobian @ free, full_matrices=False)
            fixed = levers > _MIN_LEVER * np.sqrt(len(probes))
            if not fixed.any():
                raise Refusal(f"The datum {name} fixes nothing that the earlier datums have not fixed.", _ADVICE)
            self._stages.append((face.shape, probes.points, free @ ways[fixed].T @ (left[:, fixed] / levers[fixed]).T))
            free = free @ ways[~fixed].T
        if free.size:
            raise Refusal(f"The datums {', '.join(datums)} leave the part free to slide or turn.", _ADVICE)

    def move(self, shapes: list[Shape]) -> np.ndarray:
        """Find the motion that takes the measured shapes onto the nominal ones. Their sizes play no part."""
        move = np.eye(4)
        for _ in range(3):
            for (nominal, probes, solver), shape in zip(self._stages, shapes, strict=True):
                step = solver @ replace(shape.moved(move), radius=nominal.radius).heights(probes)
                move = screw(step / self._scales, self._centre) @ move
        return move


def _place_probes(face: Face) -> OrientedPoints:
    """Place points on the ideal shape, balanced about its centre so that a tilt cannot pass for a shift."""
    shape, points = face.shape, face.cad.sample(200, face.triangles).points
    points = shape.feet(points)
    points = np.vstack([points, 2 * shape.centre - points])
    if shape.form == "cylinder":
        points = np.vstack([points, points - 2 * shape.radial(points)])
    return OrientedPoints(points, shape.normals(points))
