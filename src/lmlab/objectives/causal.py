"""Causal language modelling: predict each token from those before it.

Shapes: B windows, T positions.
"""

from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn

from lmlab.errors import LmlabError
from lmlab.hardware import Hardware
from lmlab.models.backbone import Architecture
from lmlab.nn.layout import Layout
from lmlab.nn.vocabulary import VocabularyHead

_HEAD_GAIN = 8.3  # over the width: the first logits are as sharp at any size


@dataclass
class CausalBatch:
    inputs: Tensor  # (B, T)
    targets: Tensor  # (B, T): the token after each input

    @property
    def count(self) -> int:
        """The number of terms in the summed loss."""
        return self.targets.numel()

    def split(self, rows: int) -> list[Self]:
        return list(map(type(self), self.inputs.split(rows), self.targets.split(rows)))


class CausalModel(nn.Module):
    """A backbone under a vocabulary head."""

    def __init__(self, architecture: Architecture, vocabulary: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone = architecture.build(vocabulary)
        if self.backbone.direction != "causal":
            raise LmlabError(f"task=clm needs a model that reads left to right, and {architecture.kind} does not")
        table = self.backbone.embedding.weight
        assert isinstance(table, nn.Parameter)
        # A head of its own starts as a faint copy of the embeddings: to copy a token's vector is to predict it.
        self.head = VocabularyHead(
            table if architecture.tied else nn.Parameter(table.detach() * _HEAD_GAIN / architecture.width)
        )

    def forward(self, batch: CausalBatch) -> Tensor:
        """The summed loss."""
        rows, length = batch.inputs.shape
        hidden = self.backbone(batch.inputs.flatten(), Layout.of([length] * rows, batch.inputs.device)).hidden
        return self.head.loss(hidden, batch.targets.flatten())

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def flops_per_token(self) -> int:
        return self.backbone.flops_per_token() + 6 * self.head.weight.numel()

    def accelerate(self, hardware: Hardware) -> None:
        self.backbone.accelerate(hardware.attention, hardware.compile)
        if hardware.compile:
            self.head.compile(dynamic=False)
