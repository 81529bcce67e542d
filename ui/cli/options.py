"""Options that several commands share."""

from typing import Annotated, Literal

from typer import Option

Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Device = Annotated[str, Option(help="Where to compute: auto, cpu, cuda or cuda:N.")]
MethodName = Annotated[
    Literal["sdf", "preview", "lookup", "paper"],
    Option(help="sdf is the most accurate; preview stops at the fast solve; lookup and paper are for comparison."),
]
