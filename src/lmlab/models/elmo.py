"""ELMo's biLM (Peters et al., 2018): two LSTM language models, one for each direction, on words read by their spelling.

The two never meet before the output, so the forward half of a token's state knows only the text up to it, and the
backward half only the text from it on. A task mixes the layers with weights of its own: see nn/scalar_mix.

Shapes: N tokens, B sequences, T positions, H cells, P features of one direction.
"""

import warnings
from typing import Annotated, ClassVar, cast

import msgspec
import torch
from torch import Tensor, nn

from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.models.backbone import ARCHITECTURES, Backbone, Output
from lmlab.models.streaming import Carry, Streaming, StreamingSpec
from lmlab.nn.characters import CharacterCNN
from lmlab.nn.dropout import Dropout
from lmlab.nn.layout import Layout
from lmlab.nn.recurrence import recur
from lmlab.nn.vocabulary import VocabularyHead
from lmlab.specs import Count

warnings.filterwarnings("ignore", "LSTM with projections is not supported with oneDNN")

_FOLDED = 4  # the most cells to a feature at which the fused loop repays its larger product


@ARCHITECTURES.register("elmo")
class ElmoSpec(StreamingSpec, frozen=True):
    """`width` is the number of an LSTM's cells, and `embedding` the size of its projection and of a word's vector."""

    spells: ClassVar[bool] = True

    layers: Count
    characters: Count  # the size of a byte's vector
    filters: Annotated[tuple[Count, ...], msgspec.Meta(min_length=1)]  # how many of each width, from one byte on
    highways: Annotated[int, msgspec.Meta(ge=0)]

    def __post_init__(self) -> None:
        if self.tied:
            raise LmlabError("model.tied=true needs an embedding table, and ELMo has none. Leave it out")

    def build(self, vocabulary: int) -> "Elmo":
        return Elmo(self)

    def head(self, backbone: Backbone, vocabulary: int) -> VocabularyHead:
        """Both directions share it."""
        weight = torch.empty(vocabulary, self.embedding).normal_(std=1 / self.embedding)
        return _ListedWords(nn.Parameter(weight), bias=True, samples=self.samples)


class _ListedWords(VocabularyHead):
    """Any word can be read, but only those on the list can be predicted. The rest are the unknown word, id 0."""

    def log_probabilities(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return super().log_probabilities(hidden, targets * (targets < len(self.weight)))

    def loss(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return super().loss(hidden, targets * (targets < len(self.weight)))


class ProjectedLSTM(nn.Module):
    """An LSTM whose output is projected to fewer features before it is fed back (Sak et al., 2014).

    A CPU's fused loop has no projection. But U (P h) is (U P) h, so a plain LSTM with that product computes the same.
    """

    def __init__(self, cells: int, features: int) -> None:
        super().__init__()
        self.input = nn.Parameter(torch.empty(4 * cells, features).normal_(std=features**-0.5))
        self.recurrent = nn.Parameter(torch.empty(4 * cells, features).normal_(std=0.5 * features**-0.5))
        self.projection = nn.Parameter(torch.empty(features, cells).normal_(std=cells**-0.5))
        self.bias = nn.Parameter(torch.zeros(4 * cells))
        self.bias.data[cells : 2 * cells] = 1  # the forget gate: start by remembering
        self.folded = cells <= _FOLDED * features
        self.state = [cells if self.folded else features, cells]

    def forward(self, x: Tensor, before: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:  # (B, T, P)
        biases, start = (self.bias, torch.zeros_like(self.bias)), before.split_with_sizes(self.state, 1)
        if not self.folded:
            return recur(torch.lstm, [self.input, self.recurrent, *biases, self.projection], x, start, lengths)
        output, after = recur(
            torch.lstm, [self.input, (self.recurrent @ self.projection).float(), *biases], x, start, lengths
        )
        return (output @ self.projection.T).float(), after


class Stack(nn.Module):
    """The LSTMs of one direction. Layers after the first add to their input."""

    def __init__(self, spec: ElmoSpec) -> None:
        super().__init__()
        self.cells = nn.ModuleList(ProjectedLSTM(spec.width, spec.embedding) for _ in range(spec.layers))
        self.dropout = Dropout(spec.dropout)

    def forward(self, x: Tensor, layout: Layout, before: Tensor, lengths: Tensor | None) -> tuple[list[Tensor], Tensor]:
        """Each layer's output (N, P) for `x` (N, P), and the state after."""
        layers: list[Tensor] = []
        after, x = [], layout.pad(x)
        for cell, start in zip(self.cells, before.chunk(len(self.cells), 1), strict=True):
            output, last = cell(self.dropout(x), start, lengths)
            x = output + x if layers else output
            layers.append(layout.unpad(x))
            after.append(last)
        return layers, torch.cat(after, 1)


class Elmo(Streaming):
    direction = "two_way"
    embedding: CharacterCNN

    def __init__(self, spec: ElmoSpec) -> None:
        super().__init__()
        self.spec, self.width = spec, 2 * spec.embedding
        self.embedding = CharacterCNN(spec.characters, spec.filters, spec.highways, spec.embedding)
        self.forwards, self.backwards = Stack(spec), Stack(spec)
        self.carried = spec.layers * sum(cast(ProjectedLSTM, self.forwards.cells[0]).state)

    def bind(self, tokenizer: Tokenizer) -> None:
        self.embedding.bind(tokenizer)

    def forward(self, tokens: Tensor, layout: Layout, state: Carry | None = None, *, trace: bool = False) -> Output:
        """Both directions start afresh, side by side (N, 2P). Only the forward one can go on from a `state` (N, P)."""
        x, before = self.embedding(tokens), self._before(state, layout)
        ahead, after = self.forwards(x, layout, before, self._lengths(state, layout))
        if state is not None:
            return Output(ahead[-1], Carry(after), [x, *ahead] if trace else None, None)
        mirror = layout.mirror()
        back, _ = self.backwards(x.index_select(0, mirror), layout, before, None)
        layers = [
            torch.cat([one, other.index_select(0, mirror)], 1)
            for one, other in zip(ahead, back, strict=True)
            if trace or one is ahead[-1]
        ]
        return Output(layers[-1], None, [x.repeat(1, 2), *layers] if trace else None, None)

    def activations_per_token(self) -> int:
        return 16 * sum(self.spec.filters) + 64 * self.spec.layers * self.spec.width
