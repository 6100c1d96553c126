"""Causal language modelling: predict each token from those before it.

Shapes: B windows, T positions, S numbers of state.
"""

from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn

from lmlab.errors import LmlabError
from lmlab.hardware import Hardware
from lmlab.models.backbone import Architecture
from lmlab.models.streaming import Carry
from lmlab.nn.layout import Layout
from lmlab.nn.precision import for_training


@dataclass
class CausalBatch:
    inputs: Tensor  # (B, T)
    targets: Tensor  # (B, T): the token after each input
    memory: Tensor | None = None  # (B, S): the state that the rows go on from, which the forward pass moves on

    @property
    def count(self) -> int:
        """The number of terms in the summed loss."""
        return self.targets.numel()

    @property
    def tokens(self) -> int:
        return self.inputs.numel()

    def split(self, rows: int) -> list[Self]:
        parts = (part.split(rows) for part in (self.inputs, self.targets, self.memory) if part is not None)
        return list(map(type(self), *parts))


class CausalModel(nn.Module):
    """A backbone under a vocabulary head."""

    def __init__(self, architecture: Architecture, vocabulary: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone = architecture.build(vocabulary)
        if self.backbone.direction != "causal":
            raise LmlabError(f"task=clm needs a model that reads left to right, and {architecture.kind} does not")
        self.head = architecture.head(self.backbone)

    def forward(self, batch: CausalBatch) -> Tensor:
        """The summed loss."""
        rows, length = batch.inputs.shape
        state = None if batch.memory is None else Carry(batch.memory.clone())
        output = self.backbone(batch.inputs.flatten(), Layout.of([length] * rows, batch.inputs.device), state)
        loss = self.head.loss(output.hidden, batch.targets.flatten())
        if batch.memory is not None:  # Truncated backpropagation: the next batch gets the state, but not its past.
            batch.memory.copy_(output.state.values.detach())
        return loss

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def flops_per_token(self, length: int | None = None) -> int:
        return self.backbone.flops_per_token(length or self.architecture.context) + self.head.flops_per_token()

    def accelerate(self, hardware: Hardware) -> None:
        for_training(self, hardware)
        self.backbone.accelerate(hardware.attention, hardware.compile)
        if hardware.compile:
            self.head.compile(dynamic=False)
