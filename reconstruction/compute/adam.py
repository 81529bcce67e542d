"""This is torch's fused Adam, with a warm-up and a linear decay.

It is the functional form, because the first use of `torch.optim.Adam` imports torch's compiler, which takes a second.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, groups: Iterable[tuple[Iterable[Tensor], float]], steps: int, warm_up: int) -> None:
        """Each group is some parameters and their highest learning rate."""
        self._state = [
            (parameter, rate, torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(()))
            for parameters, rate in groups
            for parameter in parameters
        ]
        self._steps, self._warm_up, self._done = steps, warm_up, 0

    @torch.no_grad()
    def step(self) -> None:
        """Move the parameters, and clear their gradients."""
        schedule = min((self._done + 1) / self._warm_up, 1) * (1 - self._done / self._steps)
        self._done += 1
        for parameter, rate, mean, square, count in self._state:
            if parameter.grad is not None:
                adam(
                    *([parameter], [parameter.grad], [mean], [square], [], [count]),
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.99,
                    lr=rate * schedule,
                    weight_decay=0,
                    eps=1e-15,
                    maximize=False,
                )
                parameter.grad = None
