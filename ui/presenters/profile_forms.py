"""A profile's tables as forms, made from its model, so that a new setting needs no work in any front end."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticUndefined, to_jsonable_python
from tomlkit import item

from nelu3d.profiles import schema
from nelu3d.profiles.rig import RigProfile
from nelu3d.profiles.writing import meaning_of, parse_typed_value

NO_DEVICE = "none"
_UNITS = {
    "_mm_s": "mm/s",
    "_deg_s": "degrees a second",
    "_per_mm": "per mm",
    "_mm": "mm",
    "_um": "µm",
    "_us": "µs",
    "_ms": "ms",
    "_s": "s",
    "_hz": "Hz",
    "_db": "dB",
    "_deg": "degrees",
    "_px": "pixels",
}


@dataclass(frozen=True)
class Setting:
    key: str
    label: str
    meaning: str
    default: str  # what leaving it empty means, if that is a value
    options: tuple[str, ...]  # none for one that is typed


class TableForm:
    """`typed` holds each setting as text. An empty one takes its default."""

    def __init__(self, profile: RigProfile, table: str) -> None:
        self.table, self._saved = table, getattr(profile, table)
        self._drivers = schema.drivers(table)
        given = self._saved.model_dump(exclude_unset=True, exclude_none=True) if self._saved else {}
        self.typed = {key: _as_text(value) for key, value in given.items()}
        if self._drivers:
            self.typed["driver"] = self._saved.driver if self._saved else NO_DEVICE
        self._as_saved = dict(self.typed)

    @staticmethod
    def tables(profile: RigProfile) -> list[str]:
        """A virtual rig has no devices of its own, and a real one nothing virtual."""
        tables = [table for table in RigProfile.model_fields if schema.table_models(table)]
        return [table for table in tables if getattr(profile, table) or (schema.drivers(table) and not profile.virtual)]

    @property
    def _model(self) -> type[BaseModel] | None:
        return self._drivers.get(self.typed["driver"]) if self._drivers else type(self._saved)

    @property
    def settings(self) -> list[Setting]:
        """List the settings of the driver that is chosen."""
        model, settings = self._model, []
        if self._drivers:
            optional = (NO_DEVICE,) if self.table in ("stage", "turntable") else ()
            meaning = meaning_of(model, "driver") if model else f"The rig has no {self.table}."
            settings.append(Setting("driver", "Driver", meaning, "", (*self._drivers, *optional)))
        for key, field in model.model_fields.items() if model else ():
            if model and key != "driver":
                options = [True, False] if schema.holds(model, key, bool) else schema.choices(model, key)
                options = [] if schema.holds(model, key, Path) else options  # a path must be typed
                default = "" if field.default in (None, PydanticUndefined, ()) else _as_text(field.default)
                settings.append(
                    Setting(key, _label(key), meaning_of(model, key), default, tuple(map(_as_text, options)))
                )
        return settings

    @property
    def edited(self) -> bool:
        return {key: text for key, text in self.typed.items() if text} != self._as_saved

    def changes(self) -> dict[str, Any]:
        """Return the changes for `edit_profile`. Another driver replaces the whole table."""
        texts = {setting.key: self.typed.get(setting.key, "") for setting in self.settings}
        values = {key: self._value(key, text) for key, text in texts.items()}
        if self._model is not type(self._saved):
            return {self.table: values if self._model else None}
        return {f"{self.table}.{key}": values[key] for key in texts if texts[key] != self._as_saved.get(key, "")}

    def _value(self, key: str, text: str) -> Any:
        model, text = self._model, text.strip()
        if model and schema.holds(model, key, bool) and text:
            return text == _as_text(True)
        if model and schema.is_list(model, key) and text:
            return [parse_typed_value(f"{self.table}.{key}", part) for part in text.strip("[]").split(",")]
        is_number = model and schema.holds(model, key, float)
        return parse_typed_value(f"{self.table}.{key}", text.replace(",", ".") if is_number else text)


def _label(key: str) -> str:
    ending = next((ending for ending in _UNITS if key.endswith(ending)), "")
    return key.removesuffix(ending).replace("_", " ").capitalize() + (f", {_UNITS[ending]}" if ending else "")


def _as_text(value: Any) -> str:
    value = to_jsonable_python(value)
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else item(value).as_string().removesuffix(".0")
