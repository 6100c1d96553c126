"""Learning from answers: to imitate them (Ouyang et al., 2022, section 3.5), and to prefer one to another, by a reward
model (Bradley and Terry, 1952) or directly (Rafailov et al., 2023).

Sequences travel without padding, none attends to another, and only the answers' tokens pass through the head.

Shapes: B sequences, P tokens of answers, D features.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from lmlab.hardware import Hardware
from lmlab.nn.layout import lay_out
from lmlab.objectives.batch import ListBatch
from lmlab.objectives.causal import CausalModel
from lmlab.objectives.network import Network
from lmlab.objectives.rows import Row
from lmlab.objectives.task_model import TaskModel
from lmlab.text.chat import Turns


@dataclass(slots=True)
class Ranked:
    """Two answers to one prompt."""

    chosen: Turns
    rejected: Turns
    reference: float = 0.0  # by how much the reference model finds the chosen one likelier, in nats


def answer_states(network: Network, rows: Sequence[Turns]) -> tuple[Tensor, Tensor]:
    """The state before each token of the answers (P, D), and those tokens (P,)."""
    device = network.backbone.device
    tokens, layout = lay_out([row.ids[:-1] for row in rows], device)
    targets = torch.tensor([row.ids[place] for row in rows for place in row.answers], device=device)
    return network.backbone.encode(tokens, layout, layout.flat([row.answers for row in rows]) - 1), targets


def log_probabilities(network: CausalModel, rows: Sequence[Turns]) -> tuple[Tensor, ...]:
    """Of each row's answer, token by token."""
    return network.head.log_probabilities(*answer_states(network, rows)).split([len(row.answers) for row in rows])


def margins(network: CausalModel, pairs: Sequence[Ranked]) -> Tensor:  # (B,)
    """By how much it finds each chosen answer likelier than the rejected one."""
    totals = torch.stack([scores.sum() for scores in log_probabilities(network, both_answers(pairs))])
    return totals[::2] - totals[1::2]


class Assistant(CausalModel):
    """Its batches have a new shape in every step."""

    def accelerate(self, hardware: Hardware) -> None:
        Network.accelerate(self, hardware)


class Imitating(Assistant):
    def forward(self, batch: ListBatch[Turns]) -> Tensor:  # type: ignore[override]
        """The summed loss."""
        return self.head.loss(*answer_states(self, batch.rows))


class Preferring(Assistant):
    """DPO: beta * log(policy / reference) stands in for a reward model."""

    beta = 0.1

    def forward(self, batch: ListBatch[Ranked]) -> Tensor:  # type: ignore[override]
        """The summed loss."""
        reference = torch.tensor([pair.reference for pair in batch.rows], device=self.backbone.device)
        return preference_loss(self.beta * (margins(self, batch.rows) - reference))


class Rewarding(TaskModel):
    centring = 0.0  # the weight of a penalty that keeps rewards near zero, as their differences alone would not

    def forward(self, batch: ListBatch[Ranked]) -> Tensor:  # type: ignore[override]
        """The summed loss."""
        rows = [Row(0, one.ids, len(one.ids), self.objective.pooled(len(one.ids))) for one in both_answers(batch.rows)]
        chosen, rejected = self.logits(rows).view(-1, 2).unbind(1)
        return preference_loss(chosen - rejected) + self.centring * (chosen + rejected).square().sum()


def preference_loss(leads: Tensor) -> Tensor:
    """The chosen answer wins with the probability sigmoid(lead). Summed."""
    return -F.logsigmoid(leads).sum()


def both_answers(pairs: Sequence[Ranked]) -> list[Turns]:
    return [turns for pair in pairs for turns in (pair.chosen, pair.rejected)]
