"""The questions of `nelu3d rig new`. With nobody to answer, the template's values stand."""

from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from core.errors import Refusal
from profiles import schema
from scanner import hardware
from scanner.operators import answer
from scanner.workspace import Workspace
from ui.cli.console import say

_UNFINISHED = "You can name it later, with nelu3d rig edit."


def interview(workspace: Workspace, template: str | None, given: dict[str, Any]) -> dict[str, Any]:
    """The tables of a new profile. Whatever `given` sets by "table.key" is not asked."""
    if template is None:
        kinds = {f"{name}: {workspace.template(name)['description']}": name for name in workspace.templates()}
        template = kinds.get(_choose("Which kind of rig is it?", kinds) or "")
        if template is None:
            raise Refusal(f"No kind of rig was chosen. Name one with --template: {', '.join(kinds.values())}.")
    tables = workspace.template(template)
    for name, value in given.items():
        table, _, key = name.rpartition(".")
        holder = tables.setdefault(table, {}) if table else tables
        if not isinstance(holder, dict):
            raise Refusal(f"A profile has no table [{table}]. Write a setting as table.key=value.")
        holder[key] = value
    if "virtual" not in tables:
        _ask_about_devices(tables, given)
    return tables


def _ask_about_devices(tables: dict[str, Any], given: dict[str, Any]) -> None:
    camera, projector, stage = (tables[table] for table in ("camera", "projector", "stage"))
    if not camera.keys() & {"serial", "producers"} and (found := _pick("Which is the camera?", hardware.cameras())):
        camera["serial"] = found.serial or None
    if projector["driver"] == "strobe":
        _ask_for_port(projector, "strobe controller")
    elif "monitor" not in projector and (monitor := _pick("Which is the projector?", hardware.monitors())):
        projector |= {"monitor": monitor.name, "resolution": [monitor.width, monitor.height]}
    if "patterns.angle_deg" not in given:
        places = {"beside the camera": 0, "above or below the camera": 90}
        tables["patterns"]["angle_deg"] = places.get(_choose("Where does the projector stand?", places) or "", 0)
    if "exposure.mains_hz" not in given and "mains_hz" in tables["exposure"]:
        mains = {"50 Hz (Europe, Africa, most of Asia)": 50, "60 Hz (the Americas)": 60, "the room is dark": 0}
        tables["exposure"]["mains_hz"] = mains.get(_choose("What lights the room?", mains) or "", 50)
    if "stage.driver" not in given:
        kinds = {
            model.model_fields["driver"].description or "": name for name, model in schema.drivers("stage").items()
        }
        stage["driver"] = kinds.get(_choose("Which stage carries the board?", kinds) or "", stage["driver"])
    if model := schema.table_model("stage", stage):
        if "port" in model.model_fields:
            _ask_for_port(stage, "stage")
        for key, field in model.model_fields.items():
            if field.is_required() and f"stage.{key}" not in given:
                question = f"{field.description} stage.{key} ="
                stage[key] = _ask_number(question, TypeAdapter(field.rebuild_annotation())) or stage.get(key)


def _ask_for_port(table: dict[str, Any], device: str) -> None:
    if not table.keys() & {"port", "usb_serial"} and (port := _pick(f"Which is the {device}?", hardware.ports())):
        table |= {"port": port.name, "usb_serial": port.usb_serial or None}


def _pick(question: str, found: hardware.Found[hardware.Device]) -> hardware.Device | None:
    if found.problem:
        say(f"\n{found.problem} {_UNFINISHED}")
        return None
    later = "none of these; I will set it later"
    return found.devices.get(_choose(question, [*found.devices, later]) or later)


def _choose(question: str, options: Iterable[str]) -> str | None:
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    say(f"\n{question}")
    for number, option in numbered.items():
        say(f"  {number}  {option}")
    while (typed := answer(f"Type a number from 1 to {len(numbered)}: ")) is not None:
        if typed in numbered:
            return numbered[typed]
    return None


def _ask_number(question: str, kind: TypeAdapter) -> float | None:
    while (typed := answer(f"\n{question} ")) is not None:
        try:
            return kind.validate_python(typed.lower().removesuffix("mm").replace(",", ".").strip())
        except ValidationError as error:
            say(f"{error.errors()[0]['msg']}.")
    return None
