"""This says which tables a profile may hold, and which keys each of them takes."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from nelu3d.profiles.rig import DEFAULT_DRIVERS, RigProfile


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def table_models(table: str) -> list[type[BaseModel]]:
    """Return a table's model, or one for each driver of a device. The list is empty if there is no such table."""
    field = RigProfile.model_fields.get(table)
    parts = _parts(field.annotation) if field else ()
    return [
        part for part in parts if get_origin(part) is None and isinstance(part, type) and issubclass(part, BaseModel)
    ]


def drivers(table: str) -> dict[str, type[BaseModel]]:
    return {m.model_fields["driver"].default: m for m in table_models(table) if "driver" in m.model_fields}


def table_model(table: str, values: Mapping[str, Any]) -> type[BaseModel] | None:
    models = table_models(table)
    driver = values.get("driver", DEFAULT_DRIVERS.get(table))
    return models[0] if len(models) == 1 else drivers(table).get(str(driver).lower())


def choices(model: type[BaseModel], key: str) -> list[Any]:
    field = model.model_fields.get(key)
    parts = _parts(field.annotation) if field else ()
    return [choice for part in parts if get_origin(part) is Literal for choice in get_args(part)]


def holds(model: type[BaseModel], key: str, kind: type) -> bool:
    """Return whether the key takes values of this type, alone or in a list."""
    return key in model.model_fields and kind in _parts(model.model_fields[key].annotation)


def is_list(model: type[BaseModel], key: str) -> bool:
    return any(get_origin(part) in (tuple, list) for part in _parts(model.model_fields[key].annotation))
