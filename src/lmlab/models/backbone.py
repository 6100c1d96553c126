"""What every network offers to the heads that sit on it, and how one is described and built.

Shapes: N tokens, D features, B sequences, H heads, T query positions, S key positions.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

import torch
from torch import Tensor, nn

from lmlab.errors import LmlabError
from lmlab.hardware import Kernel
from lmlab.interfaces import State, Tokenizer
from lmlab.models.estimator import ESTIMATORS
from lmlab.nn.layout import Layout
from lmlab.nn.vocabulary import VocabularyHead
from lmlab.specs import Count, Registry, Spec

_HEAD_GAIN = 8.3  # over the width: the first logits are as sharp at any size

# In which a network sees a token's context. "two_way" is left to right and right to left, each on its own.
Direction = Literal["none", "causal", "two_way", "bidirectional", "encoder_decoder"]


class Memory(State, Protocol):
    """A backbone's state."""

    def overwrite(self, rows: Tensor, other: Self) -> None:
        """Replace these rows by all those of `other`."""


@dataclass(frozen=True)
class Output:
    hidden: Tensor  # (N, D)
    state: Memory | None
    layers: list[Tensor] | None  # on request: the embeddings and each layer's output, all (N, D)
    attention: list[Tensor] | None  # on request: each layer's weights (B, H, T, S)
    alignment: list[Tensor] | None = None  # on request: the same of a decoder's attention to its source


class Backbone(nn.Module, ABC):
    """A new one sets `direction`, `embedding` and `width`, and defines `forward`."""

    direction: Direction
    embedding: Any  # a module from ids to vectors: a table, unless the architecture `spells`
    width: int  # of the hidden states that it gives
    kernels: tuple[Kernel, ...] = ()  # of attention, that it can run on
    carried: int | None = None  # the size of a sequence's state, if that is fixed, so that its context has no limit

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def matrices(self) -> list[nn.Parameter]:
        """The weights that multiply, as against those that are looked up."""
        tables = {module.weight for module in self.modules() if isinstance(module, nn.Embedding)}
        return [weight for weight in self.parameters() if weight.ndim >= 2 and weight not in tables]

    def bind(self, tokenizer: Tokenizer) -> None:
        """Learn what the ids stand for. Only a network that reads spellings needs to."""

    @abstractmethod
    def forward(self, tokens: Tensor, layout: Layout, state: Any = None, *, trace: bool = False) -> Output:
        """Read `tokens` (N,), going on from `state` if there is one. `trace` asks for all layers and weights."""

    def encode(self, tokens: Tensor, layout: Layout, wanted: Tensor | None = None) -> Tensor:
        """The hidden states of whole sequences: all (N, D), or those of the `wanted` tokens, which may cost less."""
        hidden = self(tokens, layout).hidden
        return hidden if wanted is None else hidden[wanted]

    def empty_state(self) -> Memory:
        """Only a network that writes text needs one."""
        raise LmlabError(f"{type(self).__name__} keeps no state. Give it empty_state, or make it a SimpleBackbone")

    def flops_per_token(self, length: int) -> int:
        """Of the matrix products in a forward and a backward pass, over sequences of this length."""
        return 6 * sum(matrix.numel() for matrix in self.matrices())

    def activations_per_token(self) -> int:
        """Roughly how many numbers a token leaves for the backward pass."""
        return self.width + 4 * sum(map(len, self.matrices()))

    def accelerate(self, attention: Kernel | None, compiled: bool) -> None:
        """Take the hardware's choices for training. The weights' names and meaning stay the same."""


@dataclass(frozen=True)
class Sources:
    """What an encoder hands to its decoder. Every tensor has a row for each source."""

    layers: list[tuple[Tensor, ...]]
    padding: Tensor | None  # (B, 1, 1, S): -inf past a source's end

    @classmethod
    def of(cls, layers: list[tuple[Tensor, ...]], layout: Layout) -> Self:
        if layout.slots is None:
            return cls(layers, None)
        return cls(layers, torch.where(layout.positions >= layout.lengths()[:, None, None, None], -torch.inf, 0.0))

    def select(self, rows: Tensor) -> Self:
        layers = [tuple(part.index_select(0, rows) for part in layer) for layer in self.layers]
        return type(self)(layers, None if self.padding is None else self.padding[rows])


class EncoderDecoder(Backbone):
    """As a plain backbone it is its encoder."""

    @abstractmethod
    def remember(self, tokens: Tensor, layout: Layout) -> Sources: ...

    @abstractmethod
    def decode(
        self, tokens: Tensor, layout: Layout, sources: Sources, readers: Layout, state: Any, *, trace: bool = False
    ) -> Output:
        """Read the targets so far. `readers` lays the same tokens out by source, since several beams may share one."""


class Architecture(Spec, frozen=True):
    """All that is needed to build a backbone again. Bundles store it, so a field's meaning never changes."""

    spells: ClassVar[bool] = False  # whether it reads a word by its characters, and so knows none as unknown
    writes_targets: ClassVar[bool] = False  # whether it is an encoder-decoder

    kind: str
    width: Count
    context: Count
    tied: bool  # whether the vocabulary head shares the embedding table

    def build(self, vocabulary: int) -> Backbone:
        raise LmlabError(f"model.kind={self.kind} builds nothing. Give {type(self).__name__} a method build")

    @property
    def limit(self) -> int | None:
        """The most tokens that it can read at once."""
        return self.context

    def head(self, backbone: Backbone, vocabulary: int) -> VocabularyHead:
        return VocabularyHead(self.head_weight(backbone), bias=backbone.direction == "bidirectional")

    def head_weight(self, backbone: Backbone) -> nn.Parameter:
        table = backbone.embedding.weight
        assert isinstance(table, nn.Parameter)
        if self.tied:
            return table
        if table.shape[1] != backbone.width:
            return nn.Parameter(torch.empty(len(table), backbone.width).normal_(std=1 / backbone.width))
        # A faint copy of the embeddings: to copy a token's vector is to predict it.
        return nn.Parameter(table.detach() * _HEAD_GAIN / backbone.width)


ARCHITECTURES: Registry[Architecture] = Registry("model.kind", Architecture, ("pretrained", *ESTIMATORS))
