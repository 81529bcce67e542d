import numpy as np
import pytest

from benchmarks import baselines
from benchmarks.__main__ import SCORED, TIMED
from benchmarks.page import Page, cell
from benchmarks.recordings import ROOT, Setup, calibration_of, images_of, sweep_of, truth_of
from benchmarks.scoring import compare, score
from benchmarks.systems import Surface
from benchmarks.trials import Trial
from nelu3d.core.errors import Refusal
from nelu3d.scanner.patterns.conditions import measure_conditions

SETUP = Setup("lcd", "mixed-3@24", 320, stops=5)
FLAT = Trial(SETUP, "flat")


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NELU3D_BENCHMARK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def test_holes_errors_and_ghosts_are_each_counted():
    truth = truth_of(SETUP, "flat")
    depth_mm = truth.depth_mm + 0.5
    depth_mm[:, :160] = np.nan
    honest = np.isfinite(depth_mm).sum()
    depth_mm[:10, :10] = 600  # in front of the wall
    scored = compare(Surface(depth_mm), FLAT)
    assert scored.mean_mm == pytest.approx(0.5, abs=1e-3)
    assert scored.coverage == pytest.approx(0.5, abs=0.05)
    assert scored.ghosts == pytest.approx(100 / (honest + 100))
    assert cell(compare(Surface(depth_mm * np.nan), FLAT)) == "nothing measured"


def test_no_baseline_loses_through_a_fault_of_ours():
    scores = {system: score(system, FLAT) for system in ("dense", "zncc", "pinhole with distortion", "default")}
    looked_up = baselines.lookup3d(FLAT.capture(), baselines.dense_table(FLAT, stops=21))
    for name, scored in (scores | {"lookup3d": compare(Surface(looked_up), FLAT)}).items():
        assert scored.coverage > 0.9, name
        assert np.nanmedian(scored.error_mm) < 0.4, name


def test_measured_conditions_are_those_of_the_rig_and_other_patterns_are_refused():
    calibration, sweep = calibration_of(SETUP), sweep_of(SETUP)
    conditions = measure_conditions(calibration, sweep, images_of(SETUP), 0)
    assert conditions.gamma == pytest.approx(SETUP.settings.projector_gamma, abs=0.1)
    assert conditions.disparity_px == pytest.approx(70, abs=4)
    assert conditions.blur_px == pytest.approx(1.3, abs=0.3)  # mostly the camera's, whose pixel is two columns wide
    assert conditions.noise == pytest.approx(0.011, abs=0.003)
    with pytest.raises(Refusal, match="cannot be measured"):
        measure_conditions(calibration, sweep, images_of(Setup("lcd", "random-3", 320)), 0)


def test_a_section_rewrites_only_its_own_block(tmp_path):
    page = Page(tmp_path / "benchmarks.md")
    page.path.write_bytes((ROOT / "docs" / "benchmarks.md").read_bytes())
    before = {name: page.block(name)[1] for name in SCORED | TIMED}
    picture = page.error_maps(
        "families", [[compare(Surface(truth_of(SETUP, "flat").depth_mm), FLAT)]], ["flat"], ["true"]
    )
    page.write("families", rf"\1 {picture}")
    after = {name: page.block(name)[1] for name in before}
    assert after == before | {"families": "\\1 ![Error maps](images/benchmarks/families.png)\n"}
    assert (tmp_path / "images" / "benchmarks" / "families.png").stat().st_size > 1000
