"""The distances and angles between features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.vectors import length, unit
from nelu3d.metrology.inspection.features import Feature
from nelu3d.metrology.inspection.readings import PointReadings, Reading, propagate

_PARALLEL_SINE = np.sin(np.radians(5))
_RANKS = "point", "sphere", "cylinder", "plane"
Measure = Callable[[Shape, Shape], float]


@dataclass(frozen=True, eq=False)
class Relation:
    """How a distance or an angle is measured is chosen on the nominal shapes, so that every part is measured alike."""

    first: Feature
    second: Feature
    measure: Measure  # of the two skeletons
    side: float = 0  # of the first on which the second lies, if this is the distance between two planes

    @property
    def nominal(self) -> float:
        return float(self.measure(self.first.nominal.skeleton, self.second.nominal.skeleton))

    @property
    def supplement(self) -> "Relation":
        return Relation(self.first, self.second, lambda a, b: 180 - self.measure(a, b))

    @property
    def reading(self) -> Reading:
        shapes = ((each.shape, each.variants) for each in (self.first, self.second))
        return propagate(lambda a, b: self.measure(a.skeleton, b.skeleton), *shapes)

    @property
    def local_sizes(self) -> PointReadings | None:
        """Between two planes, each point of the smaller has a size, to the point of the larger that is opposite."""
        if not self.side:
            return None
        base, other = self.first.shape, self.second
        points_mm = other.shape.feet(other.points_mm) + other.residuals_mm[:, None] * other.shape.axis
        sizes_mm = self.side * base.heights(points_mm)
        return other.sizes_to(self.first, base.feet(points_mm), sizes_mm, -self.side, self.reading)


def distance(first: Feature, second: Feature) -> Relation | None:
    """Measure square to the larger plane or axis, from the other's middle. Returns None if they are not parallel."""
    if "surface" in (first.kind, second.kind):
        return None
    second, first = sorted(
        (second, first),
        key=lambda f: (_RANKS.index(f.nominal.skeleton.form), f.face.area_mm2 if f.face else len(f.vertices)),
    )
    base, other = first.nominal.skeleton, second.nominal.skeleton
    askew = other.form in _RANKS[2:] and abs(np.sin(_angle_between(base, other))) > _PARALLEL_SINE
    if base.form == "plane":
        side, planes = np.sign(np.round(base.heights(other.centre), 3)) or 1, first.kind == second.kind == "plane"
        return None if askew else Relation(first, second, lambda a, b: side * float(a.heights(b.centre)), side * planes)
    if askew:
        return Relation(first, second, lambda a, b: abs((b.centre - a.centre) @ unit(np.cross(a.axis, b.axis))))
    return Relation(first, second, lambda a, b: float(length(a.radial(b.centre))))


def angle(first: Feature, second: Feature) -> Relation | None:
    """The angle is in degrees, nominally from 0 to 90. A point, a sphere or a free surface has none."""
    if {first.nominal.skeleton.form, second.nominal.skeleton.form} - {"plane", "cylinder"}:
        return None
    side = 1 if first.nominal.axis @ second.nominal.axis > -1e-6 else -1
    return Relation(first, second, lambda a, b: np.degrees(_angle_between(a, b, side)))


def relate(first: Feature, second: Feature) -> dict[str, str]:
    facts = {}
    for name, relation, units in (("Distance", distance(first, second), " mm"), ("Angle", angle(first, second), "°")):
        if relation and len(first.vertices) and len(second.vertices):
            facts[name] = relation.reading.text(units)
        if relation and first.face and second.face:
            facts[f"Nominal {name.lower()}"] = f"{relation.nominal:z.3f}{units}"
    return facts


def _angle_between(first: Shape, second: Shape, side: int = 1) -> float:
    """The angle is in radians. An axis that lies along a plane's normal is at a right angle to the plane."""
    turn = np.arctan2(length(np.cross(first.axis, second.axis)), side * first.axis @ second.axis)
    return float(turn if first.form == second.form else np.pi / 2 - turn)
