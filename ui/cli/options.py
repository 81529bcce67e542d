"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from nelu3d.reconstruction.settings import Method
from nelu3d.ui.cli.remedies import REMEDIES

_RIG_HELP = "A rig's name, as nelu3d rig list shows them, or a TOML file."

Rig = Annotated[str, Option("--rig", help=_RIG_HELP, metavar="RIG", callback=REMEDIES.note_rig)]
RigArgument = Annotated[str, Argument(help=_RIG_HELP, metavar="RIG", callback=REMEDIES.note_rig)]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
NoView = Annotated[bool, Option("--no-view", help="Do not open the mesh in the viewer.")]
Extrapolate = Annotated[
    bool, Option("--extrapolate", help="Also measure a quarter of the sweep's travel past each of its ends.")
]
Device = Annotated[str, Option(help="Where to compute: auto, cpu, cuda or cuda:N.", metavar="NAME")]
CalibrationFile = Annotated[Path, Option("--calibration", help="The file that fit wrote.", metavar="CALIBRATION")]
MethodName = Annotated[
    Method,
    Option(help="refined skips the SDF, and preview is quicker still. lookup and paper are for comparisons."),
]


def number(help: str) -> Any:
    """Make an option that takes a decimal comma too, as the window's fields do."""

    def parse(text: object) -> float:
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", str(text)):
            raise BadParameter(f"The comma in {text} could mark thousands or decimals. Leave it out, or type a point.")
        try:
            return float(str(text).replace(",", "."))
        except ValueError:
            raise BadParameter(f"{text} is not a number. Type one such as 42.5.") from None

    return Option(help=help, parser=parse, metavar="NUMBER")
