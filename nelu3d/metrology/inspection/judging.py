"""Carrying out a plan on an aligned scan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.geometry.rigid import transform_points
from nelu3d.metrology.inspection.alignment import find_symmetries
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.coverage import Coverage
from nelu3d.metrology.inspection.datums import DatumSystem
from nelu3d.metrology.inspection.deviation import Deviation
from nelu3d.metrology.inspection.faces import Face, face_named
from nelu3d.metrology.inspection.features import FORM_NAMES, SIZE_NAMES, Feature, Frame
from nelu3d.metrology.inspection.geometric import measure_tolerance, require_possible, rests_on_every_point
from nelu3d.metrology.inspection.plan import Plan, PlannedFeature, PlannedTolerance
from nelu3d.metrology.inspection.readings import Extremes, PointReadings, Reading
from nelu3d.metrology.inspection.relations import angle, distance
from nelu3d.metrology.inspection.verdicts import Check, Verdict, format_place

SEEN_FOR_FIT = 0.2  # of a feature, for its size, its axis, and its distance or angle to another
SEEN_FOR_ZONE = 0.8  # for a tolerance on every one of its points to pass
SURFACE = "whole surface"


@dataclass(frozen=True, eq=False)
class Judged:
    coverage: Coverage
    checks: list[Check]
    notes: list[str]
    labels: dict[str, np.ndarray]  # a point on each feature


def judge(deviation: Deviation, plan: Plan) -> Judged:
    """Where the scan fits the model in several ways, the worst of them counts."""
    fit, faces = deviation.fit, _find_planned_faces(plan, deviation.cad)
    start = Deviation(deviation.measured, fit, fit.poses[0]) if deviation.datums else deviation
    trial, notes = _choose_worst_pose(start, plan, faces) if faces else (_Trial(start, plan, faces), [])
    surface, coverage = trial.surface
    checks = trial.checks if plan.datums else [*surface, *trial.checks]
    if fit.misfit and Verdict.worst(check.verdict for check in checks) is Verdict.passed:
        checks = [*checks, Check(SURFACE, "identity", None, None, lacking="it may be another part")]
    if plan.tolerance_mm and coverage.outline_error_mm is not None:
        within_mm = plan.tolerance_mm + start.measured.edge_mm
        notes.append(f"One size lacks the face at an end, so only its outline was checked, to {within_mm:.1f} mm.")
    labels = {name: face.point_mm for name, face in faces.items()}
    return Judged(coverage, checks, [fit.misfit, *notes] if fit.misfit else notes, labels)


def _find_planned_faces(plan: Plan, cad: CadModel) -> dict[str, Face]:
    faces = {}
    for name, planned in plan.features.items():
        try:
            faces[name] = _face(cad, planned.kind, planned.at_mm)
        except Refusal as refusal:
            raise refusal.within(f"The plan's feature {name} cannot be found.") from refusal
    if plan.datums:
        DatumSystem({name: faces[name] for name in plan.datums}).require_fixed()  # even if they were not seen
    return faces


@lru_cache(maxsize=256)  # a batch asks for the same faces for every part
def _face(cad: CadModel, kind: str, at_mm: tuple[float, float, float]) -> Face:
    return face_named(cad, kind, np.array(at_mm))


def _choose_worst_pose(start: Deviation, plan: Plan, faces: dict[str, Face]) -> tuple["_Trial", list[str]]:
    cad, marks = start.cad, np.array([face.point_mm for face in faces.values()])
    alike = [_Trial(start, plan, faces)]
    for turn in find_symmetries(cad):
        homes = cad.surface.nearest(transform_points(marks, turn))[1]
        if not all(face.triangles[home] for face, home in zip(faces.values(), homes, strict=True)):
            alike.append(_Trial(replace(start, cad_from_scan=turn @ start.cad_from_scan), plan, faces))
    unlike = [_Trial(replace(start, cad_from_scan=pose), plan, faces) for pose in start.fit.poses[1:]]
    # The ends of a symmetric part have no names, so the plan means one that was scanned.
    max_seen = max(trial.seen for trial in alike)
    trials = [trial for trial in alike if trial.seen == max_seen] + unlike
    worst = max(trials, key=lambda trial: trial.badness)
    return worst, [f"The scan fits the model in {len(trials)} ways, and the worst is reported."] * (len(trials) > 1)


class _Trial:
    """A trial is the plan, carried out on one placing of the scan."""

    def __init__(self, deviation: Deviation, plan: Plan, faces: dict[str, Face]) -> None:
        self.plan, self.deviation, self._faces = plan, deviation, faces
        self.features = {name: Feature.on(face, deviation) for name, face in faces.items()}
        self._frames: dict[tuple[str, ...], tuple[Frame | None, str]] = {}
        frame, self._unplaced = self._find_frame(plan.datums)
        if plan.datums and frame:
            pose, aligned = frame.move @ deviation.cad_from_scan, Frame(wobbles=frame.wobbles)
            self.deviation = replace(deviation, cad_from_scan=pose, datums=plan.datums, wobbles=frame.wobbles)
            self.features = {
                name: replace(feature, points_mm=transform_points(feature.points_mm, frame.move), frame=aligned)
                for name, feature in self.features.items()
            }
            self._frames = {plan.datums: (aligned, "")}

    @property
    def seen(self) -> int:
        return sum(not self._why_unseen(name, SEEN_FOR_FIT) for name in self.features)

    @property
    def badness(self) -> list[int]:
        return [sum(check.verdict is bad for check in self.checks) for bad in (Verdict.failed, Verdict.not_measured)]

    @cached_property
    def surface(self) -> tuple[list[Check], Coverage]:
        """Return the check of the whole surface, if the plan has one, and the points that it judged."""
        deviation, limit = self.deviation, self.plan.tolerance_mm
        if not limit:
            return [], Coverage.of(deviation)
        check = Check(SURFACE, "deviation", -limit, limit, lacking=self._unplaced, nominal=0.0)
        if self._unplaced or not (extremes := deviation.readings.extremes(-limit, limit)):
            return [check], Coverage.of(deviation)
        coverage = Coverage(deviation, np.bincount(extremes.judged, minlength=len(deviation.placed)) > 0)
        check = replace(check, seen=coverage.seen, lacking=_find_doubt(coverage, limit))
        return [self._with_extremes(check, extremes)], coverage

    @cached_property
    def checks(self) -> list[Check]:
        """The whole surface is among them only with datums, since each best fit leaves it the same."""
        checks = [check for name, planned in self.plan.features.items() for check in self._check_feature(name, planned)]
        for apart in self.plan.distances:
            checks.append(self._check_relation("distance", apart.between, apart.nominal_mm, apart.tolerance_mm))
        for turned in self.plan.angles:
            check = self._check_relation("angle", turned.between, turned.nominal_deg, turned.tolerance_deg)
            checks.append(replace(check, unit="deg"))
        checks += map(self._check_tolerance, self.plan.tolerances)
        return [*self.surface[0], *checks] if self.plan.datums else checks

    def _check_feature(self, name: str, planned: PlannedFeature) -> Iterator[Check]:
        feature, unsized = self.features[name], self._why_unseen(name, SEEN_FOR_FIT)
        if band := planned.diameter_tolerance_mm:
            nominal = planned.diameter_mm or round(2 * feature.nominal.radius, 3)
            size = SIZE_NAMES[feature.nominal.form]
            check = Check(
                name, size.lower(), nominal + band[0], nominal + band[1], None, feature.seen, unsized, nominal
            )
            yield check if unsized else self._with_sizes(check, feature.diameter, feature.local_sizes)
        if band := planned.angle_tolerance_deg:
            nominal = planned.angle_deg or round(float(np.degrees(2 * feature.nominal.taper)), 3)
            reading = None if unsized else feature.cone_angle
            yield Check(
                name, "cone angle", nominal + band[0], nominal + band[1], reading, feature.seen, unsized, nominal, "deg"
            )
        if limit := planned.form_mm:
            yield self._check_zone(name, FORM_NAMES[feature.nominal.form].lower(), limit, feature.measure_form)
        if limit := planned.position_mm:
            measure = partial(feature.measure_place, feature.frame)
            fitted = not rests_on_every_point("position", feature)
            yield self._check_zone(name, "position", limit, measure, self._unplaced, fitted)
        if limit := planned.tolerance_mm:
            lacking = self._unplaced or self._why_unseen(name, SEEN_FOR_ZONE)
            check = Check(name, "deviation", -limit, limit, None, feature.seen, lacking, 0.0)
            if feature.seen and not self._unplaced:
                check = self._with_extremes(check, feature.deviations(feature.frame)[0].extremes(-limit, limit))
            yield check

    def _check_zone(
        self,
        name: str,
        quantity: str,
        limit: float,
        measure: Callable[[float], Reading],
        unplaced: str = "",
        fitted: bool = False,
    ) -> Check:
        """A defect in the points that were seen fails a feature, however few they are. A fit needs enough of them."""
        seen, unseen = self.features[name].seen, self._why_unseen(name, SEEN_FOR_FIT if fitted else SEEN_FOR_ZONE)
        reading = None if unplaced or not seen or (fitted and unseen) else measure(limit)
        return Check(name, quantity, None, limit, reading, seen, unplaced or unseen)

    def _check_tolerance(self, planned: PlannedTolerance) -> Check:
        feature, datums = self.features[planned.feature], [self.features[name] for name in planned.datums]
        require_possible(planned, feature, datums)
        frame, unplaced = self._find_frame(planned.datums)

        def measure(_limit: float) -> Reading:
            assert frame
            return measure_tolerance(planned, feature, datums, frame)

        fitted = not rests_on_every_point(planned.kind, feature)
        return self._check_zone(planned.feature, planned.title, planned.zone_mm, measure, unplaced, fitted)

    def _check_relation(
        self, quantity: str, names: tuple[str, str], nominal: float | None, band: tuple[float, float]
    ) -> Check:
        relation = (distance if quantity == "distance" else angle)(*(self.features[name] for name in names))
        if not relation:
            why = "they are not parallel" if quantity == "distance" else "one of them has no direction"
            raise Refusal(f"There is no {quantity} between {' and '.join(names)}: {why}.", "Correct the plan.")
        if quantity == "angle" and nominal is not None and nominal > 90:
            relation = relation.supplement
        nominal = round(relation.nominal, 3) + 0 if nominal is None else nominal
        unseen = next((f"{name}: {why}" for name in names if (why := self._why_unseen(name, SEEN_FOR_FIT))), "")
        seen = min(self.features[name].seen for name in names)
        check = Check(" to ".join(names), quantity, nominal + band[0], nominal + band[1], None, seen, unseen, nominal)
        return check if unseen else self._with_sizes(check, relation.reading, relation.local_sizes)

    def _with_sizes(self, check: Check, fitted: Reading, local: PointReadings | None) -> Check:
        assert check.lower is not None
        assert check.upper is not None
        if fitted.high - fitted.value > self.deviation.cad.size and check.unit == "mm":
            return replace(check, lacking="too thin a strip was seen to fit a shape to")
        return self._with_extremes(
            replace(check, reading=fitted), local.extremes(check.lower, check.upper) if local else None
        )

    def _with_extremes(self, check: Check, extremes: Extremes | None) -> Check:
        if not extremes:
            return check
        least, greatest = extremes.least, extremes.greatest
        check = replace(check, least=least, greatest=greatest, worst_at_mm=self.deviation.placed.points[extremes.worst])
        return check if check.reading else replace(check, reading=check.worst)

    def _find_frame(self, datums: tuple[str, ...]) -> tuple[Frame | None, str]:
        """Return the frame of these datums, or why there is none. With no datums, the part is wholly free."""
        if not datums:
            return Frame(free=np.eye(6)), ""
        if datums not in self._frames:
            system = DatumSystem({name: self._faces[name] for name in datums})
            unseen = next((name for name in datums if self._why_unseen(name, SEEN_FOR_FIT)), None)
            why = f"the datum {unseen} was not seen well enough"
            self._frames[datums] = (None, why) if unseen else (system.frame(self.features), "")
        return self._frames[datums]

    def _why_unseen(self, name: str, min_seen: float) -> str:
        seen, own = self.features[name].seen, self.plan.features[name].least_seen_percent
        min_seen = own / 100 if own else min_seen
        if seen >= min_seen:
            return ""
        return f"only {np.floor(100 * seen):.0f}% was seen, and {min_seen:.0%} is needed" if seen else "it was not seen"


def _find_doubt(coverage: Coverage, limit_mm: float) -> str:
    """Say why the surface cannot pass, although each point that was judged may."""
    deviation = coverage.deviation
    usual_mm = float(np.median(deviation.readings.uncertainty[::7]))
    if usual_mm > limit_mm:
        return f"the scan's uncertainty of {usual_mm:.2f} mm is too large for this tolerance"
    if (vertex := deviation.find_bad_edge(limit_mm)) is not None:
        return (
            f"a line of points reads out of tolerance along the edge at {format_place(deviation.placed.points[vertex])}"
        )
    for face in coverage.unjudged_faces:
        if face.mean_mm is not None and abs(face.mean_mm) + usual_mm > limit_mm:
            place = format_place(face.at_mm)
            return f"the face at {place} is too narrow or uncertain to judge, and reads {face.mean_mm:+.2f} mm"
    if abs(longer_mm := coverage.outline_error_mm or 0) > limit_mm + deviation.measured.edge_mm:
        longer = f"{abs(longer_mm):.1f} mm {'longer' if longer_mm > 0 else 'shorter'}"
        return f"the scan is about {longer} than the model, and the face at its end was not seen"
    return ""
