"""Any backbone under the head of a task on labelled data.

Shapes: N tokens, P places at which the head gives outputs, D features, O outputs.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lmlab.hardware import recurrent_precision
from lmlab.models.backbone import Architecture, Backbone
from lmlab.nn.layout import Layout
from lmlab.nn.linear import Exact
from lmlab.nn.scalar_mix import ScalarMix
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.network import Network
from lmlab.objectives.objective import Objective
from lmlab.objectives.rows import Row, TaskBatch, lay_out_rows
from lmlab.objectives.spans import ExtractSpan
from lmlab.objectives.tagging import Tag
from lmlab.objectives.whole_text import Classify, Regress, Reward

OBJECTIVES: dict[str, type[Objective]] = {
    "classify": Classify,
    "similarity": Regress,
    "tag": Tag,
    "qa": ExtractSpan,
    "reward": Reward,
}
_SPREAD = 0.02  # of a new head's weights


class Head(nn.Module):
    def __init__(self, spec: HeadSpec, width: int) -> None:
        super().__init__()
        self.mix = ScalarMix(spec.mix) if spec.mix else None
        self.reader = nn.LSTM(width, spec.reader, batch_first=True, bidirectional=True) if spec.reader else None
        width = 2 * spec.reader or width
        self.dense = nn.Linear(width, width) if spec.dense else None
        self.activation = torch.relu if spec.dense == "relu" else torch.tanh
        self.dropout = nn.Dropout(spec.dropout)
        self.out = Exact(width, spec.outputs, spec.bias)
        for layer in filter(None, [self.dense, self.out]):
            nn.init.normal_(layer.weight, std=_SPREAD)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)

    def read(self, backbone: Backbone, tokens: Tensor, layout: Layout) -> Tensor:  # (N, D)
        """Mix the backbone's layers, and give each state its context on both sides."""
        hidden = self.mix(backbone(tokens, layout, trace=True).layers) if self.mix else backbone.encode(tokens, layout)
        if self.reader is None:
            return hidden
        packed = pack_padded_sequence(layout.pad(self.dropout(hidden.float())), torch.tensor(layout.sizes), True, False)
        with recurrent_precision(hidden.device):
            return layout.unpad(pad_packed_sequence(self.reader(packed)[0], True)[0])

    def forward(self, hidden: Tensor) -> Tensor:  # (P, D) -> (P, O)
        if self.dense is not None:
            hidden = self.activation(self.dense(hidden))
        return self.out(self.dropout(hidden))


class TaskModel(Network):
    def __init__(self, architecture: Architecture, vocabulary: int, spec: HeadSpec) -> None:
        super().__init__(architecture, vocabulary)
        self.spec, self.objective = spec, OBJECTIVES[spec.task](spec)
        self.head = Head(spec, self.backbone.width)

    def forward(self, batch: TaskBatch) -> Tensor:
        """The summed loss."""
        return self.objective.loss(self.logits(batch.rows), batch.rows)

    def logits(self, rows: Sequence[Row]) -> Tensor:  # (P, O)
        device = self.backbone.device
        tokens, layout = lay_out_rows(rows, device)
        wanted = None if rows[0].places is None else layout.flat([row.places or [] for row in rows])
        if self.head.reader is None and self.head.mix is None:
            hidden = self.backbone.encode(tokens, layout, wanted)
        else:
            hidden = self.head.read(self.backbone, tokens, layout)
            hidden = hidden if wanted is None else hidden[wanted]
        return self.head(layout.pad(hidden).sum(1) / layout.lengths()[:, None] if wanted is None else hidden)

    def flops_per_token(self, length: int) -> int:
        """As if all of the head ran on every token."""
        return self.backbone.flops_per_token(length) + 6 * sum(weight.numel() for weight in self.head.parameters())
