"""An inspection plan: features of the CAD model and their tolerances, kept as a small TOML file."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import tomlkit
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.outputs import FileKind
from nelu3d.core.units import split_inches
from nelu3d.metrology.inspection.features import Feature
from nelu3d.profiles.reading import parse_document, read_text, suggest

PLAN = FileKind("a plan", (".toml",))
MAX_FEATURES = 200
_DRAWING_WORDS = dict.fromkeys(("flatness_mm", "cylindricity_mm", "sphericity_mm"), "form_mm")
_SLOT_WORDS = {"diameter_mm": "width_mm", "diameter_tolerance_mm": "width_tolerance_mm"}
_DRAWING_WORDS |= {word: key for key, word in _SLOT_WORDS.items()}
_BETWEEN_NUMBERS = re.compile(r"\s*(?:[/;]|\bto\b|,(?=\s|[+-]))\s*|\s+")
Characteristic = Literal[
    "parallelism", "perpendicularity", "angularity", "position", "profile", "runout", "total runout"
]
CHARACTERISTICS: tuple[str, ...] = get_args(Characteristic)


def _clean_number(value: Any) -> Any:
    """Accept a number as it is typed into a field."""
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    if not isinstance(value, str):
        return value
    number, mm_per_unit = split_inches(value.strip().lstrip("±").replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    return number if mm_per_unit == 1 else round(float(number) * mm_per_unit, 9)


def _parse_band(value: Any) -> Any:
    """Accept one number for ±, or two deviations as a drawing writes them: +0.1/-0.05, or [-0.05, 0.1]."""
    if isinstance(value, list | tuple):
        return value
    with suppress(TypeError, ValueError):
        return -float(_clean_number(value)), float(_clean_number(value))
    with suppress(AttributeError, ValueError):
        text, mm_per_unit = split_inches(value)
        text = text.strip(" []()")
        parts = _BETWEEN_NUMBERS.split(text)
        lower, upper = sorted(float(_clean_number(part)) for part in (parts if parts[1:] else text.split(",")))
        return round(lower * mm_per_unit, 9), round(upper * mm_per_unit, 9)
    raise ValueError("it must be a number for ±, or two as in [-0.05, 0.1]")


def _require_ordered(band: tuple[float, float]) -> tuple[float, float]:
    if band[0] >= band[1]:
        raise ValueError("it must be above 0, or be the lower and the upper deviation, as in [-0.05, 0.1]")
    return band


Number = Annotated[float, BeforeValidator(_clean_number)]
Limit = Annotated[float, Field(gt=0), BeforeValidator(_clean_number)]
Band = Annotated[
    tuple[Number, Number], BeforeValidator(_parse_band), AfterValidator(_require_ordered)
]  # about the nominal


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        """A tolerance with a misspelt key must never go unchecked."""
        if not isinstance(table, dict):
            return table
        tidy = {}
        for typed, value in table.items():
            key = _DRAWING_WORDS.get(typed.lower(), typed.lower())
            if key in tidy:
                raise ValueError(f"{key} is given twice. Keep only one")
            if key not in cls.model_fields:
                home = "Move it above the first table." if key in Plan.model_fields else ""
                known = [*cls.model_fields, *(_DRAWING_WORDS if cls is PlannedFeature else ())]
                advice = home or suggest(key, known)
                raise ValueError(f"{typed} is not a setting here. {advice}")
            tidy[key] = value.lower() if key == "kind" and isinstance(value, str) else value
        return tidy


class PlannedFeature(_Table):
    kind: Literal["plane", "cylinder", "hole", "sphere", "cone", "slot", "surface"]
    at_mm: tuple[Number, Number, Number]  # in the model's frame: on the face, on its axis, or at its centre
    diameter_mm: Limit | None = None  # left out, the model's
    diameter_tolerance_mm: Band | None = None
    angle_deg: Limit | None = None  # of a cone, from side to side
    angle_tolerance_deg: Band | None = None
    form_mm: Limit | None = None
    position_mm: Limit | None = None
    tolerance_mm: Limit | None = None  # of each of its points from the model
    least_seen_percent: Annotated[Limit, Field(ge=5, le=100)] | None = None

    @model_validator(mode="after")
    def _sized(self) -> Self:
        if self.kind in ("plane", "cone", "surface") and (self.diameter_mm or self.diameter_tolerance_mm):
            raise ValueError(f"a {self.kind} has no diameter. Correct its kind")
        if self.kind != "cone" and (self.angle_deg or self.angle_tolerance_deg):
            raise ValueError("only a cone has an angle of its own. For two features, use [[angles]]")
        if self.kind == "surface" and (self.form_mm or self.position_mm):
            raise ValueError("a free surface has no form or position. Give it a profile in [[tolerances]]")
        size = "width" if self.kind == "slot" else "diameter"
        if self.diameter_mm and not self.diameter_tolerance_mm:
            raise ValueError(f"the {size} has no tolerance. Add {size}_tolerance_mm")
        if self.angle_deg and not self.angle_tolerance_deg:
            raise ValueError("the angle has no tolerance. Add angle_tolerance_deg")
        return self


class PlannedDistance(_Table):
    between: tuple[str, str]
    nominal_mm: Number | None = None
    tolerance_mm: Band


class PlannedAngle(_Table):
    between: tuple[str, str]
    nominal_deg: Annotated[Number, Field(ge=0, le=180)] | None = None
    tolerance_deg: Band


class PlannedTolerance(_Table):
    feature: str
    kind: Characteristic
    zone_mm: Limit
    datums: Annotated[tuple[str, ...], Field(max_length=3)] = ()  # the primary first

    @model_validator(mode="after")
    def _referred(self) -> Self:
        if not self.datums and self.kind != "profile":
            raise ValueError(f'{self.kind} needs a datum, as in datums = ["base"]')
        return self

    @property
    def title(self) -> str:
        return f"{self.kind} to {', '.join(self.datums)}" if self.datums else self.kind


class Plan(_Table):
    drawing: Annotated[str, Field(max_length=200)] = ""  # its number
    revision: Annotated[str, Field(max_length=200)] = ""
    units: Literal["mm", "in"] = "mm"  # in which the report shows lengths
    tolerance_mm: Limit | None = None  # of the whole measured surface from the model
    datums: tuple[str, ...] = ()
    features: Annotated[dict[str, PlannedFeature], Field(max_length=MAX_FEATURES)] = {}
    distances: tuple[PlannedDistance, ...] = ()
    angles: tuple[PlannedAngle, ...] = ()
    tolerances: tuple[PlannedTolerance, ...] = ()

    @model_validator(mode="after")
    def _named(self) -> Self:
        if len(self.datums) not in (0, 3):
            raise ValueError("datums must name three features, the primary first")
        pairs = [*(d.between for d in self.distances), *(a.between for a in self.angles)]
        for names in (self.datums, *pairs, *((t.feature, *t.datums) for t in self.tolerances)):
            if len(set(names)) < len(names):
                raise ValueError(f"{', '.join(names)} names one feature twice")
            if unknown := next((name for name in names if name not in self.features), None):
                raise ValueError(f"there is no feature named {unknown}. It has: {', '.join(self.features) or 'none'}")
        return self

    @classmethod
    def read(cls, path: Path | str) -> "Plan":
        path = Path(path)
        return cls._validate(parse_document(read_text(path), path).unwrap(), f"The plan {path}")

    def save(self, path: Path | str, force: bool = False) -> Path:
        with atomic(Path(path), force, PLAN) as draft:
            draft.write_text(tomlkit.dumps(self.tables), "utf-8")
        return Path(path)

    @property
    def tables(self) -> dict[str, Any]:
        """The tables are as a person would write them."""
        tables = _abbreviate(self.model_dump(mode="json", exclude_defaults=True))
        for name, table in tables.get("features", {}).items():
            if table["kind"] == "slot":
                tables["features"][name] = {_SLOT_WORDS.get(key, key): value for key, value in table.items()}
        return tables

    @property
    def lines(self) -> list[str]:
        tables = self.tables
        rows = [(name, table | {"at_mm": None}) for name, table in tables.get("features", {}).items()]
        for kind in ("distance", "angle"):
            rows += [(f"{kind} {' to '.join(t['between'])}", t | {"between": None}) for t in tables.get(f"{kind}s", ())]
        return [
            *[f"whole surface: ±{self.tolerance_mm} mm"] * bool(self.tolerance_mm),
            *[f"datums: {', '.join(self.datums)}"] * bool(self.datums),
            *(f"{name}: {', '.join(_describe(*item) for item in table.items() if item[1])}" for name, table in rows),
            *(f"{each.feature}: {each.title}, {each.zone_mm} mm" for each in self.tolerances),
        ]

    def with_tolerance(self, tolerance_mm: float | str | None) -> "Plan":
        try:
            return self._with(tolerance_mm=None if tolerance_mm == "" else tolerance_mm)
        except Refusal as refusal:
            raise Refusal(f"{tolerance_mm} is not a tolerance.", "Give millimetres above 0, as in 0.4.") from refusal

    def with_feature(self, name: str, feature: Feature, **tolerances: Any) -> "Plan":
        if not feature.face:
            raise Refusal(
                "A plan holds faces of the CAD model.", "Compare the scan with it, and select the face again."
            )
        if not (name := name.strip()):
            raise Refusal("The feature has no name.", "Give it one, such as bore.")
        table = {"kind": feature.kind, "at_mm": (feature.face.point_mm.round(3) + 0).tolist()}
        table |= {key: value for key, value in tolerances.items() if value not in ("", None)}
        return self._with(features=self.tables.get("features", {}) | {name: table})

    def with_distance(self, first: str, second: str, tolerance_mm: Any) -> "Plan":
        others = (each for each in self.distances if set(each.between) != {first, second})
        return self._with(distances=[*others, {"between": (first, second), "tolerance_mm": tolerance_mm}])

    def with_angle(self, first: str, second: str, tolerance_deg: Any) -> "Plan":
        others = (each for each in self.angles if set(each.between) != {first, second})
        return self._with(angles=[*others, {"between": (first, second), "tolerance_deg": tolerance_deg}])

    def with_zone(self, feature: str, kind: str, zone_mm: Any, *datums: str) -> "Plan":
        others = (each for each in self.tolerances if (each.feature, each.kind, each.datums) != (feature, kind, datums))
        return self._with(
            tolerances=[*others, {"feature": feature, "kind": kind, "zone_mm": zone_mm, "datums": datums}]
        )

    def with_drawing(self, drawing: str, revision: str) -> "Plan":
        return self._with(drawing=drawing.strip(), revision=revision.strip())

    def with_units(self, units: str) -> "Plan":
        return self._with(units=units)

    def with_datums(self, *names: str) -> "Plan":
        return self._with(datums=names)

    def without(self, name: str) -> "Plan":
        """Whatever depends on the feature goes with it."""
        return self._with(
            features={other: feature for other, feature in self.features.items() if other != name},
            datums=() if name in self.datums else self.datums,
            distances=[each for each in self.distances if name not in each.between],
            angles=[each for each in self.angles if name not in each.between],
            tolerances=[each for each in self.tolerances if name not in (each.feature, *each.datums)],
        )

    def _with(self, **changes: Any) -> "Plan":
        return self._validate(dict(self) | changes, "The plan")

    @classmethod
    def _validate(cls, tables: dict, title: str) -> "Plan":
        try:
            return cls.model_validate(tables)
        except ValidationError as error:
            faults = dict.fromkeys(map(_explain, error.errors()))
            raise Refusal(f"{title} is not right. {' '.join(faults)}") from error


def _abbreviate(value: Any, key: str = "") -> Any:
    """An even band is one number."""
    if isinstance(value, dict):
        return {name: _abbreviate(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return value[1] if "tolerance_" in key and value[0] == -value[1] else [_abbreviate(each) for each in value]
    return value


def _describe(key: str, value: Any) -> str:
    words, _, unit = key.rpartition("_")
    return f"{words.replace('_', ' ')} {value} {unit}" if words else value


def _explain(fault: Mapping[str, Any]) -> str:
    keys = [str(part) for part in fault["loc"]]
    if keys[:1] in (["distances"], ["angles"], ["tolerances"]) and len(keys) > 1:
        keys[:2] = [f"{keys[0][:-1]} {int(keys[1]) + 1}"]
    place = ".".join(keys[:-1] if isinstance(fault["loc"][-1:] and fault["loc"][-1], int) and keys[1:] else keys)
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if "at_mm" in keys:
        message = "give a point on the face as three numbers, as in at_mm = [10, 20.5, 0]"
    elif "between" in keys:
        message = 'name two features, as in between = ["top", "base"]'
    elif "datums" in keys and fault["type"] == "tuple_type":
        message = 'list them, as in datums = ["base"]'
    elif fault["type"] == "float_parsing":
        message = "write the number alone, as in 0.4"
    elif fault["type"] == "missing":
        message = "it is missing"
    elif fault["type"] in ("tuple_type", "dict_type", "model_type"):
        message = "begin each feature with [features.NAME], and others with [[distances]], [[angles]] or [[tolerances]]"
    message = message if message.endswith((".", "?")) else f"{message}."
    return f"{place}: {message}" if place else message[0].upper() + message[1:]
