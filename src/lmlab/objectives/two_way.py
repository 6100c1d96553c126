"""ELMo's objective: predict each word from those before it, and apart from that from those after it.

Shapes: B windows, T positions, P features of one direction.
"""

import torch
from torch import Tensor

from lmlab.nn.layout import Layout
from lmlab.objectives.causal import CausalBatch, CausalModel


class TwoWayBatch(CausalBatch):
    @property
    def count(self) -> int:
        """No word stands before a window's first."""
        return 2 * self.tokens - len(self.inputs)


class TwoWayModel(CausalModel):
    """Its forward half is a language model like any other, and scores and generates as one."""

    direction = "two_way"

    def forward(self, batch: CausalBatch) -> Tensor:
        """The summed loss."""
        rows, length = batch.inputs.shape
        hidden = self.backbone.encode(batch.inputs.flatten(), Layout.of([length] * rows, batch.inputs.device))
        ahead, back = hidden.unflatten(0, (rows, length)).chunk(2, 2)  # (B, T, P)
        targets = torch.cat([batch.targets, batch.inputs[:, :-1]], 1)
        return self.head.loss(torch.cat([ahead, back[:, 1:]], 1).flatten(0, 1), targets.flatten())

    def head_flops(self) -> int:
        return 2 * super().head_flops()
