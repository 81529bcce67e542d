"""Measured features: their size, form and place, and the distances and angles between them, with uncertainties."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.vectors import length, unit
from nelu3d.metrology.inspection.deviation import Deviation
from nelu3d.metrology.inspection.faces import Face
from nelu3d.metrology.inspection.measured import COVERAGE_FACTOR, WEAK, Measured
from nelu3d.metrology.inspection.selection import select_over_face

FORM_NAMES = {"plane": "Flatness", "cylinder": "Cylindricity", "sphere": "Sphericity"}
_CORRELATED_POINTS = 400  # a scan's errors are alike over some 20 by 20 pixels
_PARALLEL_SINE = np.sin(np.radians(5))


@dataclass(frozen=True)
class Reading:
    """The true value lies between `low` and `high`, at 95%."""

    value: float
    low: float
    high: float

    def text(self, unit: str = " mm") -> str:
        return f"{self.value:z.3f} ± {max(self.high - self.value, self.value - self.low):.3f}{unit}"


@dataclass(frozen=True, eq=False)
class Feature:
    """It is in the part's frame if there is a model, and otherwise in the scan's. With no vertices, it was not seen."""

    measured: Measured
    vertices: np.ndarray
    points_mm: np.ndarray  # of the vertices
    nominal: Shape  # the model's, or else a first fit
    face: Face | None = None
    seen: float = 1.0  # of the face
    wobbles: tuple[np.ndarray, ...] = ()

    @classmethod
    def on(cls, face: Face, deviation: Deviation) -> "Feature":
        vertices, seen = select_over_face(deviation, face)
        points_mm = deviation.placed.points[vertices]
        return cls(deviation.measured, vertices, points_mm, face.shape, face, seen, deviation.wobbles)

    @property
    def kind(self) -> str:
        return self.nominal.kind

    @cached_property
    def shape(self) -> Shape:
        return self.nominal if self.kind == "point" else self.nominal.fitted(self.points_mm, self._weights)

    @cached_property
    def _weights(self) -> np.ndarray:
        """Points are weighted by their uncertainty, and never by their deviation."""
        variances = self.measured.sigma_mm[self.vertices] ** 2
        weights = 1 / np.maximum(variances, np.median(variances) + 1e-12)
        return weights / weights.sum()

    @cached_property
    def residuals_mm(self) -> np.ndarray:
        return self.measured.graph.median(self.shape.heights(self.points_mm), self.vertices)

    @cached_property
    def variants(self) -> list[Shape]:
        """Each variant is the shape, moved by one standard deviation of one of its independent errors."""
        shape, weights = self.shape, self._weights
        sigma_mm = np.sqrt(weights @ self.measured.sigma_mm[self.vertices] ** 2)
        if self.kind == "point":
            return [Shape("point", shape.centre + sigma_mm * way, shape.axis) for way in np.eye(3)]
        jacobian = shape.jacobian(self.points_mm)
        strengths, ways = np.linalg.eigh(jacobian.T * weights @ jacobian)
        independent_points = max(len(jacobian) / _CORRELATED_POINTS, len(ways))
        noise_mm = max(sigma_mm, np.sqrt(weights @ self.residuals_mm**2)) / np.sqrt(independent_points)
        bias = self.measured.bias_sigma_mm(self.vertices) * np.eye(len(ways))[0]
        return [shape.stepped(step) for step in (bias, *(noise_mm * ways / np.sqrt(np.maximum(strengths, 1e-12))).T)]

    @property
    def diameter(self) -> Reading:
        return _propagate(lambda shape: 2 * shape.radius, (self.shape, self.variants))

    @property
    def form(self) -> Reading:
        """Form is peak to valley about the least-squares shape, which is never less than the narrowest zone."""
        uncertainty_mm = self.measured.uncertainty_mm[self.vertices]
        fringe = self.measured.fringe(self.vertices, uncertainty_mm > WEAK * np.median(uncertainty_mm))
        heights_mm, guard_mm = self.residuals_mm, uncertainty_mm * ~fringe
        low = max(np.max(heights_mm - uncertainty_mm) - np.min(heights_mm + uncertainty_mm), 0)
        high = np.max(heights_mm + guard_mm) - np.min(heights_mm - guard_mm)
        return Reading(float(np.ptp(heights_mm)), float(low), float(high))

    @property
    def position(self) -> Reading:
        """Position is the width of the zone about the nominal plane, axis or centre that holds the measured one."""
        assert self.face
        nominal, corners = self.nominal, self.face.corners
        along = (corners - nominal.centre) @ nominal.axis
        ends = np.array([along.min(), along.max()])[:, None] * (nominal.form == "cylinder")

        def zone_mm(shape: Shape) -> float:
            if shape.form == "plane":
                return 2 * np.abs(shape.heights(corners)).max()
            return 2 * length(nominal.radial(shape.centre + ends * shape.axis)).max()

        return _propagate(zone_mm, (self.shape, self.variants + [self.shape.moved(wobble) for wobble in self.wobbles]))

    @property
    def facts(self) -> dict[str, str]:
        shape, facts = self.shape, {}
        if shape.radius:
            facts["Diameter"] = self.diameter.text()
        if shape.radius and self.face:
            facts["Nominal diameter"] = f"{2 * self.nominal.radius:.3f} mm"
        if shape.form in FORM_NAMES:
            facts[FORM_NAMES[shape.form]] = self.form.text()
        if self.face:
            facts |= {"Position": self.position.text(), "Seen": f"{self.seen:.0%}"}
        facts["Point" if self.kind == "point" else "Centre"] = ", ".join(f"{mm:z.2f}" for mm in shape.centre) + " mm"
        if shape.form in ("plane", "cylinder"):
            facts["Normal" if shape.form == "plane" else "Axis"] = ", ".join(f"{part:z.4f}" for part in shape.axis)
        return facts

    @property
    def tolerance_keys(self) -> dict[str, str]:
        """These are what a plan can ask of it, with a label for each."""
        if not self.face:
            return {}
        size = {"diameter_tolerance_mm": "Diameter, ± mm"} if self.nominal.radius else {}
        form = f"{FORM_NAMES[self.nominal.form]}, mm"
        return size | {"form_mm": form, "position_mm": "Position, mm", "tolerance_mm": "Deviation from CAD, ± mm"}


Measure = Callable[[Shape, Shape], float]


@dataclass(frozen=True, eq=False)
class Relation:
    """How a distance or an angle is measured is chosen on the nominal shapes, so that every part is measured alike."""

    first: Feature
    second: Feature
    measure: Measure

    @property
    def nominal(self) -> float:
        return float(self.measure(self.first.nominal, self.second.nominal))

    @property
    def supplement(self) -> "Relation":
        return Relation(self.first, self.second, lambda a, b: 180 - self.measure(a, b))

    @property
    def reading(self) -> Reading:
        return _propagate(self.measure, *((each.shape, each.variants) for each in (self.first, self.second)))


def distance(first: Feature, second: Feature) -> Relation | None:
    """Measure square to the larger plane or axis, from the other's middle. Returns None if they are not parallel."""
    ranks = ("point", "sphere", "cylinder", "plane")
    second, first = sorted(
        (second, first), key=lambda f: (ranks.index(f.nominal.form), f.face.area_mm2 if f.face else len(f.vertices))
    )
    base, other = first.nominal, second.nominal
    askew = other.form in ranks[2:] and abs(np.sin(_angle_between(base, other))) > _PARALLEL_SINE
    if base.form == "plane":
        side = np.sign(np.round(base.heights(other.centre), 3)) or 1
        return None if askew else Relation(first, second, lambda a, b: side * float(a.heights(b.centre)))
    if askew:
        return Relation(first, second, lambda a, b: abs((b.centre - a.centre) @ unit(np.cross(a.axis, b.axis))))
    return Relation(first, second, lambda a, b: float(length(a.radial(b.centre))))


def angle(first: Feature, second: Feature) -> Relation | None:
    """The angle is in degrees, nominally from 0 to 90. A point or a sphere has none."""
    if {first.nominal.form, second.nominal.form} - {"plane", "cylinder"}:
        return None
    side = 1 if first.nominal.axis @ second.nominal.axis > -1e-6 else -1
    return Relation(first, second, lambda a, b: np.degrees(_angle_between(a, b, side)))


def relate(first: Feature, second: Feature) -> dict[str, str]:
    facts = {}
    for name, relation, units in (("Distance", distance(first, second), " mm"), ("Angle", angle(first, second), "°")):
        if relation:
            facts[name] = relation.reading.text(units)
            if first.face and second.face:
                facts[f"Nominal {name.lower()}"] = f"{relation.nominal:z.3f}{units}"
    return facts


def _angle_between(first: Shape, second: Shape, side: int = 1) -> float:
    """The angle is in radians. An axis that lies along a plane's normal is at a right angle to the plane."""
    turn = np.arctan2(length(np.cross(first.axis, second.axis)), side * first.axis @ second.axis)
    return float(turn if first.form == second.form else np.pi / 2 - turn)


def _propagate(measure: Callable[..., float], *inputs: tuple[Shape, list[Shape]]) -> Reading:
    """Propagate the errors of each shape through a measurement."""
    shapes = [shape for shape, _ in inputs]
    value = float(measure(*shapes))
    changes = [
        measure(*shapes[:index], variant, *shapes[index + 1 :]) - value
        for index, (_, variants) in enumerate(inputs)
        for variant in variants
    ]
    uncertainty = COVERAGE_FACTOR * float(np.linalg.norm(changes))
    return Reading(value, value - uncertainty, value + uncertainty)
