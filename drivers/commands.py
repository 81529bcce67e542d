"""This runs a command that the user has written, such as the one that fires a shutter. No shell reads it."""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nelu3d.core.errors import DeviceError


def split_command(command: str) -> list[str]:
    """Quotes hold a word together. On Windows a backslash is part of a path."""
    windows = sys.platform == "win32"
    try:
        words = shlex.split(command, posix=not windows)
    except ValueError as error:
        raise DeviceError(f"The command {command} has a quote that is not closed.", "Correct it.") from error
    return [word.strip('"') for word in words] if windows else words


@contextmanager
def run_command(command: str, folder: Path) -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether the command has finished, and raises if it failed. Leaving kills it."""
    with tempfile.TemporaryFile() as output:
        program, *arguments = split_command(command) or [""]
        try:
            process = subprocess.Popen(
                [Path(program).expanduser() if program.startswith("~") else program, *arguments],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        except (OSError, ValueError) as error:
            raise DeviceError(
                f"The program {program} cannot be started ({getattr(error, 'strerror', error)}).",
                "Install it, or give its whole path in camera.command.",
            ) from error

        def finished() -> bool:
            if process.poll():
                output.seek(0)
                said = " ".join(output.read()[-400:].decode(errors="replace").split())
                raise DeviceError(
                    f"The shutter command ended with status {process.returncode}. {said}".strip(),
                    "Check that the camera is awake and that no other program holds it, and try the command by hand.",
                )
            return process.returncode == 0

        try:
            yield finished
        finally:
            process.kill()
            process.wait()
