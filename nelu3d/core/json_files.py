"""The small JSON files of a recording, as people save them: any byte-order mark, keys in any letter case."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic

Model = TypeVar("Model", bound=BaseModel)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror or error}. Check its name and permissions.") from error


def read_json(path: Path) -> dict:
    try:
        data = json.loads(read_bytes(path))
    except ValueError as error:
        raise Refusal(f"{path} is not valid JSON ({error}). Correct it, and save it as UTF-8.") from error
    if not isinstance(data, dict):
        raise Refusal(f"{path} must hold named values between braces. Correct it.")
    return {key.strip().lower(): value for key, value in data.items()}


def read_model(model: type[Model], path: Path) -> Model:
    return validated(model, read_json(path), path)


def validated(model: type[Model], data: dict, path: Path) -> Model:
    """A null counts as a value left out."""
    try:
        return model.model_validate({key: value for key, value in data.items() if value is not None})
    except ValidationError as error:
        faults = "; ".join(": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
        raise Refusal(f"{path} is not right ({faults}). Correct it.") from error


def write_json(path: Path, data: dict) -> None:
    with atomic(path, force=True) as draft:
        # A file name that is not UTF-8 holds lone surrogates, which this writes as JSON's own escapes.
        draft.write_text(json.dumps(data, indent=2, ensure_ascii=False) + "\n", "utf-8", "backslashreplace")
