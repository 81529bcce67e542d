"""This reads a profile as people type and save it. Every fault is reported with its line and its fix."""

import json
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError
from tomlkit.exceptions import TOMLKitError

from nelu3d.core.errors import Refusal
from nelu3d.core.folders import expand_home
from nelu3d.core.json_files import nesting_error, read_bytes
from nelu3d.core.limits import MAX_TEXT_MB
from nelu3d.profiles import schema
from nelu3d.profiles.rig import RigProfile

_BACKSLASH_FIX = "Put a path with backslashes in single quotes, as in 'C:\\data\\camera.yml'."
_MAX_QUOTED = 200  # characters of a line
_SYNTAX_FIXES = (
    (r"[\u201c\u201d\u2018\u2019\u201e]", 'Use straight quotes (").'),
    (r'=.*"[^"]*\\', _BACKSLASH_FIX),
    (r"=\s*-?\d+,\d", "Write numbers with a decimal point and no comma, as in 12.5 or 20000."),
    (r"=\s*(True|TRUE|False|FALSE|[Yy]es|[Nn]o)\s*(#|$)", "Write true or false, in lower case."),
    (r"=\s*-?[\d.]+\s*[A-Za-z\u00b5%]{1,4}\s*(#|$)", "Write the number alone: the key's name gives its unit."),
    (r"=\s*(#|$)", "Give the key a value, or remove the line."),
    (r"=\s*[A-Za-z/]", 'Put text in quotes, as in port = "COM3".'),
)


def read_text(path: Path) -> str:
    data = read_bytes(path, MAX_TEXT_MB)
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeError as error:
        raise Refusal(f"The profile {path} is not Unicode text.", "Save it again with the encoding UTF-8.") from error


def read_profile(path: Path) -> RigProfile:
    return parse_profile(read_text(path), path)


def parse_document(text: str, path: Path) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(text)
    except RecursionError as error:
        raise nesting_error(path) from error
    except TOMLKitError as error:
        if "nested" in str(error):
            raise nesting_error(path) from error
        if "already exists" in str(error):
            raise Refusal(f"{path}: {str(error).split(' at line')[0]} Keep only one of the two.") from error
        number = getattr(error, "line", 1)
        line = [*text.split("\n"), ""][number - 1].strip()[:_MAX_QUOTED]
        fixes = (fix for symptom, fix in _SYNTAX_FIXES if re.search(symptom, line))
        fix = next(fixes, "Each line must be a [table], a key = value, or a # comment. Check its quotes and brackets.")
        raise Refusal(f"{path}, line {number}, cannot be read: {line}\n{fix}") from error


def parse_profile(text: str, path: Path) -> RigProfile:
    """`path` names the file in messages, and is where relative paths start."""
    tables = _lower_keys(parse_document(text, path).unwrap(), path)
    for table, values in tables.items():
        if isinstance(values, dict) and (model := schema.table_model(table, values)):
            for key, value in values.items():
                spellings = {str(choice).lower(): choice for choice in schema.choices(model, key)}
                if isinstance(value, str) and value.lower() in spellings:
                    values[key] = spellings[value.lower()]
                elif schema.holds(model, key, Path):
                    values[key] = _resolve_paths(value, path, f"{_locate(text, path, table, key)}: {table}.{key}")
    try:
        return RigProfile.model_validate(tables)
    except ValidationError as error:
        raise Refusal("\n".join(_explain(fault, tables, text, path) for fault in error.errors())) from error


def find_line(text: str, table: str, key: str | None, prefix: str = "") -> int | None:
    """Find the index of the line that sets the key, or opens the table. Keys above every table are in table ""."""
    current = ""
    for index, line in enumerate(text.lower().split("\n")):
        if header := re.match(r"\s*\[\s*([\w-]+)\s*\]", line):
            current = header[1]
        if current == table and (key is None or re.match(rf"\s*{prefix}{re.escape(key)}\s*=", line)):
            return index
    return None


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = get_close_matches(word.lower(), known, 1) or [name for name in known if name.startswith(word.lower())]
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."


def _lower_keys(values: dict, path: Path) -> dict:
    lowered = {}
    for key, value in values.items():
        if key.lower() in lowered:
            raise Refusal(f"{path} sets {key.lower()} twice, in different letter case.", "Keep only one of the two.")
        lowered[key.lower()] = _lower_keys(value, path) if isinstance(value, dict) else value
    return lowered


def _resolve_paths(value: Any, path: Path, place: str) -> Any:
    if isinstance(value, list):
        return [_resolve_paths(item, path, place) for item in value]
    if not isinstance(value, str):
        return value
    if re.search(r"[\x00-\x1f]", value):  # "C:\temp" is valid TOML, and holds a tab
        raise Refusal(f"{place} holds a backslash that was read as a control character.", _BACKSLASH_FIX)
    return path.parent / expand_home(value)


def _locate(text: str, path: Path, table: str, key: str | None) -> str:
    lines = (find_line(text, table, key), find_line(text, table, None), find_line(text, "", table))
    return next((f"{path}, line {line + 1}" for line in lines if line is not None), str(path))


def _explain(fault: Mapping[str, Any], tables: dict, text: str, path: Path) -> str:
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not fault["loc"]:
        return f"{path}: {message}."
    table, *inner = (part for part in fault["loc"] if isinstance(part, str))
    inner = [part for part in inner if part not in schema.drivers(table)]
    key = "driver" if fault["type"].startswith("union_tag") else inner[0] if inner else None
    start = f"{_locate(text, path, table, key)}: {table}{f'.{key}' if key else ''}"
    values = tables.get(table)
    model = schema.table_model(table, values) if isinstance(values, dict) else RigProfile
    if fault["type"] == "extra_forbidden":
        return f"{start} is not a setting. {_advise_on_unknown(table, key, tables)}"
    if model is None and key == "driver" and isinstance(values, dict):
        return f"{start} must name a driver. {suggest(str(values.get('driver', '?')), schema.drivers(table))}"
    if model is None or key is None or not isinstance(values, dict):
        return f"{start}: {message}."
    meaning = model.model_fields[key].description or ""
    if key not in values:
        return f"{start} is missing. Add a line {key} = ... under [{table}]. {meaning}".strip()
    value = values[key].name if isinstance(values[key], Path) else values[key]
    return f"{start} cannot be {value!r}: {message}. {meaning}".strip()


def _advise_on_unknown(table: str, key: str | None, tables: dict) -> str:
    name = key or table
    for home in RigProfile.model_fields:
        model = schema.table_model(home, tables[home] if isinstance(tables.get(home), dict) else {})
        if model and name in model.model_fields and (home in tables or home != "virtual"):
            return f"Move it under [{home}]."
    model = schema.table_model(table, tables[table]) if key else RigProfile
    return suggest(name, model.model_fields if model else ())
