"""An inspection plan while it is being put together in a form. It lasts from one part to the next."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from nelu3d.metrology.inspection.features import Feature
    from nelu3d.metrology.inspection.plan import Plan

ZONE, ZONE_KIND, DATUMS = "zone", "zone kind", "zone datums"  # keys of what is typed for a feature
_RELATIONS = {"Distance": "Distance, ± mm", "Angle": "Angle, ± degrees"}


class PlanDraft:
    def __init__(self) -> None:
        self.cad_file: Path | None = None
        self.typed = dict.fromkeys(("tolerance", "datums", "drawing", "revision"), "")
        self._saved: object = None
        self._names: WeakKeyDictionary[Feature, str] = WeakKeyDictionary()

    @cached_property
    def plan(self) -> "Plan":
        """The plan leaves out what is in `typed`."""
        from nelu3d.metrology.inspection.plan import Plan

        return Plan()

    @property
    def state(self) -> object:
        """This changes with any change to the plan, even one that is only half typed."""
        return self.plan, dict(self.typed)

    @property
    def unsaved(self) -> bool:
        """A plan with no features is not worth a question."""
        return "plan" in vars(self) and bool(self.plan.features) and self.state != self._saved

    def finished(self) -> "Plan":
        plan = self.plan.with_tolerance(self.typed["tolerance"].strip()).with_datums(*_names(self.typed["datums"]))
        return plan.with_drawing(self.typed["drawing"], self.typed["revision"])

    def read(self, path: Path) -> None:
        plan = self.plan.read(path)
        self.typed.update(tolerance=f"{plan.tolerance_mm or ''}", datums=", ".join(plan.datums))
        self.typed.update(drawing=plan.drawing, revision=plan.revision)
        self.plan = plan.with_tolerance(None).with_datums().with_drawing("", "")
        self._saved = self.state
        self._names.clear()

    def save(self, path: Path) -> None:
        self.finished().save(path, force=True)
        self._saved = self.state

    def name_of(self, feature: "Feature | None") -> str:
        name = self._names.get(feature, "") if feature else ""
        return name if name in self.plan.features else ""

    def free_name(self, feature: "Feature") -> str:
        names = (f"{feature.kind} {number}" for number in range(1, len(self.plan.features) + 2))
        return next(name for name in names if name not in self.plan.features)

    def questions(self, feature: "Feature", before: "Feature | None", related: dict[str, str]) -> dict[str, str]:
        """Return a label for each thing that `add` can be told. There are none without a CAD model."""
        between = {
            key: label
            for key, label in _RELATIONS.items()
            if f"Nominal {key.lower()}" in related and self.name_of(before)
        }
        return {"name": "Name"} | feature.tolerance_keys | between if feature.tolerance_keys else {}

    def add(self, feature: "Feature", before: "Feature | None", typed: dict[str, str]) -> None:
        name, given = typed["name"].strip(), {key: text.strip() for key, text in typed.items() if text.strip()}
        plan = self.plan.with_feature(
            name, feature, **{key: given[key] for key in feature.tolerance_keys if key in given}
        )
        if "Distance" in given:
            plan = plan.with_distance(self.name_of(before), name, given["Distance"])
        if "Angle" in given:
            plan = plan.with_angle(self.name_of(before), name, given["Angle"])
        if ZONE in given or DATUMS in given:
            plan = plan.with_zone(name, typed[ZONE_KIND].lower(), given.get(ZONE, ""), *_names(given.get(DATUMS, "")))
        self.plan, self._names[feature] = plan, name

    def remove(self, name: str) -> None:
        self.plan = self.plan.without(name)


def _names(typed: str) -> list[str]:
    return [name for name in map(str.strip, typed.split(",")) if name]
