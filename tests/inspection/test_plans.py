"""Plans as the window saves them, and as people type them."""

from pathlib import Path

import pytest

from nelu3d import Plan, Refusal
from tests.inspection.specimens import checks, plan

BORE = '[features.bore]\nkind = "hole"\nat_mm = [25, 30, 10]\n'
FACES = """
features.top = {kind = "plane", at_mm = [5, 5, 26]}
features.ledge = {kind = "plane", at_mm = [66, 30, 16]}
features.end = {kind = "plane", at_mm = [80, 30, 8]}
"""


def test_a_plan_made_by_clicking_is_saved_and_replayed(view, aligned):
    top, ledge, bore = (aligned.select(view.at(point)) for point in ([5, 5, 26], [66, 30, 16], [13, 21, 20]))
    made = Plan().with_tolerance("0,4").with_feature("górna 面", top, form_mm=" 0.3", position_mm="")
    made = made.with_feature("ledge", ledge).with_feature("bore", bore, diameter_tolerance_mm="±0.9")
    # Each point of this scan is uncertain by 0.07 mm, so a local size needs more room than that.
    made = made.with_distance("górna 面", "ledge", 0.15).with_angle("ledge", "bore", "2")
    assert Plan.read(made.save("made.toml")) == made
    assert "diameter_tolerance_mm = 0.9\n" in Path("made.toml").read_text("utf-8")
    assert "bore: hole, diameter tolerance 0.9 mm" in made.lines
    assert [check.verdict for check in aligned.judge(made).checks] == ["pass"] * 5
    assert (made.without("ledge").distances, made.without("ledge").angles) == ((), ())


def test_the_drawings_own_figures_and_words_are_taken(aligned):
    text = f"\ufeff{FACES}".replace("26]", "26], Flatness_mm = 0.3").replace("plane", "Plane") + (
        'distances = [{between = ["ledge", "top"], nominal_mm = 9.5, tolerance_mm = [0, 0.2]}]\r\n'
        'angles = [{between = ["ledge", "top"], nominal_deg = 180, tolerance_deg = 1}]\r\n'
    )
    assert {title: check.verdict for title, check in checks(aligned.judge(plan(text))).items()} == {
        "top: flatness": "pass",
        "ledge to top: distance": "fail",
        "ledge to top: angle": "pass",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{BORE}diameter_tolerence_mm = 0.1", "Did you mean diameter_tolerance_mm"),
        (f"{BORE}diameter_mm = 30", "the diameter has no tolerance"),
        (f"{BORE}form_mm = 0,1", "decimal point"),
        (f"{BORE}form_mm = nan", "form_mm: it should be"),
        (f"{BORE}form_mm = true", "must be a number"),
        (f"{BORE}diameter_tolerance_mm = [0.1, -0.1]", "the lower and the upper"),
        (f"{BORE}datums = []", "Move it above the first table"),
        (BORE.replace(", 10]", "]"), "three numbers"),
        (BORE.replace("[features.bore]", "[[features]]"), r"\[features.NAME\]"),
        (BORE.replace("25, 30", "40, 5"), "bore cannot be found. housing.step has no hole at"),
        (FACES.replace("5, 5, 26", "0, 5, 26"), "More than one plane"),
        (FACES + 'distances = [{between = ["top", "tpo"], tolerance_mm = 1}]', "no feature named tpo"),
        (FACES + 'distances = [{between = ["top", "end"]}]', "distance 1.tolerance_mm: it is missing"),
        (FACES + 'distances = [{between = ["top", "end"], tolerance_mm = 1}]', "not parallel"),
        (FACES + 'datums = ["top", "ledge", "end"]', "ledge fixes nothing"),
        ("tolerance_mm = -1", "greater than 0"),
    ],
)
def test_a_slip_is_named_and_never_goes_unchecked(aligned, text, cause):
    with pytest.raises(Refusal, match=cause):
        aligned.judge(plan(text))


def test_a_plan_with_no_tolerance_passes_nothing(aligned):
    assert aligned.judge(plan(FACES)).verdict == "not measured"
