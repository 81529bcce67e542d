import numpy as np
import pytest
import torch

from nelu3d.reconstruction.compute.adam import Adam
from nelu3d.reconstruction.field import tiny_cuda
from nelu3d.reconstruction.field.hash_grid import HashGrid, encode_in_torch, tiny_cuda_suits
from nelu3d.reconstruction.field.hash_kernels import GridShape
from nelu3d.reconstruction.sdf.networks import DistanceNetwork

DENSE = GridShape(axes=2, levels=3, features=8, base=5, log2_entries=12, reach=0.4)
HASHED = GridShape(axes=3, levels=4, features=2, base=3, log2_entries=9)


def filled(shape, count=300):
    generator = torch.Generator().manual_seed(0)
    grid = HashGrid(shape)
    grid.table.data.normal_(generator=generator)
    points = torch.rand(count, shape.axes, generator=generator)
    points[:2] = torch.tensor([[0.0], [1.0]])
    points[:, -1] *= shape.reach
    return grid, points


@pytest.mark.parametrize(("shape", "slopes"), [(DENSE, False), (HASHED, False), (HASHED, True)])
def test_kernels_give_the_values_and_gradients_of_plain_torch(shape, slopes):
    grid, points = filled(shape)
    ours = grid.with_slopes(points) if slopes else grid(points)[None]
    plain = encode_in_torch(grid.table, points, shape, len(ours))
    torch.testing.assert_close(ours, plain, atol=2e-4, rtol=1e-4)
    upstream = torch.randn(ours.shape, generator=torch.Generator().manual_seed(1))
    gradients = [torch.autograd.grad(encoded, grid.table, upstream)[0] for encoded in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-4)


def test_slopes_are_the_derivatives_of_the_features():
    grid, points = filled(HASHED, 20)
    jacobian = torch.autograd.functional.jacobian(lambda p: encode_in_torch(grid.table, p, HASHED, 1)[0].sum(0), points)
    torch.testing.assert_close(grid.with_slopes(points)[1:], jacobian.permute(2, 1, 0), atol=1e-3, rtol=1e-4)


def test_the_distance_networks_gradient_is_that_of_its_distance():
    network = DistanceNetwork(HASHED, torch.full((3,), -2.0), side=7.0, hidden=8)
    grid, points = filled(HASHED, 50)
    network.grid, points = grid, (points[2:] * 7 - 2).requires_grad_()
    features = encode_in_torch(grid.table, (points + 2) / 7, HASHED, 1)[0]
    plain = torch.tanh(features @ network.first.T) @ network.last[0]
    distance, gradient = network(points)
    torch.testing.assert_close(distance, plain, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(gradient, torch.autograd.grad(plain.sum(), points)[0], atol=1e-3, rtol=1e-3)


def test_entries_lie_where_tiny_cuda_nn_keeps_them():
    # Resolutions 3 and 6 are dense, rounded up to eight entries; 12 and 24 are hashed into 512.
    assert HASHED.level_rows[:, 2:].tolist() == [[32, 0, 0], [216, 32, 0], [512, 248, 1], [512, 760, 1]]
    grid = HashGrid(HASHED)
    grid.table.data[:, 0] = torch.arange(len(grid.table))
    node = np.array([2, 3, 4])
    dense, hashed = (grid(torch.tensor((node[None] - 0.5) / scale).float())[0] for scale in (5, 23))
    assert dense[2].item() == pytest.approx(32 + 2 + 6 * 3 + 36 * 4, abs=0.01)
    assert hashed[6].item() == pytest.approx(760 + (2 ^ 3 * 2654435761 ^ 4 * 805459861) % 2**32 % 512, abs=0.01)


def test_the_unreachable_entries_that_are_not_stored_change_nothing():
    grid, points = filled(DENSE)
    whole = HashGrid(GridShape(2, 3, 8, 5, 12))
    assert len(grid.table) < len(whole.table)
    whole.table.data = tiny_cuda.flat_parameters(grid.table.data, DENSE).view_as(whole.table)
    torch.testing.assert_close(grid(points), whole(points))


@pytest.mark.parametrize(
    ("shape", "off_by", "suits"),
    [(HASHED, 0, True), (HASHED, 0.1, False), (GridShape(2, 3, 8, 32, 20, 0.05), 0, False)],
)
def test_tiny_cuda_nn_is_used_only_where_it_agrees_and_wastes_little_memory(monkeypatch, shape, off_by, suits):
    monkeypatch.setattr(tiny_cuda, "library", lambda: True)
    monkeypatch.setattr(tiny_cuda, "encode", lambda *given: encode_in_torch(*given, 1)[0] + off_by)
    assert tiny_cuda_suits.__wrapped__(shape, torch.device("cpu")) is suits


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("shape", [DENSE, HASHED])
def test_tiny_cuda_nn_encodes_the_same_weights_alike(shape):
    if not tiny_cuda.library():
        pytest.skip("needs tinycudann")
    grid, points = filled(shape)
    theirs = tiny_cuda.encode(grid.table.cuda(), points.cuda(), shape).cpu()
    torch.testing.assert_close(theirs, grid(points), atol=1e-3, rtol=1e-3)
    gradients = [torch.autograd.grad(encoded.square().sum(), grid.table)[0] for encoded in (theirs, grid(points))]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-2)


def test_adam_follows_the_published_rule():
    weights, gradients = torch.zeros(2, requires_grad=True), np.array([[1.0, -3.0], [2.0, 0.5], [-1.0, 0.5]])
    optimiser, expected, mean, square = Adam([([weights], 0.1)], steps=4, warm_up=1), 0, 0, 0
    for step, gradient in enumerate(gradients, 1):
        weights.grad = torch.tensor(gradient).float()
        optimiser.step()
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        expected -= 0.1 * (5 - step) / 4 * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.99**step))
    np.testing.assert_allclose(weights.detach(), expected, rtol=1e-5)
