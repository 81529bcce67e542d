"""The form for a new rig, asked one question at a time. With nobody to answer, the template's values stand."""

from collections.abc import Iterable
from typing import Any

from nelu3d.profiles import schema
from nelu3d.scanner.operators import answer
from nelu3d.scanner.setup.new_rig import Plugged, Question, Settings, questions
from nelu3d.scanner.setup.typed import typed_mm
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.cli.console import say
from pydantic import TypeAdapter, ValidationError

from nelu3d.core.errors import Refusal

_UNFINISHED = "You can name it later, with nelu3d rig edit."


def interview(workspace: Workspace, template: str | None, given: Settings) -> dict[str, Any]:
    """The tables of a new profile. Whatever `given` sets by "table.key" is not asked."""
    if template is None:
        kinds = {f"{name}: {workspace.template(name)['description']}": name for name in workspace.templates()}
        template = kinds.get(_choose("Which kind of rig is it?", kinds) or "")
        if template is None:
            raise Refusal(f"No kind of rig was chosen. Name one with --template: {', '.join(kinds.values())}.")
    tables = workspace.template(template)
    _apply(tables, given)
    if "virtual" not in tables:
        _ask_about_devices(tables, given)
    return tables


def _apply(tables: dict[str, Any], settings: Settings) -> None:
    for name, value in settings.items():
        table, _, key = name.rpartition(".")
        holder = tables.setdefault(table, {}) if table else tables
        if not isinstance(holder, dict):
            raise Refusal(f"A profile has no table [{table}]. Write a setting as table.key=value.")
        holder[key] = value


def _ask_about_devices(tables: dict[str, Any], given: Settings) -> None:
    """An answer may bring up further questions, so the form is read again after each."""
    plugged = Plugged.search()
    answers: dict[str, str] = {}
    while question := next((q for q in questions(tables, plugged, answers) if q.text not in answers), None):
        if question.key and question.key not in given:
            _apply(tables, _ask_number(question, tables["stage"]))
        elif question.problem:
            say(f"\n{question.text} {question.problem} {_UNFINISHED}")
        elif question.options and not any(settings.keys() & given for settings in question.options.values()):
            options = [*question.options, "Leave it for later"]
            _apply(tables, question.options.get(_choose(question.text, options) or "", {}))
        answers[question.text] = _option_in_force(question, tables)


def _option_in_force(question: Question, tables: dict[str, Any]) -> str:
    values = {f"stage.{key}": value for key, value in tables["stage"].items()}
    return next((words for words, settings in question.options.items() if settings.items() <= values.items()), "")


def _choose(question: str, options: Iterable[str]) -> str | None:
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    say(f"\n{question}")
    for number, option in numbered.items():
        say(f"  {number}  {option}")
    while (typed := answer(f"Type a number from 1 to {len(numbered)}: ")) is not None:
        if typed in numbered:
            return numbered[typed]
    return None


def _ask_number(question: Question, stage: dict[str, Any]) -> Settings:
    model, key = schema.drivers("stage")[stage["driver"]], question.key.removeprefix("stage.")
    kind: TypeAdapter[float] = TypeAdapter(model.model_fields[key].rebuild_annotation())
    while (typed := answer(f"\n{question.text} ")) is not None:
        try:
            return {question.key: kind.validate_python(typed_mm(typed, key))}
        except ValidationError as error:
            say(f"{error.errors()[0]['msg']}.")
        except Refusal:
            say("Type a number, such as 42.5.")
    return {}
