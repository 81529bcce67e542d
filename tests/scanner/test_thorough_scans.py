"""A calibration finds how fine a wave the rig resolves, and a scan takes those waves unless it is quick."""

import numpy as np
import pytest

from nelu3d import Scanner, Workspace, fit, reconstruct
from nelu3d.core.capture import Capture
from nelu3d.core.progress import Progress
from nelu3d.scanner.calibrating.optics import find_finest_period_px
from nelu3d.ui import cli
from tests.scanner.benches import RIG, calibrated_workspace, small_workspace


@pytest.fixture(scope="module")
def scanner(tmp_path_factory):
    with Scanner.open(RIG, calibrated_workspace(tmp_path_factory)) as opened:
        yield opened


def errors_mm(scanner, result):
    truth = scanner.bench.truth()
    return np.abs(result.depth_mm - truth.depth_mm)[truth.measurable]


def test_a_scan_is_thorough_unless_it_is_quick_and_both_are_checked_for_drift(scanner):
    scanner.bench.place("figure")
    scans = scanner.capture(), scanner.capture(quick=True)
    assert [len(Capture.read(scan.frames_folder).patterns) for scan in scans] == [23, 3]
    thorough, quick = (scan.reconstruct() for scan in scans)
    assert thorough.report["drift"]["checked"]
    assert quick.report["drift"]["checked"]
    assert np.nanmean(errors_mm(scanner, thorough)) < 0.3
    assert np.nanmean(errors_mm(scanner, quick)) < 0.3
    true = scanner.bench.truth().normals
    assert np.nanmedian(np.abs(thorough.normals - true)) < 0.9 * np.nanmedian(np.abs(quick.normals - true))


def test_a_metal_corner_gains_by_the_fine_waves(scanner):
    scanner.bench.place("metal-corner")
    capture, file = Capture.read(scanner.capture().frames_folder), scanner.usable_calibration().file
    thorough, quick = (errors_mm(scanner, reconstruct(each, file)) for each in (capture, capture.without_finer()))
    assert np.mean(thorough < 0.3) > np.mean(quick < 0.3) + 0.1


def test_a_softer_projector_gets_coarser_waves(tmp_path):
    def finest_period_px(blur_px):
        changes = {"virtual__projector_blur_px": blur_px, "patterns__stripes": 32}
        with Scanner.open(RIG, small_workspace(tmp_path / str(blur_px), **changes)) as scanner:
            scanner.bench.mount_board()
            with scanner.guard.using(None):
                return find_finest_period_px(scanner.photographer, Progress())

    sharp, soft = finest_period_px(0.5), finest_period_px(2.5)
    assert sharp == pytest.approx(5 * 1.3, abs=0.7)  # five camera pixels, each 1.3 of the projector's
    assert 1.3 * sharp < soft < 20


def test_saved_images_are_those_that_a_thorough_scan_shows(scanner, tmp_path, monkeypatch):
    monkeypatch.setenv("NELU3D_HOME", str(scanner.workspace.home))
    for force in ([], ["--force"]):
        assert cli.run(["patterns", "save", "--rig", RIG, "--thorough", "--out", str(tmp_path / "out"), *force]) == 0
    saved = Capture.read(tmp_path / "out")
    period_px = Workspace().calibrations(RIG).active().state.fine_period_px
    assert (len(saved.patterns), saved.white.min(), saved.black.max()) == (23, 255, 0)
    row = saved.patterns[3][0].astype(float)
    assert len(row) / np.abs(np.fft.rfft(row - row.mean())).argmax() == pytest.approx(period_px, rel=0.02)


def test_a_sweep_that_went_on_without_its_fine_waves_is_fitted_on_the_usual_ones(scanner, tmp_path):
    sweep = scanner.usable_calibration().sweep_folder
    for stop in sorted(sweep.glob("00[5-7]")):
        Capture.read(stop).without_finer().write(stop, force=True)
    summary = fit(sweep, tmp_path / "rig.nelu")
    assert (summary.patterns, summary.finer_patterns, summary.stops) == (3, 0, 8)
