"""The Python API: acquisition, the workspace, patterns and measuring.

Names are imported when they are first used, so that work on recordings never loads a driver.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import reconstruction  # noqa: F401  # it sets up the threads, before NumPy is loaded

if TYPE_CHECKING:
    from scanner.accuracy.choices import Artefact
    from scanner.accuracy.verification import Verification
    from scanner.history import Scan
    from scanner.operators import Chore, Operator
    from scanner.recordings import fit, reconstruct
    from scanner.scanner import Scanner
    from scanner.sequence import reconstruct_sequence
    from scanner.workspace import Workspace

__all__ = [
    "Artefact",
    "Chore",
    "Operator",
    "Scan",
    "Scanner",
    "Verification",
    "Workspace",
    "fit",
    "reconstruct",
    "reconstruct_sequence",
]

_MODULES = {
    "Artefact": "accuracy.choices",
    "Chore": "operators",
    "Operator": "operators",
    "Scan": "history",
    "Scanner": "scanner",
    "Verification": "accuracy.verification",
    "Workspace": "workspace",
    "fit": "recordings",
    "reconstruct": "recordings",
    "reconstruct_sequence": "sequence",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
