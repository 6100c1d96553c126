"""The position-wise network of a Transformer block, plain (Vaswani et al., 2017) or gated (Shazeer, 2020)."""

from collections.abc import Callable
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional as F

from lmlab.nn.gelu import gelu_tanh
from lmlab.nn.linear import Projections

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": gelu_tanh,
    "silu": F.silu,
}


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, activation: Activation, gated: bool, bias: bool) -> None:
        super().__init__()
        self.up = Projections(width, [hidden] * (1 + gated), bias)
        self.down = nn.Linear(hidden, width, bias)
        self.activation = ACTIVATIONS[activation]
        self.gated = gated

    def forward(self, x: Tensor) -> Tensor:
        if not self.gated:
            return self.down(self.activation(self.up(x)))
        gate, value = self.up.split(self.up(x))
        return self.down(self.activation(gate) * value)
