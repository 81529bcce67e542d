"""These functions choose where torch computes. The search and the refinement never leave the CPU."""

import gc
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from nelu3d.core.errors import Refusal

if TYPE_CHECKING:
    import torch

Made = TypeVar("Made")

# A GPU takes a second or two to start, and a step on it is hundreds of launches however few its samples are. Two cores
# train on about a million samples a second. These limits are estimates from that, not measurements on a GPU.
_MIN_SAMPLES_A_STEP = 10_000
_MIN_SAMPLES = 3_000_000  # over all the steps


def require_device(name: str) -> None:
    """Refuse a wrong name before the work, without loading torch for the names that are always right."""
    if name not in ("auto", "cpu"):
        choose_device(name)


def choose_device(name: str) -> "torch.device":
    """`auto` is the first GPU on which a test kernel runs, and otherwise the CPU."""
    import torch

    if name == "cpu":
        return torch.device(name)
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "auto":
        return torch.device(next((gpu for gpu in gpus if _probe_gpu(gpu) is None), "cpu"))
    if name not in gpus and not (name == "cuda" and gpus):
        raise Refusal(
            f"This computer has no device called {name}.", f"Choose from: {', '.join(['auto', 'cpu', *gpus])}."
        )
    if fault := _probe_gpu(name):
        raise _gpu_refusal(name, "a test calculation", fault)
    return torch.device(gpus[0] if name == "cuda" else name)  # without a number, each thread has its own default


def on_device(name: str, work: "Callable[[torch.device], Made]", steps: int = 0, samples_a_step: int = 0) -> Made:
    """Run `work` on the chosen device. `auto` takes a GPU only for training that is large enough to gain.

    It starts again on the CPU if the GPU's memory runs out, or if a GPU that nobody asked for fails in any way.
    """
    import torch

    small = samples_a_step < _MIN_SAMPLES_A_STEP or steps * samples_a_step < _MIN_SAMPLES
    device = choose_device("cpu" if name == "auto" and small else name)
    if device.type != "cpu":
        try:
            return work(device)
        except RuntimeError as error:
            if name != "auto" and not _out_of_memory(error):
                raise _gpu_refusal(name, "in a calculation", _first_line(error)) from error
        gc.collect()  # the traceback held the tensors
        with suppress(RuntimeError):
            torch.cuda.empty_cache()
    return work(torch.device("cpu"))


def _out_of_memory(error: RuntimeError) -> bool:
    """Only torch's own allocator raises OutOfMemoryError. The driver, cuBLAS and tiny-cuda-nn say it in words."""
    import torch

    return isinstance(error, torch.OutOfMemoryError) or bool(re.search("(?i)out.of.memory|alloc_failed", str(error)))


def _gpu_refusal(gpu: str, when: str, fault: str) -> Refusal:
    return Refusal(
        f"The GPU {gpu} failed {when}: {fault}",
        "Choose the device cpu, or install a build of torch that supports this card.",
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@cache
def _probe_gpu(gpu: str) -> str | None:
    """Return why a test kernel fails on this GPU, or None. Torch also lists cards that it has no kernels for."""
    import torch

    try:
        ones = torch.ones(8, 8, device=gpu)
        return None if (ones @ ones).sum().item() == 8**3 else "its result was wrong."
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        return _first_line(error)
