"""What each part of the fit earns on unseen poses. For your own sweeps: python -m benchmarks.field SWEEP"""

import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from benchmarks.page import Page, table
from benchmarks.recordings import Setup, poses_of
from benchmarks.running import Scorer, alone
from nelu3d.calibration.field import stripe_training, training
from nelu3d.calibration.fit import fit_sweep
from nelu3d.calibration.settings import FitSettings
from nelu3d.core.errors import Refusal

_NO_STRIPES = training, "_striped_channels", lambda *_: ((), ())
_SWITCHED_OFF = {
    "Finest level alone: a table": [_NO_STRIPES, (training, "STRIDES", ((1, 1),))],
    "Multiresolution grid": [_NO_STRIPES],
    "Grid and straight stripes, no MLP": [(stripe_training, "improve_mlp", lambda mlp, *_, **__: mlp)],
    "Stripes and MLP, no grid": [(training, "STRIDES", ())],
    "All": [],
}


def parts(scorer: Scorer, page: Page, width: int) -> str:
    setups = {
        f"{kind.upper()}, {stops} poses": Setup(kind, "waves-3", width, stops)
        for kind in ("dlp", "lcd")
        for stops in (4, 10)
    }
    setups["DLP, 2D speckle, 10 poses"] = Setup("dlp", "speckle-3", width, 10)
    return alone(compared, {name: poses_of(setup) for name, setup in setups.items()})


def compared(sweeps: dict[str, Path]) -> str:
    rows = [[name, *(_unseen(sweep, patches) for sweep in sweeps.values())] for name, patches in _SWITCHED_OFF.items()]
    return table(["Error on unseen poses, mm (light rays known)", *sweeps], rows)


def _unseen(sweep: Path, patches: list[tuple]) -> str:
    with ExitStack() as stack:
        for each in patches:
            stack.enter_context(patch.object(*each))
        try:
            calibration = fit_sweep(sweep, settings=FitSettings(worst_validation_px=100))
        except Refusal:
            return "refused"
    return f"{calibration.summary.repeatability_mm:.3f} ({calibration.known.mean():.0%})"


if __name__ == "__main__":
    print(compared({name: Path(name) for name in sys.argv[1:]}))
