"""Geometric tolerances to datums (ISO 1101): orientation, position, profile and runout."""

import numpy as np

from nelu3d.core.errors import Refusal
from nelu3d.geometry.primitives import Shape
from nelu3d.geometry.rigid import transform_points
from nelu3d.geometry.vectors import length
from nelu3d.metrology.inspection.datums import are_coaxial
from nelu3d.metrology.inspection.features import Feature, Frame
from nelu3d.metrology.inspection.plan import PlannedTolerance
from nelu3d.metrology.inspection.readings import Reading
from nelu3d.metrology.inspection.relations import angle

_ANGLES_DEG = {"parallelism": 0, "perpendicularity": 90, "angularity": None}
_SAME_DEG = 0.05
_BAND_SPACINGS = 2  # the width of the track of a dial gauge


def require_possible(planned: PlannedTolerance, feature: Feature, datums: list[Feature]) -> None:
    """Refuse a tolerance that the model's own faces could not have."""
    kind, why = planned.kind, ""
    if kind in _ANGLES_DEG:
        between, wanted_deg = angle(feature, datums[0]), _ANGLES_DEG[kind]
        if not between:
            why = "a sphere or a free surface has no direction"
        elif wanted_deg is not None and abs(abs(between.nominal) - wanted_deg) > _SAME_DEG:
            why = f"in the model they meet at {abs(between.nominal):.2f} degrees"
    elif kind.endswith("runout"):
        if not (axis := _find_axis(datums)):
            why = "no datum has an axis"
        elif not _is_round_about(feature.nominal, axis):
            why = "it is neither round about the datum's axis nor square to it"
    if why:
        datum = ", ".join(planned.datums)
        raise Refusal(f"{planned.feature} has no {kind} to {datum}: {why}.", "Correct the plan.")


def rests_on_every_point(kind: str, feature: Feature) -> bool:
    """Otherwise the tolerance is of a fitted axis, centre or median plane."""
    return feature.kind in ("plane", "surface") or kind not in (*_ANGLES_DEG, "position")


def measure_tolerance(planned: PlannedTolerance, feature: Feature, datums: list[Feature], frame: Frame) -> Reading:
    """Return the width of the narrowest zone of this kind that holds the feature."""
    kind, limit_mm = planned.kind, planned.zone_mm
    if kind == "profile":
        return feature.measure_profile(frame, limit_mm)
    if not kind.endswith("runout"):
        return feature.measure_place(frame.sliding() if kind in _ANGLES_DEG else frame, limit_mm)
    axis, points_mm = _find_axis(datums), transform_points(feature.points_mm, frame.move)
    assert axis
    track_mm = length(axis.radial(points_mm)) if feature.kind == "plane" else points_mm @ axis.axis
    bands = (track_mm - track_mm.min()) // (_BAND_SPACINGS * feature.measured.spacing_mm) * (kind == "runout")
    return feature.deviations(frame)[0].widest_band(limit_mm, bands.astype(int))


def _find_axis(datums: list[Feature]) -> Shape | None:
    return next((datum.nominal for datum in datums if datum.nominal.has_axis), None)


def _is_round_about(shape: Shape, axis: Shape) -> bool:
    if shape.form == "plane":
        return bool(abs(shape.axis @ axis.axis) > np.cos(np.radians(_SAME_DEG)))
    return are_coaxial(axis, Shape("cylinder", shape.centre, axis.axis) if shape.form == "sphere" else shape)
