"""This reads and writes a recording's small JSON files, with any byte-order mark and keys in any letter case."""

import json
import re
import stat
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from nelu3d.core.errors import Refusal
from nelu3d.core.files import atomic
from nelu3d.core.limits import MAX_FILE_MB, MAX_JSON_MB

Model = TypeVar("Model", bound=BaseModel)
_SYNTAX_REMEDIES = (
    (r"\A\s*\Z", "It is empty: copy or write it again."),
    (r"\A\{\\rtf", "Save it as plain text, not as rich text."),
    (r"['\u201c\u201d\u201e]", 'Use straight double quotes (").'),
    (r",\s*[}\]]", "Remove the comma before the closing bracket."),
    (r":\s*-?\d+,\d", "Write numbers with a decimal point, as in 12.5."),
    (r":\s*(True|False)", "Write true or false, in lower case."),
    (r"\s(//|#)", "Remove the comment: JSON has none."),
)


def read_bytes(path: Path, max_mb: float = MAX_FILE_MB) -> bytes:
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):  # reading a pipe or a device might never end
            raise Refusal(f"{path} is {'a folder, ' * stat.S_ISDIR(found.st_mode)}not a file.", "Name a file.")
        if found.st_size > max_mb * 1e6:
            raise Refusal(
                f"{path} holds {found.st_size / 1e6:,.1f} MB, and the limit for such a file is {max_mb:,g} MB.",
                "Check that it is the right file.",
            )
        return path.read_bytes()
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror or error}.", "Check its name and permissions.") from error


def nesting_error(path: Path) -> Refusal:
    return Refusal(f"{path} is nested too deeply to be read.", "Check that it is the right file.")


def read_json(path: Path) -> dict:
    def table(pairs: list[tuple[str, object]]) -> dict:
        values: dict[str, object] = {}
        for key, value in pairs:
            if values.setdefault(key, value) is not value and values[key] != value:
                raise Refusal(f"{path} gives {key} two different values.", "Remove the wrong one.")
        return values

    try:
        data = json.loads(read_bytes(path, MAX_JSON_MB), object_pairs_hook=table)
    except RecursionError as error:
        raise nesting_error(path) from error
    except UnicodeError as error:
        raise Refusal(f"{path} is not Unicode text.", "Save it again with the encoding UTF-8.") from error
    except ValueError as error:
        raise Refusal(f"{path} is not valid JSON ({error}).", _syntax_remedy(error)) from error
    if not isinstance(data, dict):
        raise Refusal(f"{path} is not a JSON object.", 'Put its values between braces, as in {"name": 1}.')
    return table([(key.strip().lower(), value) for key, value in data.items()])


def _syntax_remedy(error: ValueError) -> str:
    around = error.doc[max(error.pos - 40, 0) : error.pos + 8] if isinstance(error, json.JSONDecodeError) else "?"
    return next((remedy for symptom, remedy in _SYNTAX_REMEDIES if re.search(symptom, around)), "Correct it.")


def read_model(model: type[Model], path: Path) -> Model:
    return validate_model(model, read_json(path), path)


def validate_model(model: type[Model], data: dict, path: Path) -> Model:
    """A null counts as a value left out."""
    try:
        return model.model_validate({key: value for key, value in data.items() if value is not None})
    except ValidationError as error:
        faults = "; ".join(": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
        raise Refusal(f"{path} is not right ({faults.replace('Value error, ', '')}).", "Correct it.") from error


def write_json(path: Path, data: dict) -> None:
    with atomic(path, force=True) as draft:
        # A file name that is not UTF-8 holds lone surrogates, which this writes as JSON's own escapes.
        draft.write_text(json.dumps(data, indent=2, ensure_ascii=False) + "\n", "utf-8", "backslashreplace")


def make_storable(text: object) -> object:
    """Python reads a byte that is not UTF-8 as a lone surrogate, which no file can hold. It becomes U+FFFD."""
    return re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text) if isinstance(text, str) else text


Text = Annotated[str, BeforeValidator(make_storable)]
