"""The choice of device, with torch told that there are GPUs which it cannot use."""

import pytest
import torch

from nelu3d.core.errors import Refusal
from nelu3d.reconstruction.compute import devices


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


def test_work_that_runs_out_of_gpu_memory_starts_again_on_the_cpu(monkeypatch):
    monkeypatch.setattr(devices, "choose_device", lambda name: torch.device("cuda:0"))
    tried = []

    def work(device):
        tried.append(device.type)
        if device.type == "cuda":
            raise torch.OutOfMemoryError
        return "done"

    assert devices.on_device("auto", work) == "done"
    assert tried == ["cuda", "cpu"]
