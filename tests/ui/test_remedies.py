"""A refusal names no flag or command itself. Each front end words its actions in its own way."""

import ast
import pickle
import re
from pathlib import Path

import pytest

from nelu3d import Action, Refusal
from nelu3d.ui.cli.remedies import Remedies

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("action", Action)
def test_python_and_the_command_line_each_say_how_to_carry_out_an_action(action):
    refusal = pickle.loads(pickle.dumps(Refusal("It broke.", "Mend it.", action)))
    assert (refusal.text, refusal.action) == ("It broke. Mend it.", action)
    assert re.fullmatch(r"It broke\. Mend it\. To .*(call|pass|leave out) .*", str(refusal))
    assert re.fullmatch(r"It broke\. Mend it\. To .*(nelu3d |--).*", Remedies().explain(refusal))


def test_a_command_names_the_rig_as_it_must_be_typed():
    remedies = Remedies()
    remedies.note_rig("my rigs/bench 2.toml")
    assert remedies.offering("Stale.", [Action.calibrate]).endswith('nelu3d calibrate --rig "my rigs/bench 2.toml"')


def test_no_refusal_below_the_front_ends_names_a_flag_or_a_command():
    named = [
        f"{path.relative_to(ROOT)}:{text.lineno}"
        for layer in ("nelu3d", "calibration", "drivers", "profiles", "reconstruction", "scanner")
        for path in (ROOT / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("Refusal", "DeviceError")
        for text in ast.walk(node)
        if isinstance(text, ast.Constant) and re.search(r" --[a-z]|nelu3d (calibrate|doctor|fit|rig)", str(text.value))
    ]
    assert named == []
