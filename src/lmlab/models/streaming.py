"""What networks with a state of fixed size share. They read texts of any length, a stretch at a time.

Shapes: B sequences, S numbers of state.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import msgspec
import torch
from torch import Tensor

from lmlab.models.backbone import Architecture, Backbone, Direction
from lmlab.nn.layout import Layout
from lmlab.nn.vocabulary import VocabularyHead
from lmlab.specs import Count, Fraction


@dataclass
class Carry:
    values: Tensor | None  # (B, S). A text starts from zeros, for which None stands.

    def select(self, rows: Tensor) -> Self:
        return type(self)(None if self.values is None else self.values[rows])

    def overwrite(self, rows: Tensor, other: Self) -> None:
        assert self.values is not None and other.values is not None
        self.values[rows] = other.values


class StreamingSpec(Architecture, frozen=True):
    """Here `context` is only the length of a training stretch: gradients stop at its start, but the state goes on."""

    embedding: Count
    dropout: Fraction
    samples: Annotated[int, msgspec.Meta(ge=0)]  # words that stand in for a large vocabulary in training; 0: never

    @property
    def limit(self) -> None:
        return None

    def head(self, backbone: Backbone, vocabulary: int) -> VocabularyHead:
        return VocabularyHead(self.head_weight(backbone), bias=True, samples=self.samples)


class Streaming(Backbone):
    direction: Direction = "causal"
    carried: int

    def empty_state(self) -> Carry:
        return Carry(None)

    def _before(self, state: Carry | None, layout: Layout) -> Tensor:  # (B, S)
        if state is None or state.values is None:
            return torch.zeros(layout.rows, self.carried, device=self.device)
        return state.values

    def _lengths(self, state: Carry | None, layout: Layout) -> Tensor | None:
        """If rows are padded, and their final state is wanted."""
        return None if state is None or layout.slots is None else layout.lengths().cpu()
