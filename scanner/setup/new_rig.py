"""What a new rig's profile still needs to know, as a form that can be filled in any order."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nelu3d.profiles import schema
from nelu3d.scanner.setup import hardware
from nelu3d.scanner.setup.typed import typed_mm
from nelu3d.scanner.workspace.workspace import RigFile, Workspace

from nelu3d.core.errors import Refusal

Settings = dict[str, Any]  # by "table.key"


@dataclass(frozen=True)
class Question:
    text: str
    options: dict[str, Settings] = field(default_factory=dict)
    problem: str = ""  # why there are no options
    key: str = ""  # for a number that is typed, its "table.key"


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


_STAGE = "Which stage carries the board?"


def questions(template: Mapping[str, Any], plugged: Plugged, answers: Mapping[str, str]) -> list[Question]:
    """`answers` holds the option or the number given so far, by each question's text."""
    if "virtual" in template:
        return []

    def port(table: str, device: str) -> Question:
        found = plugged.ports.devices.items()
        options = {words: {f"{table}.port": p.name, f"{table}.usb_serial": p.usb_serial or None} for words, p in found}
        return Question(f"Which port is the {device} on?", options, plugged.ports.problem)

    cameras = {words: {"camera.serial": camera.serial or None} for words, camera in plugged.cameras.devices.items()}
    monitors = {
        words: {"projector.monitor": monitor.name, "projector.resolution": [monitor.width, monitor.height]}
        for words, monitor in plugged.monitors.devices.items()
    }
    places = {"Beside the camera": {"patterns.angle_deg": 0}, "Above or below it": {"patterns.angle_deg": 90}}
    mains = {"50 Hz mains": 50, "60 Hz mains": 60, "Nothing: it is dark": 0}
    models = {str(model.model_fields["driver"].description): model for model in schema.drivers("stage").values()}
    asked = [Question("Which is the camera?", cameras, plugged.cameras.problem)]
    if template["projector"]["driver"] == "strobe":
        asked += [port("projector", "strobe controller")]
    else:
        asked += [Question("Which monitor is the projector?", monitors, plugged.monitors.problem)]
        asked += [Question("What lights the room?", {words: {"exposure.mains_hz": hz} for words, hz in mains.items()})]
    asked += [Question("Where does the projector stand?", places)]
    asked += [
        Question(_STAGE, {words: {"stage.driver": m.model_fields["driver"].default} for words, m in models.items()})
    ]
    if model := models.get(answers.get(_STAGE, "")):
        asked += [port("stage", "stage")] if "port" in model.model_fields else []
        required = {key: setting for key, setting in model.model_fields.items() if setting.is_required()}
        asked += [Question(f"{setting.description} ({key})", key=f"stage.{key}") for key, setting in required.items()]
    return asked


def create(workspace: Workspace, name: str, template: str, plugged: Plugged, answers: Mapping[str, str]) -> RigFile:
    """A device that was not found may be named in the profile later. Everything else must be answered."""
    if not name.strip():
        raise Refusal("Give the rig a name, such as bench-2.")
    if workspace.new_rig_path(name.strip(), force=True).exists():
        raise Refusal(f"There is already a rig named {name}. Choose another name.")
    tables = workspace.template(template)
    for question in questions(tables, plugged, answers):
        answer = answers.get(question.text, "")
        if question.key:
            settings = {question.key: typed_mm(answer, question.key)}
        elif answer in question.options or question.problem:
            settings = question.options.get(answer, {})
        else:
            raise Refusal(f"One question is still open: {question.text}")
        for setting, value in settings.items():
            table, _, key = setting.partition(".")
            tables.setdefault(table, {})[key] = value
    return workspace.create_rig(name.strip(), tables)
