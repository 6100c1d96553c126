"""How long to train, and how far a run has come."""

import math
from dataclasses import dataclass, field

from lmlab.errors import LmlabError
from lmlab.specs import Count, NonNegative, Positive, Spec


class DefaultBudget(Spec, frozen=True):
    tokens: Positive | None
    flops: Positive | None
    min_epochs: NonNegative
    max_epochs: Positive
    min_steps: Count


class BudgetSpec(Spec, frozen=True):
    steps: Count | None
    epochs: Positive | None
    tokens: Positive | None
    seconds: Positive | None
    flops: Positive | None
    default: DefaultBudget

    def resolve(self, batch_tokens: float, epoch_tokens: int, flops_per_token: int) -> "Budget":
        limits = [(self.steps, batch_tokens), (self.epochs, epoch_tokens), (self.tokens, 1)]
        tokens = [amount * unit for amount, unit in [*limits, (self.flops, 1 / flops_per_token)] if amount]
        if not tokens and not self.seconds:
            default = self.default
            most = [
                default.tokens,
                default.flops and default.flops / flops_per_token,
                default.max_epochs * epoch_tokens,
            ]
            tokens = [max(min(filter(None, most)), default.min_epochs * epoch_tokens, default.min_steps * batch_tokens)]
        return Budget(math.ceil(min(tokens) / batch_tokens - 1e-9) if tokens else None, self.seconds)

    def passes(self, epoch_tokens: int) -> float | None:
        """For an estimator, whose step is a pass over the corpus. None if only the clock ends its run."""
        if self.flops:
            raise LmlabError("budget.flops counts a network's arithmetic. For this model set budget.epochs or .seconds")
        limits = [limit for limit in (self.steps, self.epochs, self.tokens and self.tokens / epoch_tokens) if limit]
        if limits or self.seconds:
            return min(limits, default=None)
        return max(min((self.default.tokens or math.inf) / epoch_tokens, self.default.max_epochs), 1)


@dataclass
class Progress:
    """All that a checkpoint must hold beside weights and optimizer. A step is an optimizer step."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0  # in the training loop, compilation included, validation not
    first_step_seconds: float = 0.0
    losses: list[float] = field(default_factory=list)  # since the last row of the history
    history: list[dict[str, float]] = field(default_factory=list)
    validations: int = 0
    best: float | None = None  # the saved model's value of the monitored metric
    setbacks: int = 0  # validations since that one
    averaged: int = 0  # steps whose weights are in the average
    warm: bool = False  # whether the rate has finished rising
    closing: bool = False  # whether a step has prepared for the budget's end

    def current_row(self, rate: float) -> dict[str, float]:
        """The history's row for this step, added if it has none. Its loss is the mean since the row before."""
        if self.losses:
            row = {"step": self.steps, "tokens": self.tokens, "seconds": self.seconds, "lr": rate}
            self.history.append(row | {"train/loss": math.fsum(self.losses) / len(self.losses)})
            self.losses.clear()
        return self.history[-1]


@dataclass(frozen=True)
class Budget:
    """At least one of the two is set."""

    steps: int | None
    seconds: float | None

    def spent(self, progress: Progress, ahead: float = 0.0) -> float:
        """The share that is used, from 0 to 1, `ahead` steps from now."""
        shares = [(progress.steps + ahead) / self.steps] if self.steps else []
        if self.seconds:
            # Counted from the end of the first step, lest compilation use up the warm-up.
            start = progress.first_step_seconds
            late = progress.seconds >= self.seconds
            shares.append(1.0 if late else (progress.seconds - start) / (self.seconds - start))
        return min(1.0, max(shares))

    def marks_passed(self, progress: Progress, marks: int) -> int:
        """How many of `marks` evenly spaced points the run has reached. The last is its end."""
        return math.floor(self.spent(progress) * marks + 1e-9)

    def __str__(self) -> str:
        limits = [self.steps and f"{self.steps:,} steps", self.seconds and f"{self.seconds:g} seconds"]
        return " or ".join(limit for limit in limits if limit)
