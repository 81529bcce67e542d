import numpy as np
import pytest
import torch

from nelu3d.calibration.fit import fit_sweep
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.meshing.measuring import measure_where_agreed
from nelu3d.reconstruction.meshing.scan_result import finish
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.sdf.paper import Schedule, train_from_cold
from nelu3d.reconstruction.settings import Method
from nelu3d.reconstruction.stereo.fast_solve import fast_solve
from tests.reconstruction.bench import Bench


@pytest.fixture(scope="module")
def scan_for(tmp_path_factory):
    bench = Bench(width=320, height=240)
    calibration = fit_sweep(bench.sweep(tmp_path_factory.mktemp("sweep"), stops=5))
    capture = bench.scan("steps")

    def scan(steps):
        scene = Scene.of(capture, calibration)
        cold = train_from_cold(scene, torch.device("cpu"), Progress(), Schedule(steps))
        measurement = measure_where_agreed(*fast_solve(scene, Progress()), cold)
        return bench, finish(scene, measurement, Method.paper)

    return scan


def test_the_cold_start_finds_faces_that_lie_far_from_its_first_plane(scan_for):
    bench, result = scan_for(300)
    coverage, error_mm, ghosts = bench.score(result)
    assert (coverage > 0.7, error_mm < 0.4, ghosts < 0.01) == (True, True, True)
    assert np.nanmedian((result.normals * bench.rig.truth().normals).sum(-1)) > np.cos(np.radians(10))


def test_an_optimisation_that_has_not_converged_leaves_holes_and_invents_nothing(scan_for):
    bench, result = scan_for(20)
    coverage, _, ghosts = bench.score(result)
    assert (coverage < 0.6, ghosts < 0.05) == (True, True)
