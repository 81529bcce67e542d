"""The hash grid runs through tiny-cuda-nn where that is installed and there is a GPU."""

import functools
import importlib
from types import ModuleType

import torch
from torch import Tensor, nn

from nelu3d.reconstruction.field.hash_kernels import GridShape

_MAX_PADDED = 2  # the entries that tiny-cuda-nn would keep, over those that we do


@functools.cache
def library() -> ModuleType | None:
    try:
        return importlib.import_module("tinycudann")
    except (ImportError, OSError):  # it raises the second without a GPU, or when it was built for another
        return None


def holds(shape: GridShape) -> bool:
    """Say whether the grid is worth its memory in tiny-cuda-nn, which keeps even the entries that are out of reach."""
    full = sum(shape.full_entries(resolution) for resolution in shape.level_rows[:, 1].tolist())
    return bool(full <= _MAX_PADDED * shape.level_rows[:, 2].sum())


def flat_parameters(table: Tensor, shape: GridShape) -> Tensor:
    """Lay our table out as tiny-cuda-nn's parameters, with zeros for the entries that no point can reach."""
    levels = table.split(shape.level_rows[:, 2].tolist())
    full = [shape.full_entries(resolution) for resolution in shape.level_rows[:, 1].tolist()]
    padded = [nn.functional.pad(level, (0, 0, 0, size - len(level))) for level, size in zip(levels, full, strict=True)]
    return torch.cat(padded).flatten()


def encode(table: Tensor, points: Tensor, shape: GridShape) -> Tensor:
    with torch.cuda.device_of(points):  # it launches on the current card, wherever the tensors are
        return torch.func.functional_call(_encoding(shape), {"params": flat_parameters(table, shape)}, (points,))


@functools.lru_cache(maxsize=4)
def _encoding(shape: GridShape) -> nn.Module:
    settings = {
        "otype": "HashGrid",
        "n_levels": shape.levels,
        "n_features_per_level": shape.features,
        "log2_hashmap_size": shape.log2_entries,
        "base_resolution": shape.base,
        "per_level_scale": 2.0,
    }
    return importlib.import_module("tinycudann").Encoding(shape.axes, settings, dtype=torch.float32)
