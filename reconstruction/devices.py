"""Choosing where torch computes."""

import torch

from core.errors import Refusal


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = name.partition(":")
    if name == "cpu" or (kind == "cuda" and number in ("", *map(str, range(torch.cuda.device_count())))):
        if kind == "cpu" or torch.cuda.is_available():
            return torch.device(name)
    raise Refusal(f"This computer has no device called {name}. Use auto or cpu, or cuda where torch finds a GPU.")
