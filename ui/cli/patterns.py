"""`nelu3d patterns`: the images that the projector shows."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

import nelu3d
from nelu3d.core.errors import Refusal
from nelu3d.core.outputs import require_free
from nelu3d.ui.cli.console import say, shown_progress, table
from nelu3d.ui.cli.options import Force, Rig, number
from nelu3d.ui.cli.remedies import quote

if TYPE_CHECKING:
    from nelu3d.profiles.rig import RigProfile

app = Typer(help="List, save and optimise the projector's patterns.", no_args_is_help=True)

Folder = Annotated[Path, Option("--out", help="The folder to write the images to.", metavar="DIR")]
Size = Annotated[
    str | None, Option(help="Pixels, as in 1920x1080. Left out, the profile's projector.resolution.", metavar="WxH")
]

_FAMILIES = {
    "waves": "fine sine waves, corrected for the projector's gamma; the default",
    "mixed": "sine, triangle and random stripes together",
    "sine": "sine waves",
    "triangle": "triangle waves",
    "random": "smooth random stripes",
    "hilbert": "a Hilbert curve through the cube of grey levels",
    "micro-phase": "micro phase shifting: fine stripes only, for objects that scatter light onto themselves",
    "gray": "Gray code, one image for each bit",
    "spiral": "one colour image, for a colour camera or a film",
    "own": "your own images, listed in patterns.files",
}


@app.command("list")
def list_families() -> None:
    """List the families of patterns."""
    table(list(_FAMILIES.items()))
    say("To choose one: nelu3d rig edit RIG patterns.family=NAME")


@app.command()
def save(
    rig: Rig,
    out: Folder,
    size: Size = None,
    thorough: Annotated[bool, Option("--thorough", help="Write every image of a thorough scan.")] = False,
    period_px: Annotated[
        float | None, number("With --thorough: the finest period, in projector pixels. Left out, the calibration's.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a rig's patterns as PNG files, to look at, to put on film, or to show with other software."""
    from nelu3d.scanner.patterns import make_patterns, thorough_patterns

    workspace = nelu3d.Workspace()
    profile = workspace.rig(rig).read()
    _require_free(out, force, profile)
    if not thorough:
        if period_px is not None:
            raise Refusal("--period-px is the period of a thorough scan's waves.", "Add --thorough, or leave it out.")
        patterns = make_patterns(profile.patterns, *_choose_size(profile, size))
        patterns.save(out, force)
        return say(f"Saved the set {patterns.name} in {out}")
    if period_px is None and (kept := workspace.calibrations(rig).active()):
        period_px = kept.state.fine_period_px
    if period_px is None:
        raise Refusal(
            "No calibration of this rig has measured the finest period that it resolves.",
            "Give one, as in --period-px 8. It should span at least five camera pixels.",
        )
    patterns = thorough_patterns(profile.patterns, *_choose_size(profile, size), period_px)
    patterns.save(out, force, with_white_and_black=True)
    return say(f"Saved white, black and {len(patterns.images)} patterns in {out}")


@app.command()
def optimise(
    rig: Rig,
    out: Folder,
    count: Annotated[int, Option(help="How many patterns.")] = 3,
    blur_px: Annotated[float | None, number("The blur of both lenses together, in projector pixels.")] = None,
    noise: Annotated[float | None, number("One pixel's noise, as a share of white.")] = None,
    disparity_px: Annotated[float | None, number("Projector pixels that a camera ray crosses in the volume.")] = None,
    size: Size = None,
    use: Annotated[
        bool, Option("--use", help="Put them in the profile. The rig must then be calibrated again.")
    ] = False,
    force: Force = False,
) -> None:
    """Design stripes for a rig's blur, noise and depth range. Those left out are measured from its calibration."""
    workspace = nelu3d.Workspace()
    profile = workspace.rig(rig).read()
    _require_free(out, force, profile)
    width, height = _choose_size(profile, size)

    from nelu3d.scanner.patterns.optimise import Conditions, optimise_patterns

    typed = {"blur_px": blur_px, "noise": noise, "disparity_px": disparity_px}
    given = {name: value for name, value in typed.items() if value is not None}
    settings, conditions = profile.patterns, Conditions(**given)
    if len(given) < len(typed):
        from nelu3d.scanner.patterns.conditions import measure_rig_conditions

        try:
            conditions = replace(measure_rig_conditions(workspace, rig, width, height), **given)
        except Refusal as refusal:
            say(f"Warning: the rig could not be measured, so typical values are used. {refusal.text}")
            say("To give them, add --blur-px, --noise and --disparity-px.")
    say(
        f"Designing for a blur of {conditions.blur_px:g} px, a noise of {conditions.noise:g}, a depth range of "
        f"{conditions.disparity_px:g} px and a gamma of {conditions.gamma:g}."
    )
    with shown_progress() as progress:
        patterns = optimise_patterns(
            width, height, count, conditions, angle_deg=settings.angle_deg, seed=settings.seed, progress=progress
        )
    files = patterns.save(out.resolve(), force)
    say(f"Saved {len(files)} patterns in {out}")
    if use:
        edited = workspace.edit_rig(rig, {"patterns.family": "own", "patterns.count": None, "patterns.files": files})
        say(f"The rig now projects them. Next: nelu3d calibrate --rig {quote(edited.reference)}")


def _require_free(out: Path, force: bool, profile: "RigProfile") -> None:
    from nelu3d.scanner.patterns.sets import PATTERNS

    require_free(out, force, PATTERNS, inputs=profile.patterns.files)


def _choose_size(profile: "RigProfile", typed: str | None) -> tuple[int, int]:
    if typed is None:
        if size := profile.projector_size:
            return size
        raise Refusal(
            "The profile does not say how many pixels the projector has.", "Give them, as in --size 1920x1080."
        )
    width, _, height = (part.strip() for part in typed.lower().replace("\u00d7", "x").partition("x"))
    if not all(side.isdecimal() and 16 <= int(side) <= 8192 for side in (width, height)):
        raise Refusal(f"{typed} is not a size.", "Give a width and a height from 16 to 8192, as in --size 1920x1080.")
    return int(width), int(height)
