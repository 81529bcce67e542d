"""The solver's compiled parts, each against a plain statement of what it should compute."""

import numpy as np
import pytest
import torch

from nelu3d.reconstruction.field.colour_table import ColourTable
from nelu3d.reconstruction.field.light_rays import LightRays
from nelu3d.reconstruction.image_formation.depth_map import estimate_normals, label_pieces
from nelu3d.reconstruction.meshing.scan_result import triangulate
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.settings import SearchSettings
from nelu3d.reconstruction.stereo import match_kernels
from nelu3d.reconstruction.stereo.ambient_cells import solve_smooth_field
from nelu3d.reconstruction.stereo.matching import plan_depths, plan_search
from nelu3d.reconstruction.stereo.smoothing import smooth
from tests.reconstruction import plain_search
from tests.reconstruction.bench import Bench


def test_cost_volume_and_aggregation_match_plain_torch(virtual_calibration):
    view = Scene.of(Bench().scan("sphere"), virtual_calibration).view((slice(130, 160), slice(130, 170)), 1)
    lit = np.random.default_rng(0).random((30, 40)) < 0.9
    search, slot = (
        plan_search(view, lit, SearchSettings(), *plan_depths(view, SearchSettings())),
        np.where(lit, np.cumsum(lit).reshape(lit.shape) - 1, -1).astype(np.int32),
    )
    costs = match_kernels.score(search)
    difference = np.abs(costs - plain_search.score(search).numpy().astype(int))
    assert len(np.unique(costs)) > 50
    assert (difference > 0).mean() < 0.005  # rounding, at the edge of a texel or of a whole cost
    plain = plain_search.aggregate(torch.from_numpy(costs), slot)
    np.testing.assert_array_equal(match_kernels.aggregate(costs, slot), plain)


def test_table_colours_and_slopes_match_torchs_trilinear_sampling():
    random = np.random.default_rng(0)
    table = ColourTable(random.random((5, 9, 12, 3), np.float32), np.ones((9, 12), bool), LightRays(np.eye(4), (-4, 4)))
    lines = (random.uniform(-1, 1, (200, 4)) * [2, 1, 0.7, 0.4] + [5.5, 4, 0, 0]).astype(np.float32)
    w = torch.tensor(random.uniform(-3.9, 3.9, 200), dtype=torch.float32, requires_grad=True)
    u, v = (torch.from_numpy(lines[:, :2]) + w[:, None] * torch.from_numpy(lines[:, 2:])).T
    places = torch.stack([u / 5.5 - 1, v / 4 - 1, w / 4], 1)[None, None, None]
    values = torch.from_numpy(table.values).permute(3, 0, 1, 2)[None]
    plain = torch.nn.functional.grid_sample(values, places, align_corners=True)[0, :, 0, 0]
    colour, slope, known = table.sample(lines, w.detach().numpy())
    assert known.all()
    np.testing.assert_allclose(colour, plain.detach().T, atol=1e-5)
    np.testing.assert_allclose(slope[:, 1], torch.autograd.grad(plain[1].sum(), w)[0], atol=1e-4)
    assert not table.sample(lines[:2], np.array([1e4, np.nan], np.float32))[2].any()


@pytest.mark.parametrize("degree", [2, 3])
def test_smoothing_keeps_a_curved_surface_its_slope_and_its_holes(degree):
    y, x = np.mgrid[:45, :71].astype(np.float32)
    surface = 300 + 0.4 * x - 0.002 * x * y + 0.01 * y**2
    surface[20:24, 30:50] = np.nan
    smoothed, gradient, _ = smooth(surface, np.full_like(surface, 100), degree, 4)
    np.testing.assert_allclose(smoothed, surface, atol=0.02)
    np.testing.assert_allclose(gradient[:20, :, 1], (0.02 * y - 0.002 * x)[:20], atol=0.005)


def test_smoothing_removes_noise_without_rounding_a_step():
    x = np.mgrid[:160, :160][1]
    surface = (0.1 * x + 5 * (x > 77)).astype(np.float32)
    noisy = surface + np.random.default_rng(0).normal(0, 0.3, x.shape).astype(np.float32)
    error = np.abs(smooth(noisy, np.full_like(surface, 0.3**-2), 2, 4)[0] - surface)
    assert error.mean() < 0.03
    assert error[:, 77:79].mean() < 0.3


def test_the_smooth_field_is_the_least_squares_solution():
    random = np.random.default_rng(0)
    root = random.normal(size=(4, 5, 2, 2)).astype(np.float32)
    normal, target = root @ root.swapaxes(2, 3), 100 * random.normal(size=(4, 5, 2)).astype(np.float32)
    pull, step_variance = np.full_like(target, 0.1), np.full_like(target, 0.5)
    x = torch.tensor(solve_smooth_field(normal, target, pull, step_variance, 0 * target), requires_grad=True)
    cost = torch.einsum("yxi,yxij,yxj", x, torch.from_numpy(normal), x) - 2 * (x * torch.from_numpy(target)).sum()
    cost = cost + 0.1 * x.square().sum() + sum(x.diff(dim=axis).square().sum() / 0.5 for axis in (0, 1))
    assert torch.autograd.grad(cost, x)[0].abs().max() < 0.2


def test_no_triangle_or_normal_spans_a_jump_and_all_face_the_camera():
    y, x = np.mgrid[:6, :8]
    rays = np.dstack([x / 1000, y / 1000, np.ones_like(x)]).astype(np.float32)
    depth_mm = np.where(x < 4, 500, 520).astype(np.float32)
    depth_mm[0, 0] = np.nan
    corners = (rays * depth_mm[..., None])[np.isfinite(depth_mm)][triangulate(depth_mm, 1e-3)]
    assert len(corners) == 2 * 5 * 6 - 1
    assert not np.ptp(corners[..., 2], axis=1).any()
    assert (np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 2] < 0).all()
    np.testing.assert_allclose(estimate_normals(depth_mm, rays, 1e-3)[1:, :, 2], -1, atol=1e-5)
    assert label_pieces(depth_mm, 1e-3).max() == 2


def test_smoothing_leaves_no_seam_between_patches():
    y, x = np.mgrid[:192, :192]
    noisy = (np.sin(x / 14) * np.sin(y / 17) + np.random.default_rng(0).normal(0, 0.3, x.shape)).astype(np.float32)
    kinks = np.abs(np.diff(smooth(noisy, np.full_like(noisy, 0.3**-2), 3, 6)[0], 3, axis=1))[16:-16, 16:-13]
    by_place = kinks.reshape(160, -1, 16).mean((0, 1))
    assert by_place.max() < 1.5 * by_place.min()
