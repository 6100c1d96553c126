"""Recurrent language models (Mikolov et al., 2010), with one of three cells. With x the input and h the last output:

    rnn  (Elman, 1990)                    h' = tanh(W x + U h)
    lstm (Hochreiter & Schmidhuber, 1997) c' = f * c + i * tanh(W x + U h),  h' = o * tanh(c')
    gru  (Cho et al., 2014)               h' = z * h + (1 - z) * tanh(W x + r * U h)

Each gate (f, i, o, z, r) is a sigmoid of x and h with weights of its own. Where f or z is near one the state is copied,
and so is its gradient: that is how these two remember what the plain cell can't. The loop over time is PyTorch's.

Shapes: N tokens, B sequences, T positions, D features, H units.
"""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lmlab.models.backbone import ARCHITECTURES, Output
from lmlab.models.streaming import Carry, Streaming, StreamingSpec
from lmlab.nn.layout import Layout
from lmlab.nn.recurrence import recur
from lmlab.specs import Count, Fraction

CELLS: dict[str, tuple[Any, Any]] = {
    "rnn": (nn.RNN, torch.rnn_tanh),
    "lstm": (nn.LSTM, torch.lstm),
    "gru": (nn.GRU, torch.gru),
}
# The spread of the first weights: of the table, and of the others over the root of their inputs' number.
_TABLE, _INPUT, _RECURRENT, _PROJECTION = 0.1, 0.25, 0.8, 0.5
_INPUT_GAIN = 3  # on the embeddings, so that one table has the right size both as the input and as a tied head


@ARCHITECTURES.register("recurrent")
class RecurrentSpec(StreamingSpec, frozen=True):
    cell: Literal["rnn", "lstm", "gru"]
    layers: Count
    input_dropout: Fraction
    weight_drop: Fraction

    def build(self, vocabulary: int) -> "Recurrent":
        return Recurrent(self, vocabulary)


class Recurrent(Streaming):
    """Layers after the first add to their input. The last is projected to the embeddings' width, if that differs."""

    def __init__(self, spec: RecurrentSpec, vocabulary: int) -> None:
        super().__init__()
        self.spec, self.width = spec, spec.embedding
        self.carried = spec.layers * (1 + (spec.cell == "lstm")) * spec.width
        self.embedding = nn.Embedding(vocabulary, spec.embedding)
        inputs = [spec.embedding] + [spec.width] * (spec.layers - 1)
        self.cells = nn.ModuleList(CELLS[spec.cell][0](width, spec.width) for width in inputs)
        self.projection = nn.Linear(spec.width, self.width, bias=False) if spec.width != self.width else nn.Identity()
        self._initialise()

    def forward(self, tokens: Tensor, layout: Layout, state: Carry | None = None, *, trace: bool = False) -> Output:
        spec = self.spec
        lengths = self._lengths(state, layout)
        x = self._drop(layout.pad(self.embedding(tokens)) * _INPUT_GAIN, spec.input_dropout)
        layers, after = [x], []
        for index, before in enumerate(self._before(state, layout).chunk(spec.layers, 1)):
            output, last = self._run(self.cells[index], x, before, lengths)
            output = self._drop(output, spec.dropout)
            x = output + x if index else output
            layers.append(x)
            after.append(last)
        return Output(
            self.projection(layout.unpad(x)),
            state and Carry(torch.cat(after, 1)),
            list(map(layout.unpad, layers)) if trace else None,
            None,
        )

    def activations_per_token(self) -> int:
        return 4 * self.spec.embedding + 32 * self.spec.layers * self.spec.width

    def _drop(self, x: Tensor, share: float) -> Tensor:  # (B, T, D)
        """Variational dropout (Gal & Ghahramani, 2016): a sequence loses the same features at every position."""
        return x * F.dropout(torch.ones_like(x[:, :1]), share) if self.training and share else x

    def _run(self, cell: nn.Module, x: Tensor, before: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
        """One layer's outputs (B, T, H), and its state after each row's last token."""
        loop, (input_weight, recurrent_weight, *biases) = CELLS[self.spec.cell][1], cell.parameters()
        # Weight drop (Merity et al., 2018): dropout on U itself, which leaves the fused loop as it is.
        weights = [input_weight, F.dropout(recurrent_weight, self.spec.weight_drop, self.training), *biases]
        return recur(loop, weights, x, before.split(self.spec.width, 1), lengths)

    @torch.no_grad()
    def _initialise(self) -> None:
        width = self.spec.width
        self.embedding.weight.normal_(std=_TABLE)
        for cell in self.cells:
            initialise_cell(cell)
        for weight in self.projection.parameters():
            weight.normal_(std=_PROJECTION * width**-0.5)


@torch.no_grad()
def initialise_cell(cell: nn.Module) -> None:
    input_weight, recurrent_weight, bias, second_bias = cell.parameters()
    width = recurrent_weight.shape[1]
    input_weight.normal_(std=_INPUT * input_weight.shape[1] ** -0.5)
    recurrent_weight.normal_(std=_RECURRENT * width**-0.5)
    second_bias.zero_()
    bias.zero_()[width : 2 * width] = 1  # The second gate is f or z: start by remembering.
