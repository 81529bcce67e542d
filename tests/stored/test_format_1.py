"""Every later version must pass these. If one fails, mend the product, and leave the archive as it is."""

import numpy as np
import pytest

from nelu3d import Scanner
from nelu3d.core.result import Result
from tests.stored.workspaces import RIG, stored_workspace

CENTRE_MM, RADIUS_MM = (0.000, 9.781, 602.079), 40  # as the virtual rig rendered it


@pytest.fixture
def workspace(tmp_path):
    return stored_workspace(tmp_path / "Büro 2" / "moved here")


def assert_is_the_sphere(result):
    off_mm = np.abs(np.linalg.norm(result.mesh.vertices_mm - CENTRE_MM, axis=1) - RADIUS_MM)
    assert len(off_mm) > 5000
    assert np.median(off_mm) < 0.1
    assert np.percentile(off_mm, 95) < 0.4


def test_an_old_workspace_opens_whole_and_its_calibration_is_not_stale(workspace):
    with Scanner.open(RIG, workspace) as scanner:
        kept = scanner.usable_calibration()
        assert not scanner.standing().failure
        assert (scanner.profile.patterns.family, scanner.profile.sweep.stops) == ("mixed", 7)
        assert (scanner.calibrations.attempts(), scanner.calibrations.unfinished()) == ([kept], None)
    assert (kept.summary.stops, kept.summary.scale_verified, kept.empty().white.shape) == (7, True, (240, 320))
    (scan,) = workspace.scans("sphere 80")
    assert scan.calibration_file == kept.file
    assert_is_the_sphere(Result.load(scan.result_folder))
    (verification,) = workspace.verifications(RIG)
    assert (verification.passed, verification.record.diameter_mm, verification.report.exists()) == (True, 80, True)


def test_an_old_scan_reconstructs_to_the_known_shape(workspace):
    (scan,) = workspace.scans()
    result = scan.reconstruct(device="cpu")
    assert_is_the_sphere(result)
    (warning,) = result.report["warnings"]  # that version did not tie the empty scene to its calibration
    assert (result.report["capture"]["part"], warning.startswith("Not checked for drift")) == ("sphere 80", True)
