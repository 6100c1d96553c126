"""The mean of the weights over a run's last steps, which is to all of them what averaging checkpoints is to a few."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Average(nn.Module):
    """The means are its buffers, and so go into checkpoints."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.weights: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
        for number, weight in enumerate(self.weights):
            self.register_buffer(f"mean_{number}", torch.zeros_like(weight))

    @torch.no_grad()
    def add(self, count: int) -> None:
        """The weights as they are, as the `count`-th term."""
        torch._foreach_lerp_(list(self.buffers()), self.weights, 1 / count)

    @contextmanager
    def applied(self) -> Iterator[None]:
        own = [weight.detach().clone() for weight in self.weights]
        self._set(list(self.buffers()))
        try:
            yield
        finally:
            self._set(own)

    @torch.no_grad()
    def _set(self, values: list[Tensor]) -> None:
        for weight, value in zip(self.weights, values, strict=True):
            weight.copy_(value)
