"""What a new rig's profile still needs to know, as a form that can be filled in any order."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from nelu3d.core.errors import Refusal
from nelu3d.core.folders import expand_home
from nelu3d.profiles import schema
from nelu3d.profiles.camera import FolderSettings
from nelu3d.scanner.setup import hardware
from nelu3d.scanner.setup.typed_numbers import parse_mm
from nelu3d.scanner.workspace.workspace import RigFile, Workspace

Settings = dict[str, Any]  # by "table.key". A table's name with None removes the table

CAMERA, STAGE, TURNTABLE = "Which is the camera?", "Which stage carries the board?", "Which turntable carries the part?"
FOLDER = "A DSLR or a phone whose photographs arrive in a folder"
NO_STAGE, NO_TURNTABLE = "None: the board is propped by hand.", "None: the part is turned by hand."


@dataclass(frozen=True)
class Question:
    text: str
    options: dict[str, Settings] = field(default_factory=dict)
    problem: str = ""  # why no device is among the options
    key: str = ""  # for an answer that is typed, its "table.key"
    setting: FieldInfo | None = None  # and what it may be
    optional: bool = False  # whether the template's value stands if it is left open

    def read(self, answer: str) -> Settings:
        """Return what an option's words, or the typed text, set."""
        if self.setting and answer.strip():
            return {self.key: _parse_typed(answer.strip(), self.key, self.setting)}
        if answer not in self.options and not (self.optional or self.problem):
            raise Refusal(f"One question is still open: {self.text}")
        return self.options.get(answer, {})


@dataclass(frozen=True)
class Plugged:
    cameras: hardware.Found
    monitors: hardware.Found
    ports: hardware.Found

    @classmethod
    def nothing(cls) -> "Plugged":
        return cls(*[hardware.Found[Any]({}, "No search has been made.")] * 3)

    @classmethod
    def search(cls) -> "Plugged":
        return cls(hardware.cameras(), hardware.monitors(), hardware.ports())


def questions(template: Mapping[str, Any], plugged: Plugged, answers: Mapping[str, str]) -> list[Question]:
    """`answers` holds the option or the text given so far, by each question's text."""
    if "virtual" in template:
        return []
    strobes = template["projector"]["driver"] == "strobe"
    asked = _camera_questions(plugged, answers, needs_trigger=strobes)
    asked += [_port_question("projector", "strobe controller", plugged)] if strobes else _screen_questions(plugged)
    places = {"Beside the camera": {"patterns.angle_deg": 0}, "Above or below it": {"patterns.angle_deg": 90}}
    asked += [Question("Where does the projector stand?", places)]
    no_stage = Question(STAGE, {NO_STAGE: {"stage": None}}, optional="stage" not in template)
    asked += _axis_questions("stage", no_stage, plugged, answers)
    no_turntable = Question(TURNTABLE, {NO_TURNTABLE: {"turntable": None}}, optional=True)
    return asked + _axis_questions("turntable", no_turntable, plugged, answers)


def apply(tables: dict[str, Any], settings: Settings) -> None:
    for name, value in settings.items():
        table, _, key = name.rpartition(".")
        holder = tables.setdefault(table, {}) if table else tables
        if not isinstance(holder, dict):
            raise Refusal(f"A profile has no table [{table}]. Write a setting as table.key=value.")
        if value is None:
            holder.pop(key, None)
        else:
            holder[key] = value


def create(workspace: Workspace, name: str, template: str, plugged: Plugged, answers: Mapping[str, str]) -> RigFile:
    """A device that was not found may be named in the profile later."""
    if not name.strip():
        raise Refusal("Give the rig a name, such as bench-2.")
    if workspace.new_rig_path(name.strip(), force=True).exists():
        raise Refusal(f"There is already a rig named {name}. Choose another name.")
    tables = workspace.template(template)
    for question in questions(tables, plugged, answers):
        apply(tables, question.read(answers.get(question.text, "")))
    return workspace.create_rig(name.strip(), tables)


def _camera_questions(plugged: Plugged, answers: Mapping[str, str], needs_trigger: bool) -> list[Question]:
    options = {
        words: {f"camera.{key}": value for key, value in settings.items()}
        for words, settings in plugged.cameras.devices.items()
        if settings["driver"] == "genicam" or not needs_trigger
    }
    problem = "" if options else plugged.cameras.problem or "No camera with a trigger input was found."
    options |= {} if needs_trigger else {FOLDER: {"camera.driver": "folder"}}
    by_folder = answers.get(CAMERA) == FOLDER and not needs_trigger
    typed = [_typed_question("camera", FolderSettings, key) for key in ("folder", "command") if by_folder]
    return [Question(CAMERA, options, problem), *typed]


def _screen_questions(plugged: Plugged) -> list[Question]:
    monitors = {
        words: {"projector.monitor": monitor.name, "projector.resolution": [monitor.width, monitor.height]}
        for words, monitor in plugged.monitors.devices.items()
    }
    mains = {"50 Hz mains": 50, "60 Hz mains": 60, "Nothing: it is dark": 0}
    return [
        Question("Which monitor is the projector?", monitors, plugged.monitors.problem),
        Question("What lights the room?", {words: {"exposure.mains_hz": hz} for words, hz in mains.items()}),
    ]


def _axis_questions(table: str, none: Question, plugged: Plugged, answers: Mapping[str, str]) -> list[Question]:
    """`none` is the question, with only the option of having no such device."""
    drivers = schema.drivers(table)
    names = {str(model.model_fields["driver"].description): name for name, model in drivers.items()}
    options = {words: {f"{table}.driver": name} for words, name in names.items()}
    asked = [Question(none.text, options | none.options, optional=none.optional)]
    if model := drivers.get(names.get(answers.get(none.text, ""), "")):
        asked += [_port_question(table, table, plugged)] if "port" in model.model_fields else []
        asked += [_typed_question(table, model, key) for key, each in model.model_fields.items() if each.is_required()]
    return asked


def _port_question(table: str, device: str, plugged: Plugged) -> Question:
    found = plugged.ports.devices.items()
    options = {words: {f"{table}.port": p.name, f"{table}.usb_serial": p.usb_serial or None} for words, p in found}
    return Question(f"Which port is the {device} on?", options, plugged.ports.problem)


def _typed_question(table: str, model: type[BaseModel], key: str) -> Question:
    setting, name = model.model_fields[key], f"{table}.{key}"
    text = f"{setting.description} ({key})"
    if choices := schema.choices(model, key):
        return Question(text, {str(choice): {name: choice} for choice in choices})
    return Question(text, key=name, setting=setting, optional=not setting.is_required())


def _parse_typed(text: str, name: str, setting: FieldInfo) -> Any:
    if setting.annotation is Path:  # a path that is copied from a file manager comes in quotes
        return str(expand_home(text.strip("\"'")).absolute())
    if setting.annotation not in (int, float):
        return text
    try:
        return TypeAdapter(setting.rebuild_annotation()).validate_python(parse_mm(text, name))
    except ValidationError as error:
        raise Refusal(f"{name} cannot be {text}.", f"{error.errors()[0]['msg']}.") from None
    except Refusal:
        raise Refusal(f"{text} is not a number.", f"Type {name} as a number, such as 42.5.") from None
