"""Sequence-to-sequence learning (Sutskever et al., 2014): predict each token of a target from the source and the
tokens before it. Translation and denoising differ only in where the pairs come from.

Shapes: P places that have a target, D features.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from lmlab.hardware import Hardware
from lmlab.models.backbone import EncoderDecoder
from lmlab.nn.layout import Tokens, joined, lay_out
from lmlab.objectives.batch import PlainBatch
from lmlab.objectives.network import Network, VocabularyNetwork


@dataclass
class PairBatch(PlainBatch):
    by_row = ("sources", "targets")

    sources: Sequence[Tokens]  # in their frames
    targets: Sequence[Tokens]  # each with its end token
    opening: Sequence[int]
    tokens: int = 0  # of the data

    @property
    def count(self) -> int:
        return sum(map(len, self.targets))


class PairModel(VocabularyNetwork):
    direction = "encoder_decoder"
    backbone: EncoderDecoder
    smoothing = 0.0  # the share of each target that is spread over the vocabulary

    def forward(self, batch: PairBatch) -> Tensor:
        """The summed loss."""
        hidden, targets = self.states(batch)
        loss = self.head.loss(hidden, targets)
        return loss + self.smoothing * self.head.smoothing(hidden, targets) if self.smoothing else loss

    def states(self, batch: PairBatch) -> tuple[Tensor, Tensor]:
        """The decoder's states (P, D), and the token that each is to predict (P,)."""
        backbone, device, given = self.backbone, self.backbone.device, len(batch.opening) - 1
        parts: list[Any] = [(batch.opening, target[:-1]) for target in batch.targets]
        inputs, layout = lay_out(list(map(np.concatenate, parts)), device)
        hidden = backbone.decode(
            inputs, layout, backbone.remember(*lay_out(batch.sources, device)), layout, None
        ).hidden
        if given:
            hidden = hidden[layout.unpad(layout.positions)[:, 0] >= given]
        return hidden, joined(batch.targets, device)

    def flops_per_token(self, length: int | None = None) -> int:
        """A token passes through only one of the two halves."""
        return super().flops_per_token(length) // 2

    def accelerate(self, hardware: Hardware) -> None:
        Network.accelerate(self, hardware)
