"""Counting n-grams by sorting, one order at a time.

An n-gram is a pair of numbers: its context, by its index among the (n-1)-grams, and its last word. The places where the
(n-1)-grams end are already grouped by (n-1)-gram, so sorting each group by the word that follows finds the n-grams.

One id, the boundary, is <s> where it begins an n-gram and </s> where it ends one. No n-gram reaches across it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmlab.text.parallel import BLOCK, in_parallel

Indices = NDArray[np.int32]
Tokens = NDArray[np.integer]


class Counts(NamedTuple):
    """The distinct n-grams of one order, sorted by context. A unigram's index is its id, even if it never occurs."""

    context: Indices  # the (n-1)-gram without the last word
    word: Indices
    suffix: Indices  # the (n-1)-gram without the first word; of a unigram, the word
    occurrences: Indices
    opens: NDArray[np.bool_]  # whether it begins with <s>


def count_ngrams(tokens: Tokens, vocabulary: int, boundary: int, order: int, threads: int) -> Iterator[Counts]:
    """The counts of orders 1 to `order`. `tokens` begins and ends with the boundary."""
    ids = np.arange(vocabulary, dtype=np.int32)
    occurrences = np.bincount(tokens[1:], minlength=vocabulary).astype(np.int32)
    yield Counts(np.zeros_like(ids), ids, ids, occurrences, np.zeros(vocabulary, bool))
    if order > 1:
        frontier = _Frontier(tokens, ids == boundary, boundary)
        for _ in range(order - 1):
            yield frontier.advance(threads)


def whole_contexts(contexts: Indices) -> list[slice]:
    """Blocks of a sorted array that keep equal values together."""
    starts = sorted(set(np.searchsorted(contexts, contexts[::BLOCK]).tolist()))
    return [slice(start, stop) for start, stop in pairwise([*starts, len(contexts)])]


class _Frontier:
    """Every occurrence of an n-gram of the current order that a word can follow."""

    def __init__(self, tokens: Tokens, opens: NDArray[np.bool_], boundary: int) -> None:
        self.tokens, self.opens, self.boundary = tokens, opens, boundary
        self.ending_at = tokens.astype(np.int32)  # for each place in the text, the n-gram that ends there
        pairs = pack(tokens[:-1], np.arange(len(tokens) - 1, dtype=np.int32))
        pairs.sort()
        self.ngrams, self.places = unpack(pairs)

    def advance(self, threads: int) -> Counts:
        """Grow each occurrence by a word. The arrays are refilled in place, behind the blocks being read."""
        context, word, suffix, occurrences = (np.empty(len(self.places), np.int32) for _ in range(4))
        ending_at = np.empty_like(self.ending_at)
        distinct = growing = 0
        for pairs, repeats, places, suffixes in in_parallel(self._sort, whole_contexts(self.ngrams), threads):
            new = slice(distinct, distinct := distinct + len(pairs))
            context[new], word[new] = unpack(pairs)
            suffix[new], occurrences[new] = suffixes, repeats
            ngrams = np.arange(new.start, new.stop, dtype=np.int32).repeat(repeats)
            ending_at[places] = ngrams
            goes_on = (word[new] != self.boundary).repeat(repeats)
            kept = slice(growing, growing := growing + int(np.count_nonzero(goes_on)))
            self.ngrams[kept], self.places[kept] = ngrams[goes_on], places[goes_on]
        self.ngrams, self.places, self.ending_at = self.ngrams[:growing], self.places[:growing], ending_at
        self.opens = self.opens[context[:distinct]]
        return Counts(context[:distinct], word[:distinct], suffix[:distinct], occurrences[:distinct], self.opens)

    def _sort(self, block: slice) -> tuple[NDArray[np.uint64], NDArray[np.int64], Indices, Indices]:
        """The distinct (context, word) pairs, how often each occurs, where they do, and their suffixes."""
        places = self.places[block] + 1
        pairs = pack(self.ngrams[block], self.tokens.take(places))
        order = pairs.argsort()
        pairs, places = pairs.take(order), places.take(order)
        firsts = np.flatnonzero(np.append(True, pairs[1:] != pairs[:-1]))
        return pairs.take(firsts), np.diff(firsts, append=len(pairs)), places, self.ending_at.take(places.take(firsts))


def pack(high: Tokens, low: Tokens) -> NDArray[np.uint64]:
    """Two numbers below 2^32 as one, which sorts as the pair does."""
    pairs = np.left_shift(high, 32, dtype=np.int64)
    pairs |= low
    return pairs.view(np.uint64)


def unpack(pairs: NDArray[np.uint64]) -> tuple[Indices, Indices]:
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
