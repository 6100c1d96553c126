"""How well a model predicts a text: per token, per word and per byte.

All measures divide one total log-probability by a different count. Only the count of tokens depends on the tokenizer,
so word perplexity and bits per byte compare models that perplexity can't.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from lmlab.interfaces import LanguageModel

if TYPE_CHECKING:
    from lmlab.data import TokenStore

METRICS = ("loss", "perplexity", "word_perplexity", "bits_per_byte", "oov_rate")


@dataclass(frozen=True)
class Likelihood:
    """Sums over the scored tokens of a text. A measure whose count is zero is NaN."""

    logprob: float  # in nats
    tokens: int
    words: int  # each end token counts as one, as in WikiText's figures
    bytes: int
    unknown: int
    zero_probability: int

    @classmethod
    def of(
        cls, targets: NDArray[np.integer], logprobs: NDArray[np.float32], *, words: int, bytes: int, unk: int | None
    ) -> Self:
        return cls(
            logprob=float(logprobs.sum(dtype=np.float64)),
            tokens=len(targets),
            words=words,
            bytes=bytes,
            unknown=0 if unk is None else int(np.count_nonzero(targets == unk)),
            zero_probability=int(np.count_nonzero(np.isneginf(logprobs))),
        )

    @property
    def log10prob(self) -> float:
        return self.logprob / math.log(10)

    @property
    def loss(self) -> float:
        return _ratio(-self.logprob, self.tokens)

    @property
    def perplexity(self) -> float:
        return _exp(self.loss)

    @property
    def word_perplexity(self) -> float:
        return _exp(_ratio(-self.logprob, self.words))

    @property
    def bits_per_byte(self) -> float:
        return _ratio(-self.logprob / math.log(2), self.bytes)

    @property
    def oov_rate(self) -> float:
        return _ratio(self.unknown, self.tokens)

    @property
    def zero_probability_rate(self) -> float:
        """The share of tokens that the model rules out. One is enough to make every perplexity infinite."""
        return _ratio(self.zero_probability, self.tokens)

    def metrics(self) -> dict[str, float]:
        """The measures that a run reports."""
        return {name: getattr(self, name) for name in METRICS}


def evaluate_store(model: LanguageModel, store: TokenStore, unk: int | None) -> dict[str, float]:
    """The metrics of a split, read as one sequence: context runs across end tokens, as it does in training."""
    [logprobs] = model.score([store.tokens])
    total = Likelihood.of(store.tokens[1:], logprobs, words=store.words + store.documents, bytes=store.bytes, unk=unk)
    return total.metrics()


def _ratio(total: float, count: int) -> float:
    return total / count if count else math.nan


def _exp(value: float) -> float:
    # Text without spaces has thousands of nats a "word".
    try:
        return math.exp(value)
    except OverflowError:
        return math.inf
