"""The form for a new rig, asked one question at a time. With nobody to answer, the template's values stand."""

from collections.abc import Iterable
from typing import Any

from nelu3d.core.errors import Refusal
from nelu3d.scanner.operators import ask_line
from nelu3d.scanner.setup.new_rig import CAMERA, Plugged, Question, Settings, apply, questions
from nelu3d.scanner.workspace.workspace import Workspace
from nelu3d.ui.cli.console import say

_UNFINISHED = "You can name it later, with nelu3d rig edit."


def interview(workspace: Workspace, template: str | None, given: Settings) -> dict[str, Any]:
    """Ask for the tables of a new profile. Whatever `given` sets by "table.key" is not asked."""
    if template is None:
        kinds = {f"{name}: {workspace.template(name)['description']}": name for name in workspace.templates()}
        template = kinds.get(_choose("Which kind of rig is it?", kinds) or "")
        if template is None:
            raise Refusal(f"No kind of rig was chosen. Name one with --template: {', '.join(kinds.values())}.")
    tables = workspace.template(template)
    apply(tables, given)
    if "virtual" not in tables:
        _ask_about_devices(tables, given)
    return tables


def _ask_about_devices(tables: dict[str, Any], given: Settings) -> None:
    """An answer may bring up further questions, so the form is read again after each."""
    plugged = Plugged.search()
    answers: dict[str, str] = {}
    while question := next((q for q in questions(tables, plugged, answers) if q.text not in answers), None):
        if question.key and question.key not in given:
            apply(tables, _ask_to_type(question))
        elif not _is_given(question, given):
            apply(tables, _ask_to_choose(question))
        answers[question.text] = _option_in_force(question, tables)


def _is_given(question: Question, given: Settings) -> bool:
    if question.text == CAMERA:
        return any(f"camera.{key}" in given for key in ("driver", "serial", "name"))
    return any(settings.keys() & given for settings in question.options.values())


def _option_in_force(question: Question, tables: dict[str, Any]) -> str:
    values = {
        f"{name}.{key}": value
        for name, table in tables.items()
        if isinstance(table, dict)
        for key, value in table.items()
    }
    return next((words for words, settings in question.options.items() if settings.items() <= values.items()), "")


def _ask_to_choose(question: Question) -> Settings:
    text = f"{question.text} {question.problem} {_UNFINISHED}" if question.problem else question.text
    if question.options:
        return question.options.get(_choose(text, [*question.options, "Leave it for later"]) or "", {})
    if question.problem:
        say(f"\n{text}")
    return {}


def _choose(question: str, options: Iterable[str]) -> str | None:
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    say(f"\n{question}")
    for number, option in numbered.items():
        say(f"  {number}  {option}")
    while (typed := ask_line(f"Type a number from 1 to {len(numbered)}: ")) is not None:
        if typed in numbered:
            return numbered[typed]
    return None


def _ask_to_type(question: Question) -> Settings:
    while (typed := ask_line(f"\n{question.text} ")) is not None:
        try:
            return question.read(typed)
        except Refusal as refusal:
            say(refusal.text)
    return {}
