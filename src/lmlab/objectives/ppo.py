"""Proximal policy optimisation (Schulman et al., 2017) of a language model (Ziegler et al., 2019).

Each token is an action. Its reward is minus its share of the KL divergence from the reference model, and for the last
token also the answer's score.

Shapes: P tokens of answers, D features.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lmlab.models.backbone import Architecture
from lmlab.nn.linear import Exact
from lmlab.objectives.answers import Assistant, answer_states
from lmlab.objectives.batch import ListBatch
from lmlab.text.chat import Turns


@dataclass(slots=True)
class Episode:
    """An answer, and for each of its tokens what was known when it was written."""

    turns: Turns
    log_probabilities: list[float]
    advantages: list[float]
    returns: list[float]


def advantages(rewards: Sequence[float], values: Sequence[float], trace: float) -> list[float]:
    """Generalised advantage estimation (Schulman et al., 2016, equation 16), without discounting."""
    found, ahead, later = [], 0.0, 0.0
    for reward, value in zip(reversed(rewards), reversed(values), strict=True):
        ahead, later = reward + later - value + trace * ahead, value
        found.append(ahead)
    return found[::-1]


class Policy(Assistant):
    clip = 0.2  # how far a token's probability may move from what it was, as a ratio
    value_weight = 0.1
    unsaved = ("value.",)

    def __init__(self, architecture: Architecture, vocabulary: int) -> None:
        super().__init__(architecture, vocabulary)
        self.value = Exact(self.backbone.width, 1)
        nn.init.zeros_(self.value.weight)
        nn.init.zeros_(self.value.bias)

    def judge(self, rows: Sequence[Turns]) -> tuple[Tensor, Tensor]:
        """Each token's log-probability (P,), and the value of the state before it (P,)."""
        hidden, targets = answer_states(self, rows)
        scaled = F.layer_norm(hidden.float(), hidden.shape[1:])  # so that one rate suits every backbone
        return self.head.log_probabilities(hidden, targets), self.value(scaled)[:, 0]

    def forward(self, batch: ListBatch[Episode]) -> Tensor:  # type: ignore[override]
        """The summed loss."""
        now, values = self.judge([episode.turns for episode in batch.rows])
        before, advantage, returns = (
            now.new_tensor(list(chain.from_iterable(getattr(episode, name) for episode in batch.rows)))
            for name in ("log_probabilities", "advantages", "returns")
        )
        ratio = (now - before).exp()
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - self.clip, 1 + self.clip) * advantage)
        return (self.value_weight / 2 * (values - returns).square() - gain).sum()
