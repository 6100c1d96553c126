"""A training job, checked and ready. Nothing here imports Lightning, so a mistake is reported without that wait."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lmlab.bundles.stored import Stored
from lmlab.hardware import Hardware
from lmlab.nn.adapters import plain_weights
from lmlab.objectives.batch import Batch
from lmlab.objectives.network import VocabularyNetwork
from lmlab.objectives.task_model import TaskModel
from lmlab.training.budget import Budget
from lmlab.training.ranks import Ranks
from lmlab.training.settings import OptimSpec, TrainerSpec

log = logging.getLogger("lmlab")

T = TypeVar("T")

LONG = 90  # the percentile of the examples' lengths that memory is planned for

_SHORT_RUN, _LEAST_SHARE = 600, 1 / 3  # Beyond so many steps the rate is lowered, down to this share.
_FEW_EPOCHS = 2
_VALIDATIONS = 5  # trainer.validations=auto: twice an epoch, and at most so many
_VAL_TOKENS, _VAL_SHARE = 24_576, 0.03  # trainer.val_tokens=auto: so many, or this share of the tokens trained on


def spread_sample(records: Sequence[T], count: int) -> list[T]:
    """Evenly spaced, and at least one."""
    count = min(len(records), max(1, count))
    return [records[index * len(records) // count] for index in range(count)]


class Course(ABC):
    """A network and what it is to learn: all that the training loop must know of a task."""

    network: VocabularyNetwork | TaskModel
    seed: int
    batch_size: int  # the rows that memory is planned for. Of shorter ones there may be more.
    batch_tokens: float  # in the mean
    epoch_tokens: int
    length: int  # of a long sequence, for planning memory
    parameters: int  # of the model that is saved
    carried: int | None = None  # the size of the state that each row of a batch hands to the next batch
    model: Stored  # all of the model that is saved, but for the network's weights
    rates: dict[str, float]  # what `auto` stands for under optim, in a short run
    continued = False  # whether its head knows the task already, so that the start is a model to beat
    dropless = False  # whether dropout would spoil its loss
    measures = False  # whether its figures need more than a bundle holds
    notes: Any = None  # plain data that later steps need, and so a checkpoint

    def usual_rates(self, steps: int | None) -> dict[str, float]:
        """Noisy steps carry weights as far as the rate times the root of their number, and pre-training should last."""
        share = max(_LEAST_SHARE, min(1.0, _SHORT_RUN / steps) ** 0.5) if steps and self.model.parent else 1.0
        return self.rates | {"lr": self.rates["lr"] * share}

    def stored(self) -> Stored:
        """The model as it now is."""
        return replace(self.model, weights=self.model.weights | plain_weights(self.network)).without(
            self.network.unsaved
        )

    def tell(self, notes: Mapping[str, int], oov_rate: float | None = None, limit: str | None = None) -> None:
        """What became of the training data. `limit` is the setting that would keep what the notes say was lost."""
        tokenizer, line = self.model.tokenizer, f"Tokens: {self.epoch_tokens:,} to train on"
        if oov_rate is not None:
            line += f", {oov_rate:.2%} of them unknown ({tokenizer.kind}, vocabulary {tokenizer.size:,})"
        log.info(line)
        for what, count in notes.items():
            if count:
                log.info(f"In the training data, {what}: {count:,}" + f". Raise {limit} to keep them" * bool(limit))

    def is_short(self, steps: int | None) -> bool:
        """Whether a run ends before it could learn its data by heart, so that dropout would only slow it."""
        return bool(steps and steps <= _SHORT_RUN and steps * self.batch_tokens <= _FEW_EPOCHS * self.epoch_tokens)

    @abstractmethod
    def batch(self, step: int) -> Batch:
        """A pure function of the data, the seed and the step."""

    def complete(self, batch: Batch, step: int, hardware: Hardware, ranks: Ranks) -> Batch:
        """With what only a network can add to it. All ranks ask."""
        return batch

    def measure(self, model: Stored, records: Sequence[Any], hardware: Hardware, final: bool) -> dict[str, float]:
        """The figures of this model on held-out records, if the course `measures`."""
        raise NotImplementedError

    def objection(self, metrics: dict[str, float]) -> str | None:
        """Why a model with these validation figures may not be saved."""
        return None

    @abstractmethod
    def validate(self, hardware: Hardware, tokens: int) -> dict[str, float] | None:
        """The metrics of a fixed sample of about so many tokens. None if there is no validation split."""


@dataclass(frozen=True)
class Plan:
    course: Course
    optim: OptimSpec
    budget: Budget
    trainer: TrainerSpec
    hardware: Hardware
    monitor: str
    ranks: Ranks

    @property
    def sharded(self) -> bool:
        return self.trainer.shards(self.ranks.count)

    @property
    def passes(self) -> int:
        """The micro-batches of a step, on each rank."""
        return -(-self.course.batch_size // (self.ranks.count * self.hardware.micro_batch))

    @property
    def epochs(self) -> float | None:
        """None if only the clock ends the run."""
        return self.budget.steps and self.budget.steps * self.course.batch_tokens / self.course.epoch_tokens

    @property
    def validations(self) -> int:
        """More would only let the sample's noise choose among models that are much alike."""
        if self.trainer.validations != "auto":
            return self.trainer.validations
        return min(_VALIDATIONS, max(1, round(2 * self.epochs))) if self.epochs else _VALIDATIONS

    @property
    def val_tokens(self) -> int:
        if self.trainer.val_tokens != "auto":
            return self.trainer.val_tokens
        return max(_VAL_TOKENS, round(_VAL_SHARE * (self.budget.steps or 0) * self.course.batch_tokens))

    def __str__(self) -> str:
        course = self.course
        trained = sum(weight.numel() for weight in course.network.parameters() if weight.requires_grad)
        share = f", of which {trained:,} are trained" if trained < course.parameters else ""
        share += "" if course.network.dropout else "; no dropout in the backbone"
        epochs = f" (epochs: {self.epochs:.2g})" if self.epochs else ""
        ranks = f"{self.ranks.count} ranks under {self.trainer.strategy}, each: " * (self.ranks.count > 1)
        return (
            f"Model: {course.parameters:,} parameters{share}\n"
            f"Budget: {self.budget}{epochs}, {course.batch_tokens:,.0f} tokens a step, rate {self.optim.lr:.2g}\n"
            f"Hardware: {ranks}{self.hardware}"
        )
