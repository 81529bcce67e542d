import numpy as np
import pytest

from nelu3d.calibration.fit import fit_sweep
from nelu3d.reconstruction.drift.following import cut_tiles
from nelu3d.reconstruction.drift.locating import locate
from tests.reconstruction.bench import Bench


@pytest.fixture(scope="module")
def shallow_focus(tmp_path_factory):
    bench = Bench(width=320, height=240, noise=0, projector_aperture_mm=60, projector_width=640, projector_height=400)
    return bench, fit_sweep(bench.sweep(tmp_path_factory.mktemp("sweep")))


@pytest.mark.parametrize("stage_mm", [35, 100])
def test_a_change_of_focus_along_the_ray_does_not_displace_the_board(shallow_focus, stage_mm):
    bench, calibration = shallow_focus
    bench.rig.stage_mm = stage_mm
    tiles, (rotation, corner_mm) = cut_tiles(bench.capture(), calibration), bench.rig.board_pose()
    on_paper = np.flatnonzero((np.abs(tiles.centres_px - (160, 120)) < (80, 50)).all(1))

    found = locate(tiles, on_paper, calibration, absolute=True)
    true_mm = corner_mm @ rotation[:, 2] / (found.rays @ rotation[:, 2])
    assert abs(np.median(calibration.light_rays.depth_mm(found.rays, found.w) - true_mm)) < 0.01
