"""The neural probabilistic language model (Bengio et al., 2003, equation 1).

With x the embeddings of the last n - 1 tokens, the logits are y = b + W x + U tanh(d + H x). This module gives
tanh(d + H x), and beside it x if there are direct connections; the vocabulary head holds U, W and b. Unlike an n-gram
model's counts, what it learns of one word carries over to all whose embeddings are near.

Shapes: N tokens, B sequences, T positions, E features of an embedding.
"""

from typing import Annotated, Literal

import msgspec
import torch
from torch import Tensor, nn

from lmlab.errors import LmlabError
from lmlab.models.backbone import ARCHITECTURES, Output
from lmlab.models.streaming import Carry, Streaming, StreamingSpec
from lmlab.nn.layout import Layout

_TABLE, _HIDDEN = 0.5, 0.3  # the spread of the first weights; H's over the root of its inputs' number


@ARCHITECTURES.register("nnlm")
class NnlmSpec(StreamingSpec, frozen=True):
    order: Annotated[int, msgspec.Meta(ge=2)]
    combine: Literal["concat", "sum"]  # A sum forgets the order of the tokens.
    direct: bool

    def __post_init__(self) -> None:
        if self.tied and (self.direct or self.width != self.embedding):
            raise LmlabError("model.tied=true needs model.width equal to model.embedding, and model.direct=false")

    def build(self, vocabulary: int) -> "Nnlm":
        return Nnlm(self, vocabulary)


class Nnlm(Streaming):
    """Its state is the embeddings of the last n - 2 tokens."""

    def __init__(self, spec: NnlmSpec, vocabulary: int) -> None:
        super().__init__()
        inputs = spec.embedding * (spec.order - 1 if spec.combine == "concat" else 1)
        self.spec, self.width = spec, spec.width + inputs * spec.direct
        self.carried = (spec.order - 2) * spec.embedding
        self.embedding = nn.Embedding(vocabulary, spec.embedding)
        self.hidden = nn.Linear(inputs, spec.width)
        self.dropout = nn.Dropout(spec.dropout)
        nn.init.normal_(self.embedding.weight, std=_TABLE)
        nn.init.normal_(self.hidden.weight, std=_HIDDEN * inputs**-0.5)
        nn.init.zeros_(self.hidden.bias)

    def forward(self, tokens: Tensor, layout: Layout, state: Carry | None = None, *, trace: bool = False) -> Output:
        spec, embedded = self.spec, self.embedding(tokens)
        before = self._before(state, layout).view(layout.rows, spec.order - 2, spec.embedding)
        text = torch.cat([before, layout.pad(embedded)], 1)  # (B, n - 2 + T, E)
        recent = torch.stack([text[:, back : back + layout.columns] for back in range(spec.order - 1)], 2)
        x = layout.unpad(recent if spec.combine == "concat" else recent.sum(2))
        hidden = self.hidden(x).tanh()
        if state:
            state = Carry(recent[torch.arange(layout.rows), layout.lengths() - 1, 1:].flatten(1))
        features = torch.cat([hidden, x], 1) if spec.direct else hidden
        return Output(self.dropout(features), state, [embedded, hidden] if trace else None, None)

    def activations_per_token(self) -> int:
        return 4 * (self.spec.order * self.spec.embedding + self.width)
