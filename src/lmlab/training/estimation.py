"""Running an estimator: what `plan` and `fit` are to a network."""

import logging
import time
from dataclasses import dataclass

from lmlab.bundles.loading import save_estimate
from lmlab.data import Corpus
from lmlab.models.estimator import Estimator, Job
from lmlab.resources import describe_cpu
from lmlab.training.budget import Progress
from lmlab.training.folder import RunFolder

log = logging.getLogger("lmlab")


@dataclass(frozen=True)
class Estimation:
    estimator: Estimator
    corpus: Corpus
    seed: int
    threads: int
    rate: float
    epochs: float | None
    seconds: float | None

    @property
    def hardware(self) -> str:
        return describe_cpu(self.threads)

    def __str__(self) -> str:
        return f"Hardware: {self.hardware}"


def estimate(plan: Estimation, folder: RunFolder) -> tuple[Progress, int]:
    """Fit and save the model. Gives what that took, and the number of its parameters."""
    corpus, progress, start = plan.corpus, Progress(), time.perf_counter()

    def record(steps: int, tokens: int, rate: float, loss: float) -> None:
        progress.steps, progress.tokens, progress.seconds = steps, tokens, time.perf_counter() - start
        progress.losses.append(loss)
        progress.current_row(rate)
        log.info(f"Epoch {steps:,}, {progress.seconds:.0f} s: train loss {loss:.3f}")

    job = Job(corpus.train, corpus.tokenizer, plan.seed, plan.threads, plan.rate, plan.epochs, plan.seconds, record)
    model = plan.estimator.fit(job)
    progress.seconds = time.perf_counter() - start
    if not progress.history:  # It counted the corpus once.
        progress.steps, progress.tokens = 1, len(corpus.train.tokens) - 1
        progress.history.append({"step": progress.steps, "tokens": progress.tokens, "seconds": progress.seconds})
    save_estimate(folder.bundle, model, corpus.unit)
    return progress, model.parameters
