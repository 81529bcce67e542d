"""Carrying out a plan on an aligned scan."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.geometry.rigid import transform_points
from nelu3d.metrology.inspection.alignment import find_symmetries
from nelu3d.metrology.inspection.cad import CadModel
from nelu3d.metrology.inspection.datums import DatumFrame, align_to_datums
from nelu3d.metrology.inspection.deviation import Deviation
from nelu3d.metrology.inspection.faces import Face, face_named
from nelu3d.metrology.inspection.features import FORM_NAMES, Feature, angle, distance
from nelu3d.metrology.inspection.plan import Plan, PlannedFeature
from nelu3d.metrology.inspection.verdicts import Check, Profile, Verdict, is_capable

SEEN_FOR_SIZE = 0.2  # of a feature, for its size, its position, and its distance or angle to another
SEEN_FOR_FORM = 0.8  # for its form or its deviation to pass
MIN_CERTAIN = 0.7  # of the measured points, for the whole surface to pass
MIN_JUDGED = 0.3  # of the measured points, once rims and edges are set aside
SURFACE = "whole surface"


@dataclass(frozen=True, eq=False)
class Judged:
    deviation: Deviation
    checks: list[Check]
    notes: list[str]


def judge(deviation: Deviation, plan: Plan) -> Judged:
    """Where the scan fits the model in several ways, the worst of them counts."""
    fit, faces = deviation.fit, _find_planned_faces(plan, deviation.cad)
    start = Deviation(deviation.measured, fit, fit.poses[0]) if deviation.datums else deviation
    trial, notes = _choose_worst_pose(start, plan, faces) if faces else (_Trial(start, plan, faces), [])
    checks = trial.checks if plan.datums else [*trial.surface, *trial.checks]
    if fit.misfit and Verdict.worst(check.verdict for check in checks) is Verdict.passed:
        checks = [*checks, Check(SURFACE, "identity", None, None, lacking="it may be another part")]
    if plan.tolerance_mm and trial.deviation.outline_error_mm is not None:
        within_mm = plan.tolerance_mm + start.measured.edge_mm
        notes.append(
            "In at least one direction the scan does not show two opposite faces. The size in that direction was "
            f"checked only from the scan's outline, to within {within_mm:.1f} mm."
        )
    notes += [_surface_note(trial, check) for check in trial.surface if check.reading]
    return Judged(trial.deviation, checks, [fit.misfit, *notes] if fit.misfit else notes)


def _surface_note(trial: "_Trial", check: Check) -> str:
    profile = trial.profile
    if check.verdict is Verdict.passed:
        return (
            f"The pass covers {profile.must_conform.sum() / len(trial.deviation.judged):.0%} of the measured points. "
            "The rest lie along edges and rims, where the scan is too uncertain for this tolerance. "
            f"A defect under {2 * profile.measured.edge_mm:.1f} mm wide can be missed."
        )
    place = ", ".join(f"{mm:z.1f}" for mm in trial.deviation.placed.points[profile.vertices[profile.worst]])
    return f"The surface's worst point is at {place} mm in the model's frame."


def _find_planned_faces(plan: Plan, cad: CadModel) -> dict[str, Face]:
    faces = {}
    for name, planned in plan.features.items():
        try:
            faces[name] = _face(cad, planned.kind, planned.at_mm)
        except Refusal as refusal:
            raise refusal.within(f"The plan's feature {name} cannot be found.") from refusal
    if plan.datums:
        DatumFrame({name: faces[name] for name in plan.datums})  # refuses bad datums, even if they were not seen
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
        self.plan, self.deviation, self._unplaced = plan, deviation, ""
        self.features = {name: Feature.on(face, deviation) for name, face in faces.items()}
        if unseen := next((name for name in plan.datums if self._why_unseen(name, SEEN_FOR_SIZE)), None):
            self._unplaced = f"the datum {unseen} was not seen well enough"
        elif plan.datums:
            self.deviation = placed = align_to_datums(deviation, {name: self.features[name] for name in plan.datums})
            self.features = {
                name: replace(feature, points_mm=placed.placed.points[feature.vertices], wobbles=placed.wobbles)
                for name, feature in self.features.items()
            }

    @property
    def seen(self) -> int:
        return sum(not self._why_unseen(name, SEEN_FOR_SIZE) for name in self.features)

    @property
    def badness(self) -> list[int]:
        return [sum(check.verdict is bad for check in self.checks) for bad in (Verdict.failed, Verdict.not_measured)]

    @cached_property
    def profile(self) -> Profile:
        assert self.plan.tolerance_mm
        deviation, at = self.deviation, np.flatnonzero(self.deviation.judged)
        readings = deviation.deviation_mm[at], deviation.uncertainty_mm[at]
        return Profile(deviation.measured, at, *readings, self.plan.tolerance_mm, deviation.near_edge[at])

    @cached_property
    def surface(self) -> list[Check]:
        if not (limit := self.plan.tolerance_mm):
            return []
        check, deviation = Check(SURFACE, "deviation", -limit, limit, lacking=self._unplaced), self.deviation
        if self._unplaced:
            return [check]
        judged, reading, must_conform = deviation.judged, self.profile.reading, self.profile.must_conform
        certain = np.mean(is_capable(deviation.uncertainty_at(self.profile.vertices[::7]), limit))
        lacking, covered = "", must_conform.sum() / len(judged)
        if certain < MIN_CERTAIN or covered < MIN_JUDGED:
            lacking = f"only {min(certain, covered):.0%} of the points are certain enough for this tolerance"
        if not lacking and abs(longer_mm := deviation.outline_error_mm or 0) > limit + deviation.measured.edge_mm:
            longer = f"{abs(longer_mm):.1f} mm {'longer' if longer_mm > 0 else 'shorter'}"
            lacking = f"the scan is about {longer} than the model, and the face at its end was not seen"
        return [replace(check, reading=reading, seen=deviation.seen, lacking=lacking)]

    @cached_property
    def checks(self) -> list[Check]:
        """The whole surface is among them only with datums, since each best fit leaves it the same."""
        checks = [check for name, planned in self.plan.features.items() for check in self._check_feature(name, planned)]
        for apart in self.plan.distances:
            checks.append(self._check_relation("distance", apart.between, apart.nominal_mm, apart.tolerance_mm))
        for turned in self.plan.angles:
            check = self._check_relation("angle", turned.between, turned.nominal_deg, turned.tolerance_deg)
            checks.append(replace(check, unit="deg"))
        return [*self.surface, *checks] if self.plan.datums else checks

    def _check_feature(self, name: str, planned: PlannedFeature) -> Iterator[Check]:
        feature = self.features[name]
        unsized, partly = self._why_unseen(name, SEEN_FOR_SIZE), self._why_unseen(name, SEEN_FOR_FORM)
        seen, unplaced = feature.seen, self._unplaced
        if band := planned.diameter_tolerance_mm:
            nominal = planned.diameter_mm or round(2 * feature.nominal.radius, 3)
            reading = None if unsized else feature.diameter
            yield Check(name, "diameter", nominal + band[0], nominal + band[1], reading, seen, unsized, nominal)
        if limit := planned.form_mm:  # a defect in the part that was seen fails it, however little that is
            quantity = FORM_NAMES[feature.nominal.form].lower()
            yield Check(name, quantity, None, limit, feature.form if seen else None, seen, partly)
        if limit := planned.position_mm:
            reading = None if unsized or unplaced else feature.position
            yield Check(name, "position", None, limit, reading, seen, unsized or unplaced)
        if limit := planned.tolerance_mm:
            reading = None
            if seen and not unplaced:
                heights_mm = feature.measured.graph.median(feature.nominal.heights(feature.points_mm), feature.vertices)
                uncertainty_mm = self.deviation.uncertainty_at(feature.vertices)
                profile = Profile(feature.measured, feature.vertices, heights_mm, uncertainty_mm, limit)
                reading = profile.reading
                if not partly and profile.must_conform.mean() < SEEN_FOR_FORM:
                    partly = "too uncertain for this tolerance"
            yield Check(name, "deviation", -limit, limit, reading, seen, partly or unplaced)

    def _check_relation(
        self, quantity: str, names: tuple[str, str], nominal: float | None, band: tuple[float, float]
    ) -> Check:
        relation = (distance if quantity == "distance" else angle)(*(self.features[name] for name in names))
        if not relation:
            why = "they are not parallel" if quantity == "distance" else "a sphere has no direction"
            raise Refusal(f"There is no {quantity} between {' and '.join(names)}: {why}.", "Correct the plan.")
        if quantity == "angle" and nominal is not None and nominal > 90:
            relation = relation.supplement
        nominal = round(relation.nominal, 3) + 0 if nominal is None else nominal
        unseen = next((f"{name}: {why}" for name in names if (why := self._why_unseen(name, SEEN_FOR_SIZE))), "")
        reading, seen = None if unseen else relation.reading, min(self.features[name].seen for name in names)
        return Check(" to ".join(names), quantity, nominal + band[0], nominal + band[1], reading, seen, unseen, nominal)

    def _why_unseen(self, name: str, min_seen: float) -> str:
        seen, own = self.features[name].seen, self.plan.features[name].least_seen_percent
        min_seen = own / 100 if own else min_seen
        if seen >= min_seen:
            return ""
        return f"only {np.floor(100 * seen):.0f}% was seen, and {min_seen:.0%} is needed" if seen else "it was not seen"
