"""The choice of device, with torch told that there are GPUs which it cannot use."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from nelu3d.core.errors import Refusal
from nelu3d.core.progress import Progress
from nelu3d.reconstruction.compute import devices
from nelu3d.reconstruction.observations.scene import Scene
from nelu3d.reconstruction.pipeline import reconstruct
from nelu3d.reconstruction.sdf.single_view import optimise_view
from nelu3d.reconstruction.stereo.fast_solve import fast_solve
from tests.reconstruction.bench import Bench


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


def test_the_optimisation_keeps_every_tensor_on_its_device(virtual_calibration):
    """A tensor that is made without naming the device lands on the meta device, and no longer mixes with the rest."""
    scene, start = fast_solve(Scene.of(Bench().scan("sphere"), virtual_calibration), Progress())
    with torch.device("meta"):
        moved = optimise_view(start, virtual_calibration, replace(scene.settings.sdf, steps=2), "cpu", Progress())
    assert 0 < np.nanmean(np.abs(moved.w - start.centre_w())) < 0.1
