"""Every later version must pass these. If one fails, mend the product, and leave the archive as it is."""

import numpy as np
import pytest

from nelu3d import Scanner
from nelu3d.core.capture import Capture
from nelu3d.core.result import Result
from tests.stored.test_format_1 import assert_is_the_sphere
from tests.stored.workspaces import RIG, stored_workspace


@pytest.fixture
def workspace(tmp_path):
    return stored_workspace(tmp_path / "Büro 2" / "moved here", 2)


def test_an_old_result_opens_and_its_scan_reconstructs(workspace):
    (scan,) = workspace.scans("sphere 80")
    assert_is_the_sphere(Result.load(scan.result_folder))
    assert_is_the_sphere(scan.reconstruct(device="cpu"))


def test_an_old_scan_with_three_finer_patterns_reconstructs(workspace):
    (scan,) = workspace.scans("corner")
    assert len(Capture.read(scan.frames_folder).patterns) == 6
    result = scan.reconstruct(device="cpu")
    assert result.report["measured"]["pixels"] > 7000
    assert np.nanmedian(result.depth_mm[125:135, 155:165]) == pytest.approx(608.715, abs=0.1)  # as it was rendered


def test_an_old_calibration_goes_on_scanning_with_its_three_patterns(workspace):
    with Scanner.open(RIG, workspace) as scanner:
        scanner.bench.place("sphere")
        scan = scanner.capture()
    assert len(Capture.read(scan.frames_folder).patterns) == 3
    result = scan.reconstruct(device="cpu")
    assert_is_the_sphere(result)
    assert result.report["drift"]["checked"]
