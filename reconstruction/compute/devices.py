"""Choosing where torch computes. The search and the refinement never leave the CPU, and so never load torch."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from nelu3d.core.errors import Refusal

if TYPE_CHECKING:
    import torch

Made = TypeVar("Made")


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
        return torch.device(next((gpu for gpu in gpus if _fault(gpu) is None), "cpu"))
    if name not in gpus and not (name == "cuda" and gpus):
        raise Refusal(
            f"This computer has no device called {name}.", f"Choose from: {', '.join(['auto', 'cpu', *gpus])}."
        )
    if fault := _fault(name):
        raise Refusal(
            f"The GPU {name} failed a test calculation: {fault}",
            "Choose the device cpu, or install a build of torch that supports this card.",
        )
    return torch.device(name)


def on_device(name: str, work: "Callable[[torch.device], Made]") -> Made:
    """`work` on the chosen device. If the GPU's memory runs out, it starts again on the CPU."""
    import torch

    device = choose_device(name)
    if device.type != "cpu":
        try:
            return work(device)
        except torch.OutOfMemoryError:
            pass  # leaving the handler frees the tensors that its traceback holds
        torch.cuda.empty_cache()
    return work(torch.device("cpu"))


@cache
def _fault(gpu: str) -> str | None:
    """Torch lists cards that it has no kernels for, and finds that out only when one is launched."""
    import torch

    try:
        ones = torch.ones(8, 8, device=gpu)
        return None if (ones @ ones).sum().item() == 8**3 else "its result was wrong."
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        return str(error).strip().partition("\n")[0] or type(error).__name__
