"""From tokens to tables in three passes over the orders: count, smooth, tabulate. In between, n-grams are on disk."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.models.ngram import smoothing
from lmlab.models.ngram.counting import Counts, count_ngrams
from lmlab.models.ngram.model import NgramModel, one_boundary
from lmlab.models.ngram.shelf import Shelf
from lmlab.models.ngram.tables import Floats, Ngrams, ngram_rows, unigram_rows
from lmlab.resources import free_memory
from lmlab.text.hash_table import Rows

if TYPE_CHECKING:
    from lmlab.models.estimator import Job
    from lmlab.models.ngram import NgramSpec

log = logging.getLogger("lmlab")

_MOST_TOKENS = 2**31 * 2 // 5 - 2**20  # Slots are 32-bit integers, and an n-gram may have 2.5 of them.
_BYTES_PER_TOKEN = 36
_BYTES_PER_NGRAM = 24  # of the largest order


def train(spec: NgramSpec, job: Job) -> NgramModel:
    tokenizer = job.tokenizer
    _check_size(len(job.train.tokens), tokenizer.size, spec.order)
    tokens = one_boundary(np.asarray(job.train.tokens), tokenizer.specials)
    counts = Shelf(count_ngrams(tokens, tokenizer.size, tokenizer.specials.eos, spec.order, job.threads))
    weighted = Shelf(_weigh(counts, spec, tokenizer, job.threads))
    del counts
    sizes = [len(ngrams.word) for ngrams in weighted]
    log.info(f"N-grams by order: {', '.join(f'{size:,}' for size in sizes)}")
    return NgramModel(spec, tokenizer, Shelf(_tabulate(weighted, job.threads)), sizes)


def needed_memory(tokens: int, vocabulary: int, order: int) -> int:
    """Bytes at the peak of training, if no n-gram of the highest order occurs twice unless it has to."""
    return _BYTES_PER_TOKEN * tokens + _BYTES_PER_NGRAM * min(tokens, vocabulary ** min(order, 32))


def _check_size(tokens: int, vocabulary: int, order: int) -> None:
    needed, free = needed_memory(tokens, vocabulary, order), free_memory()
    if tokens > _MOST_TOKENS:
        cause = f"An n-gram model counts at most {_MOST_TOKENS:,} tokens, and the training text has {tokens:,}"
    elif needed > free:
        cause = (
            f"Counting {tokens:,} tokens needs up to {needed / 1e9:.3g} GB, and {free / 1e9:.3g} GB of memory is free"
        )
    else:
        return
    share = min(_MOST_TOKENS / tokens, free / needed)
    raise LmlabError(f"{cause}. Read at most {int(100 * share) or 'under 1'}% of the text, with data.limit=SIZE")


def _weigh(counts: Sequence[Counts], spec: NgramSpec, tokenizer: Tokenizer, threads: int) -> Iterator[Ngrams]:
    """Each order, pruned. Its back-offs come from smoothing the next, so it is handed on one step late."""
    p = _uniform(tokenizer)
    possible = int(np.count_nonzero(p))
    kept = kept_contexts = np.ones(1, bool)

    def pruned(ngrams: Counts, gamma: Floats) -> Ngrams:
        with np.errstate(divide="ignore"):
            weighted = Ngrams(ngrams.context, ngrams.word, np.log(p), np.log(gamma, out=gamma))
        if kept.all():
            return weighted
        renumbered = np.cumsum(kept_contexts, dtype=np.int32) - 1
        return Ngrams(
            renumbered[ngrams.context[kept]], ngrams.word[kept], weighted.logprob[kept], weighted.backoff[kept]
        )

    for n, ngrams in enumerate(counts, 1):
        smoothed = _smooth(ngrams, counts[n] if n < spec.order else None, n, spec, possible)
        frequent = ngrams.occurrences > spec.threshold(n)
        if n == 1:
            frequent[[token for token in (tokenizer.specials.eos, tokenizer.specials.unk) if token is not None]] = True
        longer_p, gamma = smoothing.interpolate(ngrams, smoothed, frequent, p, threads)
        del ngrams, smoothed
        if n > 1:
            yield pruned(counts[n - 2], gamma)
        # A pruned word stays in the vocabulary, with its uniform share.
        p, kept_contexts, kept = longer_p, kept, frequent | (n == 1)
    yield pruned(counts[-1], np.ones_like(p))


def _smooth(ngrams: Counts, longer: Counts | None, n: int, spec: NgramSpec, vocabulary: int) -> smoothing.Smoothed:
    if spec.smoothing == "kneser_ney":
        return smoothing.kneser_ney(ngrams, longer, n)
    if spec.smoothing == "add_k":
        return smoothing.add_k(ngrams, longer, spec.k * vocabulary)
    return smoothing.Smoothed(ngrams.occurrences)


def _uniform(tokenizer: Tokenizer) -> Floats:
    """Over the tokens that can occur in a text."""
    possible = np.ones(tokenizer.size, np.float32)
    possible[[tokenizer.specials.bos, *tokenizer.unused]] = 0
    possible[tokenizer.specials.eos] = 1
    return (possible / np.count_nonzero(possible)).astype(np.float32)


def _tabulate(weighted: Sequence[Ngrams], threads: int) -> Iterator[Rows]:
    yield unigram_rows(weighted[0])
    slots = weighted[0].word
    for index in range(1, len(weighted)):
        slots = slots[weighted[index].context]
        rows, slots = ngram_rows(weighted[index]._replace(context=slots), index + 1, threads)
        yield rows
        del rows
