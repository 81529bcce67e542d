"""The choice of device, with torch told that there are GPUs which it cannot use."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute import devices
from nelu3d.reconstruction.compute.arrays import NumpyArrays, TorchArrays, with_arrays
from nelu3d.reconstruction.field.hash_grid import encode_in_torch
from nelu3d.reconstruction.field.hash_kernels import GridShape
from nelu3d.reconstruction.field.torch_table import TorchTable
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.reconstruction.sdf.networks import DistanceNetwork
from nelu3d.reconstruction.sdf.paper import Model
from nelu3d.reconstruction.sdf.rays import SurfaceRays
from nelu3d.reconstruction.sdf.single_view import optimise_view
from nelu3d.reconstruction.sdf.torch_rays import move_to_device
from nelu3d.reconstruction.sdf.volume_rendering import RayBatch
from nelu3d.reconstruction.stereo.fast_solve import fast_solve
from tests.reconstruction.bench import Bench, stand_in_for_a_gpu


@pytest.fixture
def unusable_gpu(monkeypatch):
    """One more card than there is, so that a kernel launched on it really fails."""
    count = torch.cuda.device_count()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count + 1)
    return f"cuda:{count}"


def test_a_card_that_fails_the_test_kernel_is_passed_over_or_refused_by_name(unusable_gpu):
    assert str(devices.choose_device("auto")) != unusable_gpu
    with pytest.raises(Refusal, match=f"{unusable_gpu} failed a test calculation"):
        devices.require_device(unusable_gpu)


LARGE = {"steps": 1000, "samples_a_step": 100_000}


@pytest.fixture
def devices_tried(monkeypatch):
    """With one card that passes the test kernel, and work that fails on it as told."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_probe_gpu", lambda gpu: None)

    def run(name, fault=None, **size):
        tried = []

        def work(device):
            tried.append(device.type)
            if fault and device.type == "cuda":
                raise fault

        devices.on_device(name, work, **LARGE | size)
        return tried

    return run


def test_only_large_training_takes_a_gpu_unasked(devices_tried):
    assert devices_tried("auto") == devices_tried("cuda", steps=1) == ["cuda"]
    assert devices_tried("auto", steps=14) == devices_tried("auto", samples_a_step=4608) == ["cpu"]


@pytest.mark.parametrize("name", ["auto", "cuda"])
@pytest.mark.parametrize(
    "fault", [torch.OutOfMemoryError(), RuntimeError("CUDA error: out of memory"), RuntimeError("STATUS_ALLOC_FAILED")]
)
def test_work_that_runs_out_of_gpu_memory_starts_again_on_the_cpu(devices_tried, name, fault):
    assert devices_tried(name, fault) == ["cuda", "cpu"]


def test_an_optimisation_that_overflows_the_card_goes_back_to_the_kernels(devices_tried):
    def work(arrays):
        if isinstance(arrays, TorchArrays):
            raise torch.OutOfMemoryError
        return arrays

    assert isinstance(with_arrays("cuda", work), NumpyArrays)


def test_another_fault_is_refused_only_on_a_gpu_that_was_asked_for(devices_tried):
    fault = RuntimeError("no kernel image is available\nFor debugging, ...")
    assert devices_tried("auto", fault) == ["cuda", "cpu"]
    with pytest.raises(Refusal, match="cuda failed in a calculation: no kernel image is available"):
        devices_tried("cuda", fault)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
def test_the_sdf_on_cuda_agrees_with_the_cpu(virtual_calibration):
    capture = Bench().scan("sphere")
    on_cpu, on_gpu = (reconstruct(capture, virtual_calibration, device=name).depth_mm for name in ("cpu", "cuda"))
    assert np.nanmean(np.abs(on_gpu - on_cpu)) < 1e-3


def test_the_optimisation_in_torch_agrees_with_numpy_and_stays_on_its_device(virtual_calibration, monkeypatch):
    """A tensor that is made without naming the device lands on the meta device, and no longer mixes with the rest."""
    scene, start = fast_solve(Scene.of(Bench().scan("sphere"), virtual_calibration), Progress())
    optimise = partial(optimise_view, start, virtual_calibration, replace(scene.settings.sdf, steps=2))
    in_numpy = optimise("auto", Progress())
    stand_in_for_a_gpu(monkeypatch)
    with torch.device("meta"):
        in_torch = optimise("cuda", Progress())
    assert 0.001 < np.nanmean(np.abs(in_numpy.w - start.centre_w())) < 0.1
    np.testing.assert_allclose(in_torch.w, in_numpy.w, atol=1e-3)
    np.testing.assert_allclose(in_torch.variance, in_numpy.variance, rtol=0.01)


@pytest.fixture(scope="module")
def sphere(virtual_calibration):
    scene = Scene.of(Bench().scan("sphere"), virtual_calibration)
    view = scene.view(scene.to_search()[0], 1)
    lit = view.observations.signal > np.median(view.observations.signal)
    return scene, view, RayBatch.of(view, lit, lit)[::50]


def test_a_step_of_the_published_method_never_leaves_the_card(sphere):
    """The meta device holds no values, so anything that is fetched from it raises."""
    meta = torch.device("meta")
    model, rays = Model(*sphere, meta), sphere[2].to(meta)
    model.loss(rays, torch.zeros(2, len(rays), device=meta), sharpness=5).backward()
    assert all(weights.grad.device == meta for group, _ in model.rates() for weights in group)


def test_the_table_on_a_card_gives_the_colours_of_the_kernel(sphere):
    _, view, rays = sphere
    near, far = view.table.light_rays.w_range
    w = torch.linspace(near - 5 * (far - near), far + 5 * (far - near), 23)[:, None].expand(-1, len(rays))
    lines, w = rays.lines.repeat(1, len(w)), w.flatten()
    colours, slopes, known = view.table.sample(lines.T.contiguous().numpy(), w.numpy())
    on_card = TorchTable(view.table, torch.device("cpu")).sample(lines, w)
    assert 0.2 < known.mean() < 1
    for theirs, ours in zip(on_card, (colours, slopes, known), strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-3)


def test_the_default_sdf_is_rendered_without_leaving_the_card(virtual_calibration):
    start = fast_solve(Scene.of(Bench().scan("sphere"), virtual_calibration), Progress())[1]
    seen, pixels = start.through_lens(virtual_calibration), np.flatnonzero(np.isfinite(start.w))
    ones, meta = np.ones(len(pixels), np.float32), torch.device("meta")
    (rays,) = move_to_device([SurfaceRays(lambda: seen, pixels, ones, ones, ones, ones)], meta)
    found = rays.compare(torch.zeros(len(pixels), device=meta))
    assert {(part.device, part.shape, part.dtype) for part in found} == {(meta, pixels.shape, torch.float32)}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_slopes_by_a_backward_pass_train_the_grid_as_the_kernels_do(monkeypatch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("it needs a GPU")
    chance, shape = torch.Generator().manual_seed(0), GridShape(axes=3, levels=3, features=2, base=4, log2_entries=10)
    network, points = DistanceNetwork(shape, torch.zeros(3), 2.0, 16), 2 * torch.rand(256, 3, generator=chance)
    network.grid.table.data.uniform_(-0.3, 0.3, generator=chance)

    def trained(distance, gradient):
        (towards,) = torch.autograd.grad(distance.sum() + gradient.square().sum(), network.grid.table)
        return gradient.detach().cpu(), towards.cpu()

    by_kernels = trained(*network(points))
    if device == "cpu":
        monkeypatch.setattr(network.grid, "forward", lambda at: encode_in_torch(network.grid.table, at, shape, 1)[0])
    for ours, theirs in zip(by_kernels, trained(*network.to(device).differentiate(points.to(device))), strict=True):
        np.testing.assert_allclose(theirs, ours, atol=0.01 * float(ours.abs().max()))
