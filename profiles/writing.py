"""This writes new profiles with every setting explained, and edits profiles without losing the user's comments."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel
from pydantic_core import PydanticUndefined, to_jsonable_python
from tomlkit.exceptions import TOMLKitError

from nelu3d.core.errors import Refusal
from nelu3d.profiles import schema
from nelu3d.profiles.reading import find_line, parse_document, suggest
from nelu3d.profiles.rig import RigProfile


def format_profile(tables: Mapping[str, Any]) -> str:
    """Return a profile that lists every setting under its meaning. Those that are not given are commented out."""
    lines = ["# A nelu3d rig. To change a setting that starts with #, remove the #."]
    lines += [f"description = {_format_value(tables.get('description', ''))}"]
    for table in RigProfile.model_fields:
        values = tables.get(table, {} if table in ("patterns", "exposure", "sweep", "accuracy") else None)
        if isinstance(values, dict) and (model := schema.table_model(table, values)):
            lines += ["", f"[{table}]", *_format_keys(model, values)]
    return "\n".join(lines) + "\n"


def edit_profile(text: str, changes: Mapping[str, Any], path: Path) -> str:
    """Set each "table.key" to its value. None removes a key, and a dict replaces a whole table."""
    for name, value in changes.items():
        table, _, key = name.lower().rpartition(".")
        if table and not schema.table_models(table):
            raise Refusal(f"A profile has no table [{table}].", suggest(table, RigProfile.model_fields))
        offered = find_line(text, table, key, prefix=r"#\s*")
        if value is not None and offered is not None and find_line(text, table, key) is None:
            lines = text.split("\n")
            lines[offered] = f"{key} = 0"  # so that the value lands under its explanation
            text = "\n".join(lines)
        document = parse_document(text, path)
        holder = document.setdefault(_find_key(table, document), tomlkit.table()) if table else document
        if value is None:
            holder.pop(_find_key(key, holder), None)
        elif isinstance(value, dict) and (model := schema.table_model(key, value)):
            holder[_find_key(key, holder)] = tomlkit.parse("\n".join(["[t]", *_format_keys(model, value), ""]))["t"]
        else:
            holder[_find_key(key, holder)] = to_jsonable_python(value)
        text = tomlkit.dumps(document)
    return text


def parse_typed_value(name: str, text: str) -> Any:
    """Parse what a user typed for "table.key". Text needs no quotes, and nothing at all is None."""
    table, _, key = name.lower().rpartition(".")
    text = text.strip()
    is_text = any(schema.holds(model, key, str) for model in schema.table_models(table))
    if not text or (is_text and text[0] not in "\"'"):  # a serial number keeps its leading zeros
        return text or None
    try:
        return tomlkit.parse(f"value = {text}").unwrap()["value"]
    except TOMLKitError:
        return text


def meaning_of(model: type[BaseModel], key: str) -> str:
    return model.model_fields[key].description or ""


def _find_key(name: str, table: Mapping[str, Any]) -> str:
    return next((key for key in table if key.lower() == name), name)


def _format_value(value: Any) -> str:
    return tomlkit.item(to_jsonable_python(value)).as_string()


def _format_keys(model: type[BaseModel], values: Mapping[str, Any]) -> list[str]:
    lines = []
    for key in sorted(model.model_fields, key=lambda key: key != "driver"):
        field = model.model_fields[key]
        meaning = meaning_of(model, key)
        if len(choices := schema.choices(model, key)) > 1:
            meaning += f" One of {', '.join(map(_format_value, choices))}."
        lines += textwrap.wrap(meaning, 110, initial_indent="# ", subsequent_indent="# ")
        if values.get(key) is not None:
            lines.append(f"{key} = {_format_value(values[key])}")
        else:
            default = "" if field.default in (None, PydanticUndefined) else _format_value(field.default)
            lines.append(f"# {key} = {default}".strip())
    return lines + [f"{key} = {_format_value(value)}" for key, value in values.items() if key not in model.model_fields]
