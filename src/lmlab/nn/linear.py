"""Two special linear layers."""

import torch
from torch import Tensor, nn

from lmlab.hardware import autocast


class Exact(nn.Linear):
    """Stays in float32 whatever the precision. Half precision would round a predicted score to three digits."""

    def forward(self, x: Tensor) -> Tensor:
        with autocast(x.device, torch.float32):
            return super().forward(x.float())


class Projections(nn.Linear):
    """Several projections of one input as one matrix product.

    Their weights are stacked by rows. An optimizer that works on whole matrices must take them apart by `parts`.
    """

    def __init__(self, width: int, parts: list[int], bias: bool) -> None:
        super().__init__(width, sum(parts), bias)
        self.parts = parts

    def split(self, output: Tensor) -> tuple[Tensor, ...]:
        return output.split_with_sizes(self.parts, -1)
