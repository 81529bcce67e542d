"""Choosing where torch computes."""

import torch

from nelu3d.core.errors import Refusal


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cpu" or name in gpus or (name == "cuda" and gpus):
        return torch.device(name)
    raise Refusal(f"This computer has no device called {name}.", f"Choose from: {', '.join(['auto', 'cpu', *gpus])}.")
