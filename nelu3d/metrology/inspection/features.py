"""Measured features: their size, form and place, with uncertainties."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy

from nelu3d.geometry.icp import point_to_plane_jacobian
from nelu3d.geometry.minimum_zone import minimum_zone
from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.rigid import OrientedPoints, frame_about, label_cubes, transform_points
from nelu3d.geometry.vectors import dot, unit
from nelu3d.metrology.inspection.deviation import Deviation
from nelu3d.metrology.inspection.faces import Face
from nelu3d.metrology.inspection.measured import COVERAGE_FACTOR, EDGE_SPACINGS, Measured
from nelu3d.metrology.inspection.readings import PointReadings, Reading, propagate
from nelu3d.metrology.inspection.selection import select_over_face

FORM_NAMES = {"plane": "Flatness", "cylinder": "Cylindricity", "sphere": "Sphericity", "cone": "Form", "slot": "Form"}
SIZE_NAMES = {"cylinder": "Diameter", "sphere": "Diameter", "slot": "Width"}
_CORRELATED_SPACINGS = 4, 20  # a scan's errors are alike over some such distance; each counts in full
_MIN_OPPOSED = 0.5  # of the points; if more have an opposite, the rest may well face relief that was not seen


@dataclass(frozen=True, eq=False)
class Frame:
    """Datums place a part in this frame. They need not fix it wholly."""

    move: np.ndarray = field(default_factory=lambda: np.eye(4))  # from the frame in which features were measured
    wobbles: tuple[np.ndarray, ...] = ()  # (4, 4) each: the datums' independent errors, of one standard deviation
    free: np.ndarray = field(default_factory=lambda: np.zeros((6, 0)))  # twists about the origin that are left open

    def jacobian(self, at: OrientedPoints) -> np.ndarray:
        return point_to_plane_jacobian(at.points, at.normals, np.zeros(3)) @ self.free

    def sliding(self) -> "Frame":
        """Leave every shift open too, as a tolerance of orientation does."""
        return replace(self, free=np.hstack([self.free, np.eye(6)[:, 3:]]))


@dataclass(frozen=True, eq=False)
class Feature:
    """It is in the part's frame if there is a model, and otherwise in the scan's. With no vertices, it was not seen."""

    measured: Measured
    vertices: np.ndarray
    points_mm: np.ndarray  # of the vertices
    nominal: Shape  # the model's, or else a first fit
    face: Face | None = None
    seen: float = 1.0  # of the face
    frame: Frame = field(default_factory=Frame)  # of the alignment, in which the points already lie

    @classmethod
    def on(cls, face: Face, deviation: Deviation) -> "Feature":
        vertices, seen = select_over_face(deviation, face)
        points_mm, frame = deviation.placed.points[vertices], Frame(wobbles=deviation.wobbles)
        return cls(deviation.measured, vertices, points_mm, face.shape, face, seen, frame)

    @property
    def kind(self) -> str:
        return self.nominal.kind

    @cached_property
    def shape(self) -> Shape:
        shape, points_mm = self.nominal, self.points_mm
        if shape.form not in FORM_NAMES or not len(points_mm):
            return shape
        if not (self.face and shape.has_axis and np.ptp(self.face.corners @ shape.axis) < shape.radius):
            return shape.fitted(points_mm, self._weights)
        # A short bore that is tilted far looks oval. One linear step from the model's axis cannot confuse the two.
        for _ in range(4):
            shape = replace(shape, axis=self.nominal.axis).fitted(points_mm, self._weights, max_steps=1)
        return shape

    @cached_property
    def slack_mm(self) -> np.ndarray:
        return self.measured.rim_slack_mm[self.vertices] + self._rounding_mm

    @cached_property
    def _rounding_mm(self) -> np.ndarray:
        """Only points near the feature's outline have slack for rounding, so a pimple in its middle has none."""
        outside = np.ones(len(self.measured.cloud), bool)
        outside[self.vertices] = False
        return (self.measured.rounding_mm * self.measured.graph.around(outside, EDGE_SPACINGS))[self.vertices]

    @cached_property
    def _weights(self) -> np.ndarray:
        """Points are weighted by their uncertainty, and never by their deviation."""
        variances = self.measured.sigma_mm[self.vertices] ** 2
        weights = 1 / (np.maximum(variances, np.median(variances) + 1e-12) + self._rounding_mm**2)
        return weights / weights.sum()

    @cached_property
    def residuals_mm(self) -> np.ndarray:
        """These are the heights above the fitted shape, or above the model where the surface is free."""
        return self._heights(self.shape, self.points_mm)[0]

    @cached_property
    def variants(self) -> list[Shape]:
        """Each variant is the shape, moved by one standard deviation of one of its independent errors."""
        shape, weights = self.shape, self._weights
        sigma_mm = np.sqrt(weights @ self.measured.sigma_mm[self.vertices] ** 2)
        if self.kind == "point":
            return [Shape("point", shape.centre + sigma_mm * way, shape.axis) for way in np.eye(3)]
        jacobian = shape.jacobian(self.points_mm)
        pulls = jacobian * weights[:, None]
        pulls = np.linalg.solve(pulls.T @ jacobian + 1e-12 * np.eye(jacobian.shape[1]), pulls.T)
        cubes = [label_cubes(self.points_mm, side * self.measured.spacing_mm) for side in _CORRELATED_SPACINGS]
        moves = np.array([np.concatenate([np.bincount(cube, pull) for cube in cubes]) for pull in pulls])
        ways, sizes, _ = np.linalg.svd(moves, full_matrices=False)
        noise_mm = max(sigma_mm, np.sqrt(weights @ self.residuals_mm**2))
        bias_mm = np.hypot(self.measured.bias_sigma_mm(self.vertices), weights @ self._rounding_mm / COVERAGE_FACTOR)
        steps = bias_mm * np.eye(len(ways))[0], *(noise_mm * ways * sizes).T
        return list(map(shape.stepped, steps))

    @property
    def diameter(self) -> Reading:
        """This is the least-squares size. Of a slot, it is the width."""
        return propagate(lambda shape: 2 * shape.radius, (self.shape, self.variants))

    @property
    def cone_angle(self) -> Reading:
        return propagate(lambda shape: np.degrees(2 * shape.taper), (self.shape, self.variants))

    @property
    def local_sizes(self) -> PointReadings:
        """These are the sizes between opposite points (ISO 14405)."""
        shape, feet = self.shape, self.shape.feet(self.points_mm)
        sizes_mm = 2 * shape.radius + shape.sign * self.residuals_mm
        return self.sizes_to(self, feet - 2 * shape.radial(feet), sizes_mm, shape.sign, self.diameter)

    def sizes_to(
        self, other: "Feature", opposites_mm: np.ndarray, sizes_mm: np.ndarray, sign: float, fitted: Reading
    ) -> PointReadings:
        """Complete sizes that run from these points to places on the other's fitted shape, with its relief there.

        `sign` is how that relief changes a size. Where the other was not seen, its fitted shape stands in for it.
        """
        measured = self.measured
        # A point opposite an edge takes the relief from just inside it, so that only its own edges make it weak.
        sure = np.flatnonzero(other.slack_mm <= max(np.median(other.slack_mm), np.median(measured.sigma_mm[::7])))
        tree = scipy.spatial.KDTree(other.shape.feet(other.points_mm[sure]), balanced_tree=False, compact_nodes=False)
        apart_mm, found = tree.query(opposites_mm, distance_upper_bound=measured.edge_mm)
        paired, found = np.isfinite(apart_mm), sure.take(found, mode="clip")
        shared_mm = COVERAGE_FACTOR * measured.bias_sigma_mm(self.vertices)
        far_mm = np.hypot(measured.uncertainty_mm[other.vertices[found]], shared_mm)
        far_mm = np.where(paired, far_mm, fitted.high - fitted.value)
        sizes_mm = sizes_mm + sign * other.residuals_mm[found] * paired
        unknown_mm = np.abs(other.residuals_mm[sure]).max() * (paired.mean() > _MIN_OPPOSED)
        slack_mm = self.slack_mm + unknown_mm * ~paired
        uncertainty_mm = np.hypot(measured.uncertainty_mm[self.vertices], far_mm)
        return PointReadings(measured, self.vertices, sizes_mm, uncertainty_mm, slack_mm)

    @property
    def form(self) -> Reading:
        return self.measure_form()

    def measure_form(self, limit_mm: float = 0) -> Reading:
        """Form is the minimum zone (ISO 1101), of any size and in any place."""
        uncertainty_mm = self.measured.uncertainty_mm[self.vertices]
        readings = PointReadings(self.measured, self.vertices, self.residuals_mm, uncertainty_mm, self.slack_mm)
        return readings.zone(limit_mm, self.shape.jacobian(self.points_mm))

    @property
    def position(self) -> Reading:
        return self.measure_place(self.frame)

    def measure_place(self, frame: Frame, limit_mm: float = 0) -> Reading:
        """Measure the zone about the nominal that holds a plane's points, or a fitted axis, centre or median plane."""
        if self.nominal.form in ("plane", "surface"):
            return self.measure_profile(frame, limit_mm)
        probes, shape = self._probes(), self.shape.moved(frame.move)
        jacobian, heights_mm = frame.jacobian(probes), _offsets_mm(shape, probes)
        variants = [*(each.moved(frame.move) for each in self.variants), *map(shape.moved, frame.wobbles)]
        doubt_mm = _uncertainty_mm([_offsets_mm(variant, probes) - heights_mm for variant in variants], jacobian)
        margins_mm = 0 * doubt_mm, -doubt_mm, doubt_mm
        return Reading(*(minimum_zone(heights_mm + by, heights_mm - by, jacobian, True) for by in margins_mm))

    def measure_profile(self, frame: Frame, limit_mm: float = 0) -> Reading:
        """Measure the zone that lies evenly about the nominal surface and holds every point."""
        readings, jacobian = self.deviations(frame)
        return readings.zone(limit_mm, jacobian, centred=True)

    def deviations(self, frame: Frame) -> tuple[PointReadings, np.ndarray]:
        """Return the heights above the nominal surface in a frame, and how its free motions would change them."""
        points_mm = transform_points(self.points_mm, frame.move)
        heights_mm, normals = self._heights(self.nominal, points_mm)
        jacobian = frame.jacobian(OrientedPoints(points_mm, normals))
        errors_mm = [dot(transform_points(points_mm, wobble) - points_mm, normals) for wobble in frame.wobbles]
        uncertainty_mm = np.hypot(self.measured.uncertainty_mm[self.vertices], _uncertainty_mm(errors_mm, jacobian))
        return PointReadings(self.measured, self.vertices, heights_mm, uncertainty_mm, self.slack_mm), jacobian

    def _heights(self, shape: Shape, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the points' heights above the shape, without single noisy points, and its normals there."""
        if self.face and shape.form == "surface":
            feet, triangles = self.face.cad.surface.nearest(points_mm)
            normals = self.face.cad.normals[triangles]
            heights_mm = dot(points_mm - feet, normals)
        else:
            heights_mm, normals = shape.heights(points_mm), shape.normals(points_mm)
        return self.measured.graph.median(heights_mm, self.vertices), normals

    def _probes(self) -> OrientedPoints:
        """Return the ends of the nominal axis, centre or median plane, with each direction in which they may be off."""
        assert self.face
        nominal, corners = self.nominal, self.face.corners
        ends = corners - nominal.radial(corners)
        if nominal.has_axis:
            turns, along = np.linspace(0, 2 * np.pi, 90, endpoint=False), ends @ nominal.axis
            ways = np.column_stack([np.cos(turns), np.sin(turns)]) @ frame_about(nominal.axis)[:2]
            ends = ends[[along.argmin(), along.argmax()]]
        elif nominal.form == "slot":
            ways = np.outer([1, -1], nominal.axis)
        else:
            ends, ways = ends[:1], unit(np.random.default_rng(0).normal(size=(2000, 3)))
        return OrientedPoints(ends.repeat(len(ways), axis=0), np.tile(ways, (len(ends), 1)))

    @property
    def facts(self) -> dict[str, str]:
        shape, nominal, seen, facts = self.shape, self.nominal, len(self.vertices), {}
        if (size := SIZE_NAMES.get(shape.form)) and seen:
            facts[size] = self.diameter.text()
            if local := self.local_sizes.extremes(self.diameter.value, self.diameter.value):
                facts["Least to greatest"] = f"{local.least.value:.3f} to {local.greatest.value:.3f}"
        if size and self.face:
            facts[f"Nominal {size.lower()}"] = f"{2 * nominal.radius:.3f} mm"
        if shape.form == "cone":
            facts |= {"Cone angle": self.cone_angle.text("°")} if seen else {}
            facts["Nominal cone angle"] = f"{np.degrees(2 * nominal.taper):.3f}°"
        if shape.form in FORM_NAMES and seen:
            facts[FORM_NAMES[shape.form]] = self.form.text()
        if self.face and seen:
            facts |= {"Profile" if self.kind == "surface" else "Position": self.position.text()}
            facts["Seen"] = f"{self.seen:.0%}"
        place = ", ".join(f"{mm:z.2f}" for mm in shape.centre)
        facts["Centre" if shape.form in FORM_NAMES else "Point"] = f"{place} mm"
        if shape.has_axis or shape.skeleton.form == "plane":
            facts["Axis" if shape.has_axis else "Normal"] = ", ".join(f"{part:z.4f}" for part in shape.axis)
        return facts

    @property
    def tolerance_keys(self) -> dict[str, str]:
        """These are what a plan can ask of it alone, with a label for each."""
        form = self.nominal.form
        keys = {"diameter_tolerance_mm": f"{SIZE_NAMES[form]}, ± mm"} if form in SIZE_NAMES else {}
        keys |= {"angle_tolerance_deg": "Cone angle, ± degrees"} if form == "cone" else {}
        keys |= {"form_mm": f"{FORM_NAMES[form]}, mm", "position_mm": "Position, mm"} if form in FORM_NAMES else {}
        return keys | {"tolerance_mm": "From CAD, ± mm"} if self.face else {}


def _offsets_mm(shape: Shape, probes: OrientedPoints) -> np.ndarray:
    """Return how far the shape's axis, centre or median plane lies from each probe, in that probe's direction."""
    return -dot(shape.radial(probes.points), probes.normals)


def _uncertainty_mm(errors_mm: list[np.ndarray], jacobian: np.ndarray) -> np.ndarray:
    """Combine independent errors of one sigma, without the part that a free motion would take up."""
    errors = np.reshape(errors_mm, (-1, len(jacobian))).T
    if errors.size and jacobian.size:
        errors = errors - jacobian @ np.linalg.lstsq(jacobian, errors, 1e-6)[0]
    return COVERAGE_FACTOR * np.linalg.norm(errors, axis=1)
