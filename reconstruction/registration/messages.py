"""These messages tell the user how the views were joined, or why they were not."""

from collections.abc import Mapping, Sequence

from nelu3d.core.errors import Action, Refusal
from nelu3d.core.views import ViewLabel, describe_views
from nelu3d.reconstruction.registration.joining import Failure
from nelu3d.reconstruction.registration.table_prior import Step

_MAX_ANGLE_ERROR_DEG = 1.0  # a larger error in a recorded angle earns a warning
_MAX_SLIP_PX = 0.5  # and so does a larger slip, in pixel widths
_IN_MANY_WAYS = "It fits the other views in more than one way."
LEFT_OUT = {
    Failure.no_fit: "It fits no other view. It may show another object, or share too little surface with the others.",
    Failure.ambiguous: _IN_MANY_WAYS,
    Failure.ambiguous_ends: _IN_MANY_WAYS,
}


def not_joined(labels: Sequence[ViewLabel], failures: Mapping[int, Failure]) -> Refusal:
    names, kinds = _describe([labels[view] for view in sorted(failures)]), set(failures.values())
    if kinds == {Failure.no_fit}:
        return Refusal(
            f"No sound fit was found between {names} and the other views.",
            "Check that all the views show the same rigid object, and that the bare table was scanned too. Add views "
            "in between, so that each shares at least a third of its surface with another.",
        )
    if Failure.ambiguous_ends in kinds:
        advice = "Lay the part on its side, so that both ends show as it turns, and scan that placement too."
    else:
        advice = "Lay the part on a side that it has not lain on yet, and scan that placement too."
    return Refusal(
        f"The photographs let {names} fit the other views in more than one way, and the ways give different shapes.",
        f"{advice} If it will not stay, prop it. A lump of putty that shows in every placement also decides it.",
        Action.add_placement,
    )


def too_loose() -> Refusal:
    return Refusal(
        "The views can slide along each other, so the photographs do not fix the part's size.",
        "Take more views in a turn, or lay the part on another side and scan that placement too.",
        Action.add_placement,
    )


def never_turned(labels: Sequence[ViewLabel]) -> str:
    return (
        f"The part did not turn: {_describe(labels)} are alike, so they count as one side. Check that the table turns "
        "and that the part turns with it. Set a round part a little off the middle, so that its turning shows."
    )


def taken_on_trust(labels: Sequence[ViewLabel]) -> str:
    return (
        f"The part looks the same either way up. It was taken to be turned over for {_describe(labels)}, because they "
        "are another placement. If it was not, its underside has not been measured."
    )


def table_warnings(labels: Sequence[ViewLabel], steps: Sequence[Step], pixel_mm: float) -> list[str]:
    """Warn of slips and wrong angles, but only where angles were recorded, since a hand keeps to no axis."""
    recorded = [(step, step.link.turn_deg) for step in steps if step.link.turn_deg is not None]
    slips = [step for step, _ in recorded if step.slip_mm > _MAX_SLIP_PX * pixel_mm]
    wrong = [
        (step, told)
        for step, told in recorded
        if abs(step.turn_deg - told) > max(_MAX_ANGLE_ERROR_DEG, 4 * step.turn_sigma_deg)
    ]
    warnings = []
    if slips:
        worst = max(slips, key=lambda step: step.slip_mm)
        warnings.append(
            f"The part slipped on the table before {_describe([labels[step.link.after] for step in slips])}, by up to "
            f"{worst.slip_mm:.1f} mm. The photographs placed it, but less exactly. Hold it with putty, or turn slower."
        )
    if wrong:
        worst, told = max(wrong, key=lambda pair: abs(pair[0].turn_deg - pair[1]))
        warnings.append(
            f"The recorded angle is wrong for {_describe([labels[step.link.after] for step, _ in wrong])}. Before view "
            f"{labels[worst.link.after].name} the part turned {worst.turn_deg:.1f} degrees, and not {told:.1f}. The "
            "photographs' angles were used. Check the table's steps for one turn, and that the part turns with it."
        )
    return warnings


def _describe(labels: Sequence[ViewLabel]) -> str:
    return describe_views([label.name for label in labels])
