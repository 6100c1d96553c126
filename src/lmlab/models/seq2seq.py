"""The recurrent encoder-decoder. The encoder reads the source both ways, and leaves a state h_j at each token.

What the decoder learns of the source at step i is a context c_i:

    none     (Cho et al., 2014)       c_i is the encoder's last states, the same at every step
    bahdanau (Bahdanau et al., 2015)  c_i = sum_j softmax(e_i)_j h_j,  e_ij = v . tanh(W s_i + U h_j)
    dot      (Luong et al., 2015)     the same, with e_ij = W s_i . U h_j / sqrt(A)

As in Wu et al. (2016), s_i comes from the decoder's first layer and c_i goes to those above it. So no layer waits for
attention between its steps, and each runs as one fused loop.

Shapes: N tokens, B sequences, T target positions, S source positions, D features, A features of a query or key.
"""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from lmlab.errors import LmlabError
from lmlab.models.backbone import ARCHITECTURES, Architecture, Backbone, EncoderDecoder, Output, Sources
from lmlab.models.recurrent import CELLS, initialise_cell
from lmlab.models.streaming import Carry, Streaming
from lmlab.nn.dropout import Dropout
from lmlab.nn.layout import Layout
from lmlab.nn.recurrence import recur
from lmlab.nn.vocabulary import VocabularyHead
from lmlab.specs import Count, Fraction


@ARCHITECTURES.register("seq2seq")
class Seq2SeqSpec(Architecture, frozen=True):
    """The encoder has `layers`, each with half of the width for each direction. The decoder has one more."""

    writes_targets = True

    cell: Literal["lstm", "gru"]
    attention: Literal["none", "bahdanau", "dot"]
    layers: Count
    dropout: Fraction

    def __post_init__(self) -> None:
        if self.width % 2:
            raise LmlabError(f"model.width={self.width} can't be halved for the two directions. Choose an even number")

    @property
    def limit(self) -> None:
        return None

    def build(self, vocabulary: int) -> "Seq2Seq":
        return Seq2Seq(self, vocabulary)

    def head(self, backbone: Backbone, vocabulary: int) -> VocabularyHead:
        return VocabularyHead(self.head_weight(backbone), bias=True)


class Layer(nn.Module):
    def __init__(self, kind: str, inputs: int, width: int) -> None:
        super().__init__()
        self.cell, self.loop = CELLS[kind][0](inputs, width), CELLS[kind][1]
        self.width, self.carried = width, width * (1 + (kind == "lstm"))
        initialise_cell(self.cell)

    def forward(self, x: Tensor, layout: Layout, before: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs for `x` (N, D), and the state after them, which holds only if no row is padded."""
        before = torch.zeros(layout.rows, self.carried, device=x.device) if before is None else before
        weights, grid = list(self.cell.parameters()), layout.pad(x.float())
        output, after = recur(self.loop, weights, grid, before.split(self.width, 1), None)
        return layout.unpad(output), after


class Alignment(nn.Module):
    def __init__(self, width: int, additive: bool) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(width, width // 2, bias=False), nn.Linear(width, width // 2)
        self.v = nn.Parameter(torch.randn(width // 2) * (width // 2) ** -0.5) if additive else None

    def forward(self, states: Tensor, readers: Layout, keys: Tensor, padding: Tensor | None) -> Tensor:
        """The weights (B, T, S) that the decoder's states (N, D) give to the keys (B, S, A)."""
        queries = readers.pad(self.query(states))
        if self.v is None:
            scores = queries @ keys.mT * keys.shape[2] ** -0.5
        else:
            scores = (queries[:, :, None] + keys[:, None]).tanh_() @ self.v
        return (scores if padding is None else scores + padding[:, 0]).softmax(2)


class Seq2Seq(Streaming, EncoderDecoder):
    direction = "encoder_decoder"

    def __init__(self, spec: Seq2SeqSpec, vocabulary: int) -> None:
        super().__init__()
        self.spec, self.width, width = spec, spec.width, spec.width
        self.embedding = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.embedding.weight, std=0.5 * width**-0.5)
        self.forwards, self.backwards = (
            nn.ModuleList(Layer(spec.cell, width, width // 2) for _ in range(spec.layers)) for _ in range(2)
        )
        self.encoder_norm = nn.LayerNorm(width)
        layers = [Layer(spec.cell, inputs, width) for inputs in [width] + [2 * width] * spec.layers]
        self.decoder: Any = nn.ModuleList(layers)
        self.bridge = nn.Linear(width, sum(layer.carried for layer in layers))
        self.alignment = None if spec.attention == "none" else Alignment(width, spec.attention == "bahdanau")
        self.out, self.norm = nn.Linear(2 * width, width), nn.LayerNorm(width)
        self.dropout = Dropout(spec.dropout)

    def forward(self, tokens: Tensor, layout: Layout, state: Any = None, *, trace: bool = False) -> Output:
        mirror, layers = layout.mirror(), [self._embed(tokens)]
        for index, (ahead, back) in enumerate(zip(self.forwards, self.backwards, strict=True)):
            x = layers[-1]
            both = torch.cat(
                [ahead(x, layout)[0], back(x.index_select(0, mirror), layout)[0].index_select(0, mirror)], 1
            )
            layers.append(x + self.dropout(both) if index else self.dropout(both))
        return Output(self.encoder_norm(layers[-1]), None, layers if trace else None, None)

    def remember(self, tokens: Tensor, layout: Layout) -> Sources:
        states, ends = self(tokens, layout).hidden, layout.lengths().cumsum(0)
        ahead, back = states.chunk(2, 1)
        last = torch.cat([ahead[ends - 1], back[ends - layout.lengths()]], 1)  # (B, D)
        if self.alignment is None:
            return Sources([(last,)], None)
        return Sources.of([(last, layout.pad(self.alignment.key(states)), layout.pad(states))], layout)

    def decode(
        self,
        tokens: Tensor,
        layout: Layout,
        sources: Sources,
        readers: Layout,
        state: Carry | None,
        *,
        trace: bool = False,
    ) -> Output:
        [(last, *attended)] = sources.layers
        start = self.bridge(last).float().tanh() if state is None or state.values is None else state.values
        before = start.split([layer.carried for layer in self.decoder], 1)
        x, after = self.decoder[0](self._embed(tokens), layout, before[0])
        alignment, afters = [], [after]
        if self.alignment is None:
            context = readers.unpad(last[:, None].expand(-1, readers.columns, -1))
        else:
            keys, states = attended
            weights = self.alignment(x, readers, keys, sources.padding)
            context, alignment = readers.unpad(weights @ states), [weights[:, None]]
        for layer, own in zip(self.decoder[1:], before[1:], strict=True):
            output, after = layer(torch.cat([self.dropout(x), context], 1), layout, own)
            x = x + output
            afters.append(after)
        hidden = self.norm(self.out(self.dropout(torch.cat([x, context], 1))).float())
        return Output(hidden, state and Carry(torch.cat(afters, 1)), None, None, alignment if trace else None)

    def _embed(self, tokens: Tensor) -> Tensor:
        return self.dropout(self.embedding(tokens) * self.width**0.5)

    def activations_per_token(self) -> int:
        additive = self.spec.context * self.width // 4 * (self.spec.attention == "bahdanau")
        return 32 * (1 + 2 * self.spec.layers) * self.width + additive
