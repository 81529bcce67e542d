"""The command line. Each command imports what it needs when it runs, so that --help answers at once."""

import gc
import os
import re
import signal
import sys
from typing import Annotated

import typer

from nelu3d.core.errors import Cancelled, Refusal, refusing_unusable_paths
from nelu3d.core.folders import expand_home
from nelu3d.core.version import VERSION
from nelu3d.ui.cli import accuracy, history, inspection, patterns, recordings, rigs, scanning, whole_objects
from nelu3d.ui.cli.console import say
from nelu3d.ui.cli.remedies import REMEDIES

INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    scanning.demo,
    scanning.doctor,
    rigs.board,
    scanning.calibrate,
    scanning.scan,
    accuracy.verify,
    accuracy.check,
    accuracy.restore,
    recordings.view,
    recordings.fit,
    recordings.reconstruct,
    whole_objects.merge,
    inspection.inspect,
    inspection.export,
):
    app.command()(command)
app.command("compile")(recordings.compile_kernels)
app.add_typer(rigs.app, name="rig")
app.add_typer(history.app, name="scans")
app.add_typer(patterns.app, name="patterns")
app.add_typer(recordings.importers, name="import")


@app.callback(invoke_without_command=True)
def window(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """A structured-light 3D scanner that never calibrates its projector.

    With no command, the technician's window opens. To try it without hardware, run nelu3d demo.
    """
    if version:
        print(f"nelu3d {VERSION}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from nelu3d.ui.window import run as open_window

        open_window()


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    REMEDIES.note_rig(None)
    try:
        with refusing_unusable_paths():
            app([*map(_prepare_argument, sys.argv[1:] if arguments is None else arguments)], prog_name="nelu3d")
    except SystemExit as done:
        return int(done.code or 0)
    except Refusal as refusal:
        say(f"Error: {REMEDIES.explain(refusal)}", sys.stderr)
        return 1
    except MemoryError:
        say("Error: The memory ran out. Close other programs, or use a smaller camera region.", sys.stderr)
        return 1
    except Cancelled:
        return INTERRUPTED
    return 0


def _prepare_argument(argument: str) -> str:
    """Shells leave ~ as it is within quotes, after --out= and on Windows, which would make a folder named ~."""
    flag, value = argument.split("=", 1) if re.match(r"--[\w-]+=", argument) else ("", argument)
    if re.match(r"~[/\\]", value):
        value = str(expand_home(value))
    if os.access(value, os.F_OK) and not os.access(value, os.R_OK):  # Typer would call this a mistake in the command
        raise Refusal(f"You have no permission to read {value}.", "Ask its owner for it, or choose another.")
    return f"{flag}={value}" if flag else value


def main() -> None:
    # Our own threads share out the work. BLAS's would only compete with them, and the window inherits this.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing torch and Numba makes a great many lasting objects, which the collector would trace again and again.
    gc.set_threshold(100_000)
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):  # being told to quit stops the stage, as Ctrl-C does
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):  # a part's name must not crash a console that lacks its letters
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    status = run()
    gc.freeze()
    sys.exit(status)
