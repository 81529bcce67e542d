"""The command line. Each command imports what it needs when it runs, so that --help answers at once."""

import gc
import sys

import typer

from core.errors import Cancelled, Refusal
from ui.cli import recordings

INTERRUPTED = 130

app = typer.Typer(
    help="A structured-light 3D scanner that never calibrates its projector.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(recordings.fit)
app.command()(recordings.reconstruct)


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        app(arguments, prog_name="nelu3d")
    except SystemExit as done:
        return int(done.code or 0)
    except Refusal as refusal:
        print(f"Error: {refusal}", file=sys.stderr)
        return 1
    except Cancelled:
        return INTERRUPTED
    return 0


def main() -> None:
    # Importing torch and Numba makes a million lasting objects. Tracing them on the way in and out costs a second.
    gc.set_threshold(100_000)
    status = run()
    gc.freeze()
    sys.exit(status)
