"""BERT's objectives (Devlin et al., 2019, section 3.1): restore hidden tokens, and tell if one text follows another.

Only the hidden tokens have targets, so only they pass through the head, and through the last block after its attention.

Shapes: B sequences, T positions, P places that have a target, D features.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lmlab.data.masking import SHARE, Masked
from lmlab.models.backbone import Architecture
from lmlab.models.transformer import TransformerSpec
from lmlab.nn.feed_forward import ACTIVATIONS, Activation
from lmlab.nn.layout import Layout
from lmlab.nn.linear import Exact
from lmlab.objectives.batch import Batch
from lmlab.objectives.network import VocabularyNetwork


@dataclass
class MaskedBatch(Batch):
    by_row = ("inputs", "targets", "hidden", "segments", "foreign")

    inputs: Tensor  # (B, T)
    targets: Tensor  # (B, T): the tokens as they were
    hidden: Tensor  # (B, T): whether each is to be restored
    segments: Tensor | None = None  # (B, T): 1 in the second text
    foreign: Tensor | None = None  # (B,): 1 if that comes from another place
    tokens: int = 0  # of the corpus, so without the frames
    count: int = 0  # the terms in the summed loss of the whole batch
    pair_weight: float = 0.0  # of a pair's loss among those terms, so that the two means count alike

    @classmethod
    def of(cls, masked: Masked, tokens: int) -> Self:
        count = max(1, int(masked.hidden.sum()))
        batch = cls(*(None if part is None else torch.from_numpy(part) for part in masked))  # type: ignore[arg-type]
        return replace(batch, tokens=tokens, count=count, pair_weight=count / len(masked.inputs))


class Transform(nn.Module):
    """What BERT has between its last block and the vocabulary."""

    def __init__(self, width: int, activation: Activation = "gelu", eps: float = 1e-5) -> None:
        super().__init__()
        self.dense, self.activation = nn.Linear(width, width), ACTIVATIONS[activation]
        self.norm = nn.LayerNorm(width, eps)
        nn.init.zeros_(self.dense.bias)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.norm(self.activation(self.dense(hidden)).float())


class MaskedModel(VocabularyNetwork):
    direction = "bidirectional"

    def __init__(self, architecture: Architecture, vocabulary: int) -> None:
        super().__init__(architecture, vocabulary)
        own = (architecture.activation, architecture.norm_eps) if isinstance(architecture, TransformerSpec) else ()
        self.transform = Transform(self.backbone.width, *own)

    def add_pairs(self) -> None:
        """The head for next-sentence prediction. A classifier will start from its first layer."""
        self.pooler, self.follows = nn.Linear(self.backbone.width, self.backbone.width), Exact(self.backbone.width, 2)

    def forward(self, batch: MaskedBatch) -> Tensor:
        """The summed loss."""
        rows, length = batch.inputs.shape
        segments = None if batch.segments is None else batch.segments.flatten()
        layout = Layout.of([length] * rows, batch.inputs.device, segments=segments)
        places = batch.hidden.flatten().nonzero()[:, 0]
        firsts = torch.arange(rows * (batch.foreign is not None), device=places.device) * length
        states = self.backbone.encode(batch.inputs.flatten(), layout, torch.cat([places, firsts]))
        loss = self.head.loss(self.transform(states[: len(places)]), batch.targets.flatten()[places])
        if batch.foreign is None:
            return loss
        pairs = F.cross_entropy(self.follows(self.pooler(states[len(places) :]).tanh()), batch.foreign, reduction="sum")
        return loss + batch.pair_weight * pairs

    def head_flops(self) -> int:
        return round(SHARE * (super().head_flops() + 6 * self.transform.dense.weight.numel()))
