"""A training job, checked and ready. Nothing here imports Lightning, so a mistake is reported without that wait."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from lmlab.bundles.stored import Stored
from lmlab.hardware import Hardware
from lmlab.objectives.causal import CausalBatch, CausalModel
from lmlab.objectives.rows import TaskBatch
from lmlab.objectives.task_model import TaskModel
from lmlab.training.budget import Budget
from lmlab.training.settings import OptimSpec, TrainerSpec

Batch = CausalBatch | TaskBatch

_VALIDATIONS = 5  # trainer.validations=auto: twice an epoch, and at most so many
_VAL_TOKENS, _VAL_SHARE = 24_576, 0.03  # trainer.val_tokens=auto: so many, or this share of the tokens trained on


class Course(ABC):
    """A network and what it is to learn: all that the training loop must know of a task."""

    network: CausalModel | TaskModel
    seed: int
    batch_size: int
    batch_tokens: float  # in the mean
    epoch_tokens: int
    length: int  # of a long sequence, for planning memory
    parameters: int  # of the model that is saved
    carried: int | None = None  # the size of the state that each row of a batch hands to the next batch

    def usual_rates(self, steps: int | None) -> dict[str, float]:
        """What `auto` stands for under optim, in a run of this length."""
        return {}

    @abstractmethod
    def batch(self, step: int) -> Batch:
        """A pure function of the data, the seed and the step."""

    @abstractmethod
    def validate(self, dtype: torch.dtype, tokens: int) -> dict[str, float] | None:
        """The metrics of a fixed sample of about so many tokens. None if there is no validation split."""

    @abstractmethod
    def stored(self) -> Stored:
        """The model as it now is."""


@dataclass(frozen=True)
class Plan:
    course: Course
    optim: OptimSpec
    budget: Budget
    trainer: TrainerSpec
    hardware: Hardware
    monitor: str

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
        share = f", of which {trained:,} are trained" if trained != course.parameters else ""
        epochs = f" (epochs: {self.epochs:.2g})" if self.epochs else ""
        return (
            f"Model: {course.parameters:,} parameters{share}\n"
            f"Budget: {self.budget}{epochs}, {course.batch_tokens:,.0f} tokens a step, rate {self.optim.lr:.2g}\n"
            f"Hardware: {self.hardware}"
        )
