"""Finer waves are calibrated along with the usual ones, and taken only for an object that needs them."""

import numpy as np
import pytest

from nelu3d import Scanner, reconstruct
from nelu3d.core.capture import Capture
from tests.scanner.benches import RIG, small_workspace


@pytest.fixture(scope="module")
def scanner(tmp_path_factory):
    workspace = small_workspace(tmp_path_factory.mktemp("finer"), patterns__stripes=32, sweep__warm_up_s=0)
    with Scanner.open(RIG, workspace) as opened:
        opened.calibrate()
        yield opened


def errors_mm(scanner, result):
    truth = scanner.bench.truth()
    return np.abs(result.depth_mm - truth.depth_mm)[truth.measurable]


def test_a_matte_object_takes_only_the_usual_patterns_and_is_checked(scanner):
    scanner.bench.place("pawn")
    scan = scanner.capture()
    assert (len(Capture.read(scan.frames_folder).patterns), scanner.usable_calibration().summary.patterns) == (3, 6)
    result = scan.reconstruct("preview")
    assert (result.report["drift"]["checked"], np.nanmean(errors_mm(scanner, result)) < 0.3) == (True, True)


def test_a_metal_corner_gets_the_finer_ones_and_gains_by_them(scanner):
    scanner.bench.place("metal-corner")
    capture, file = Capture.read(scanner.capture().frames_folder), scanner.usable_calibration().file
    assert len(capture.patterns) == 6
    finer, usual = (
        errors_mm(scanner, reconstruct(c, file, method="preview")) for c in (capture, capture.without_finer())
    )
    assert np.mean(finer < 0.3) > np.mean(usual < 0.3) + 0.1
