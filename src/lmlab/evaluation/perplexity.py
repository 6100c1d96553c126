"""How well a model predicts a text: per token, per word and per byte.

All measures divide one total log-probability by a different count. Only the count of tokens depends on the tokenizer,
so word perplexity and bits per byte compare models that perplexity can't.
"""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from lmlab.interfaces import LanguageModel, Tokenizer
from lmlab.text.measures import Sizes
from lmlab.text.spelling import as_listed

if TYPE_CHECKING:
    from lmlab.data import TokenStore

METRICS = ("loss", "perplexity", "word_perplexity", "bits_per_byte", "oov_rate")


@dataclass(frozen=True)
class Likelihood:
    """Sums over the scored tokens of a text, or arrays of them for many. A measure whose count is zero is NaN."""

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
        totals = cls.of_each(
            targets, logprobs, np.array([len(targets)]), words=np.array([words]), bytes=np.array([bytes]), unk=unk
        )
        return cls(*(column.item() for column in astuple(totals)))

    @classmethod
    def of_each(
        cls,
        targets: NDArray[np.integer],
        logprobs: NDArray[np.float32],
        lengths: Sizes,
        *,
        words: Sizes,
        bytes: Sizes,
        unk: int | None,
    ) -> Self:
        """Of texts that follow one another in `targets` and `logprobs`."""
        unknown = np.zeros_like(lengths) if unk is None else sums(targets == unk, lengths)
        columns: list[Any] = [
            sums(logprobs, lengths),
            lengths,
            words,
            bytes,
            unknown,
            sums(logprobs == -np.inf, lengths),
        ]
        return cls(*columns)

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
        """The measures that a run reports, and what is to blame if they are infinite."""
        names = [*METRICS, "zero_probability_rate"] if self.zero_probability else METRICS
        return {name: getattr(self, name) for name in names}


def evaluate_store(model: LanguageModel, store: TokenStore, tokenizer: Tokenizer) -> dict[str, float]:
    """The metrics of a split, read as one sequence: context runs across end tokens, as it does in training."""
    [logprobs] = model.score([store.tokens])
    targets, words = as_listed(store.tokens[1:], tokenizer), store.words + store.documents
    return Likelihood.of(targets, logprobs, words=words, bytes=store.bytes, unk=tokenizer.specials.unk).metrics()


def sums(values: NDArray[Any], lengths: Sizes) -> NDArray[Any]:
    """Of the consecutive runs of these lengths, in 64 bits."""
    totals = np.zeros(len(lengths), np.result_type(values, np.int64))
    if len(lengths) == 1:  # Unlike reduceat, this makes no 64-bit copy of a long text.
        totals[0] = values.sum(dtype=totals.dtype)
    else:
        totals[lengths > 0] = np.add.reduceat(values, (np.cumsum(lengths) - lengths)[lengths > 0], dtype=totals.dtype)
    return totals


def _ratio(total: float, count: int) -> float:
    return _plain(total / np.where(count, count, np.nan))


def _exp(value: float) -> float:
    with np.errstate(over="ignore"):  # Text without spaces has thousands of nats a "word".
        return _plain(np.exp(value))


def _plain(value: Any) -> Any:
    return value if value.ndim else float(value)
