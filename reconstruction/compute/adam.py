"""Adam with a warm-up and a linear decay.

`torch.optim` would do, but its first use imports torch's compiler, which takes longer than a whole scan.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.9, 0.99


class Adam:
    def __init__(self, groups: Iterable[tuple[Iterable[Tensor], float]], steps: int, warm_up: int) -> None:
        """Each group is some parameters and their highest learning rate."""
        self._state = [
            (parameter, rate, torch.zeros_like(parameter), torch.full_like(parameter, 1e-30))
            for parameters, rate in groups
            for parameter in parameters
        ]
        self._steps, self._warm_up, self._done = steps, warm_up, 0

    @torch.no_grad()
    def step(self) -> None:
        """Move the parameters, and clear their gradients."""
        schedule = min((self._done + 1) / self._warm_up, 1) * (1 - self._done / self._steps)
        self._done += 1
        unbiased = (1 - _MEMORY**self._done) ** 0.5 / (1 - _MOMENTUM**self._done)
        for parameter, rate, mean, square in self._state:
            if (gradient := parameter.grad) is not None:
                mean.lerp_(gradient, 1 - _MOMENTUM)
                square.lerp_(gradient.square_(), 1 - _MEMORY)
                parameter.addcdiv_(mean, torch.sqrt(square, out=gradient), value=-rate * schedule * unbiased)
                parameter.grad = None
