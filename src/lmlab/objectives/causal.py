"""Causal language modelling: predict each token from those before it.

Shapes: B windows, T positions, S numbers of state.
"""

from dataclasses import dataclass

from torch import Tensor

from lmlab.models.streaming import Carry
from lmlab.nn.layout import Layout
from lmlab.objectives.batch import Batch
from lmlab.objectives.network import VocabularyNetwork


@dataclass
class CausalBatch(Batch):
    by_row = ("inputs", "targets", "memory")

    inputs: Tensor  # (B, T)
    targets: Tensor  # (B, T): the token after each input
    memory: Tensor | None = None  # (B, S): the state that the rows go on from, which the forward pass moves on

    @property
    def count(self) -> int:
        return self.targets.numel()

    @property
    def tokens(self) -> int:
        return self.inputs.numel()


class CausalModel(VocabularyNetwork):
    direction = "causal"

    def forward(self, batch: CausalBatch) -> Tensor:
        """The summed loss."""
        rows, length = batch.inputs.shape
        state = None if batch.memory is None else Carry(batch.memory.clone())
        output = self.backbone(batch.inputs.flatten(), Layout.of([length] * rows, batch.inputs.device), state)
        loss = self.head.loss(output.hidden, batch.targets.flatten())
        if batch.memory is not None:  # Truncated backpropagation: the next batch gets the state, but not its past.
            batch.memory.copy_(output.state.values.detach())
        return loss
