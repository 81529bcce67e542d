"""The SDF's optimisation is written once, for NumPy's arrays on the CPU and for torch's on a GPU.

These are the few operations in which the two differ. Torch takes a second to load, so the CPU does without it.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numba import float32, uint64

from nelu3d.reconstruction.compute.devices import on_device
from nelu3d.reconstruction.compute.kernels import kernel
from nelu3d.threads import parallel_for, parallel_map

if TYPE_CHECKING:
    import torch

Made = TypeVar("Made")
Array = Any  # of NumPy or of torch


class SparseRows(NamedTuple):
    """This is a matrix in compressed sparse rows."""

    starts: Array
    columns: Array
    weights: Array


class Arrays(Protocol):
    def put(self, values: np.ndarray) -> Array: ...

    def fetch(self, values: Array) -> np.ndarray: ...

    def join(self, parts: Sequence[Array]) -> Array: ...

    def multiply(self, matrix: SparseRows, vector: Array) -> Array: ...

    def map(self, make: Callable[[int], Made], count: int) -> list[Made]: ...


class NumpyArrays:
    def put(self, values: np.ndarray) -> Array:
        return values

    def fetch(self, values: Array) -> np.ndarray:
        return values

    def join(self, parts: Sequence[Array]) -> Array:
        return np.concatenate(parts)

    def multiply(self, matrix: SparseRows, vector: Array) -> Array:
        product = np.empty(len(matrix.starts) - 1, np.float32)
        parallel_for(_multiply, len(product), *matrix, np.ascontiguousarray(vector, np.float32), product)
        return product

    def map(self, make: Callable[[int], Made], count: int) -> list[Made]:
        return parallel_map(make, range(count))


@dataclass(frozen=True)
class TorchArrays:
    device: "torch.device"

    def put(self, values: np.ndarray) -> Array:
        import torch

        return torch.from_numpy(values).to(self.device)

    def fetch(self, values: Array) -> np.ndarray:
        return values.cpu().numpy()

    def join(self, parts: Sequence[Array]) -> Array:
        import torch

        return torch.cat(list(parts))

    def multiply(self, matrix: SparseRows, vector: Array) -> Array:
        import torch

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks are implicitly)")
            size = len(matrix.starts) - 1, len(vector)
            return torch.sparse_csr_tensor(*matrix, size, device=self.device, check_invariants=False) @ vector

    def map(self, make: Callable[[int], Made], count: int) -> list[Made]:
        """Take one job at a time, since more would only fill the card's memory."""
        return [*map(make, range(count))]


def with_arrays(device: str, work: Callable[[Arrays], Made]) -> Made:
    """Run `work` on the device of that name. `auto` is the CPU, until a GPU has been measured to gain."""
    if device in ("auto", "cpu"):
        return work(NumpyArrays())
    return on_device(device, lambda chosen: work(NumpyArrays() if chosen.type == "cpu" else TorchArrays(chosen)))


@kernel
def _multiply(
    start: int,
    stop: int,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    vector: np.ndarray,
    product: np.ndarray,
) -> None:
    for row in range(start, stop):
        total = float32(0)
        for entry in range(uint64(starts[row]), uint64(starts[row + 1])):
            total += weights[entry] * vector[uint64(columns[entry])]
        product[row] = total
