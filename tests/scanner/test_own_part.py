"""The virtual rig scans a user's own part."""

import numpy as np
import pytest

from nelu3d import Inspection, Refusal, Scanner
from tests.inspection import parts
from tests.inspection.specimens import EXAMPLES
from tests.scanner.benches import RIG, calibrated_workspace


def scan(workspace, path, **settings):
    workspace.edit_rig(RIG, {"virtual.scene": str(path)} | {f"virtual.{key}": value for key, value in settings.items()})
    with Scanner.open(RIG, workspace) as scanner:
        return scanner.scan()


def test_a_step_file_is_scanned_at_its_size_and_in_its_material(tmp_path_factory):
    workspace, path = calibrated_workspace(tmp_path_factory), next(EXAMPLES.glob("*.step"))
    painted, plastic = (scan(workspace, path, material=material) for material in ("paint", "plastic"))
    deviation = Inspection.of(painted).compared(path).coverage.values_mm
    assert np.nanmedian(np.abs(deviation)) < 0.05
    assert np.nanmedian(plastic.depth_mm - painted.depth_mm) != pytest.approx(0, abs=0.005)


@pytest.mark.parametrize(("scale", "words"), [(0.001, "too small.*millimetres"), (5, r"too large.*virtual\.scale = ")])
def test_a_part_that_does_not_fit_is_told_the_scale_that_would(tmp_path_factory, tmp_path, scale, words):
    with pytest.raises(Refusal, match=words):
        scan(calibrated_workspace(tmp_path_factory), parts.write(tmp_path / "part.stl", parts.bracket(), scale))


@pytest.mark.parametrize(("name", "words"), [("gone.step", r"gone\.step"), ("pwan", "'pawn'"), ("part.sldprt", "STEP")])
def test_a_scene_that_is_no_model_is_named(tmp_path_factory, name, words):
    with pytest.raises(Refusal, match=words):
        scan(calibrated_workspace(tmp_path_factory), name)
