"""A structured-light 3D scanner that never calibrates its projector.

Names are imported when they are first used, so that work on recordings never loads a driver.
"""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

# Python started in a clone finds this folder before an installed copy, and there the other layers lie beside it.
if not Path(__file__).with_name("ui").exists():
    __path__.append(str(Path(__file__).parents[1]))

# Unless told before they are loaded, the idle threads of torch and of NumPy's BLAS spin, and take the cores from our
# kernels and from the window.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
if os.name == "nt":  # under Wine, its Windows build crashes when two of our threads both start its own
    from threadpoolctl import threadpool_limits

    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    threadpool_limits(1, "blas")  # for a program that has already imported NumPy

if TYPE_CHECKING:
    from nelu3d.calibration.settings import FitSettings as FitSettings
    from nelu3d.core.errors import Action as Action
    from nelu3d.core.errors import Cancelled as Cancelled
    from nelu3d.core.errors import DeviceError as DeviceError
    from nelu3d.core.errors import Refusal as Refusal
    from nelu3d.core.progress import Progress as Progress
    from nelu3d.core.result import Result as Result
    from nelu3d.core.whole import Whole as Whole
    from nelu3d.metrology.artefacts.kinds import Artefact as Artefact
    from nelu3d.metrology.artefacts.verification import Verification as Verification
    from nelu3d.metrology.exporting.export import ExportOptions as ExportOptions
    from nelu3d.metrology.inspection.batch import inspect as inspect
    from nelu3d.metrology.inspection.inspection import Inspection as Inspection
    from nelu3d.metrology.inspection.plan import Plan as Plan
    from nelu3d.reconstruction.settings import Settings as Settings
    from nelu3d.scanner.offline import fit as fit
    from nelu3d.scanner.offline import reconstruct as reconstruct
    from nelu3d.scanner.operators import Operator as Operator
    from nelu3d.scanner.operators import OperatorAction as OperatorAction
    from nelu3d.scanner.scanner import Scanner as Scanner
    from nelu3d.scanner.sequence.solving import reconstruct_sequence as reconstruct_sequence
    from nelu3d.scanner.turning.merging import merge as merge
    from nelu3d.scanner.workspace.history import Scan as Scan
    from nelu3d.scanner.workspace.workspace import Workspace as Workspace

_MODULES = {
    "Action": "core.errors",
    "Artefact": "metrology.artefacts.kinds",
    "Cancelled": "core.errors",
    "DeviceError": "core.errors",
    "ExportOptions": "metrology.exporting.export",
    "FitSettings": "calibration.settings",
    "Inspection": "metrology.inspection.inspection",
    "Operator": "scanner.operators",
    "OperatorAction": "scanner.operators",
    "Plan": "metrology.inspection.plan",
    "Progress": "core.progress",
    "Refusal": "core.errors",
    "Result": "core.result",
    "Scan": "scanner.workspace.history",
    "Scanner": "scanner.scanner",
    "Settings": "reconstruction.settings",
    "Verification": "metrology.artefacts.verification",
    "Whole": "core.whole",
    "Workspace": "scanner.workspace.workspace",
    "fit": "scanner.offline",
    "inspect": "metrology.inspection.batch",
    "merge": "scanner.turning.merging",
    "reconstruct": "scanner.offline",
    "reconstruct_sequence": "scanner.sequence.solving",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
