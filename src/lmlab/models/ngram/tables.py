"""A back-off model as it is stored and queried.

    log P(w | h) = logprob(hw)                       if the n-gram hw is stored
                 = backoff(h) + log P(w | h')        if not; backoff(h) is 0 unless h is stored

Unigrams are an array by id. Each higher order is a hash table, whose key is the slot of the context in the table below
and the last word. Keys are therefore exact, and 64 bits at any order. Logarithms are natural.

Shapes: B histories, V vocabulary entries.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmlab.models.ngram.counting import Indices, Tokens, pack
from lmlab.text.hash_table import HashTable, Rows
from lmlab.text.parallel import blocks, for_each, in_parallel

Floats = NDArray[np.float32]
Slots = NDArray[np.int64]

UNIGRAM = np.dtype([("logprob", "<f4"), ("backoff", "<f4")])
NGRAM = np.dtype([("hash", "<u8"), *UNIGRAM.descr])
ABSENT = -1  # in place of a slot
SLOTS_PER_NGRAM = {2: 2.5, 3: 2.0}  # The lowest orders are the smallest and the most searched, so they get more room.
_REMEMBERED = 100_000  # contexts
_MOST = 0.8  # While this share of n-grams is found, carrying the others along costs less than picking them out.


class Ngrams(NamedTuple):
    """The n-grams of one order, with their weights."""

    context: Indices
    word: Indices
    logprob: Floats
    backoff: Floats


def unigram_rows(unigrams: Ngrams) -> Rows:
    """Of unigrams in the order of their ids."""
    rows = np.empty(len(unigrams.word), UNIGRAM)
    rows["logprob"], rows["backoff"] = unigrams.logprob, unigrams.backoff
    return rows


def ngram_rows(ngrams: Ngrams, n: int, threads: int | None = None) -> tuple[Rows, Indices]:
    """The table of n-grams whose contexts are given as slots, and the slot of each."""
    table = HashTable.of(pack(ngrams.context, ngrams.word), NGRAM, SLOTS_PER_NGRAM.get(n, 1.5))
    slots = np.empty(len(ngrams.word), np.int32)

    def fill(block: slice) -> None:
        found = table.find(pack(ngrams.context[block], ngrams.word[block]))
        found.rows["logprob"], found.rows["backoff"] = ngrams.logprob[block], ngrams.backoff[block]
        table.rows.put(found.slots, found.rows)
        slots[block] = found.slots

    for_each(fill, blocks(len(slots)), threads)
    return table.rows, slots


class Tables:
    """No stored n-gram reaches across a sentence boundary, so histories restart there by themselves.

    In `nested` tables, as counting gives them, an n-gram is stored only if it is also stored without its first word.
    That saves searches. Pruned ARPA files don't keep to it.
    """

    def __init__(self, rows: Sequence[Rows], nested: bool = False) -> None:
        self.nested = nested
        self.unigrams, *higher = rows
        self.higher = list(map(HashTable, higher))

    def score(self, tokens: Tokens, fresh: NDArray[np.bool_]) -> Floats:
        """The log-probability of each token. No history reaches back past a `fresh` one."""
        scores = np.empty(len(tokens), np.float32)

        def fill(block: slice) -> None:
            overlap = min(block.start, len(self.higher))
            window = slice(block.start - overlap, block.stop)
            scores[block] = self._score(tokens[window], fresh[window])[overlap:]

        for_each(fill, blocks(len(tokens)))
        return scores

    def _score(self, tokens: Tokens, fresh: NDArray[np.bool_]) -> Floats:
        """Order by order, a token whose n-gram is found takes its logprob, and charges its back-off to the next token.

        The next token pays unless a longer n-gram is found for it too, which replaces its score.
        """
        nothing = len(self.unigrams)  # a word that ends no n-gram
        words = np.append(tokens, np.full(len(self.higher), nothing))
        words[: len(tokens)][fresh] = nothing
        rows = self.unigrams.take(slots := tokens.astype(np.int64))
        scores = np.append(rows["logprob"], np.zeros(len(self.higher), np.float32))
        ends: slice | Slots = slice(0, len(tokens))
        for table in self.higher:
            ends = slice(ends.start + 1, ends.stop + 1) if isinstance(ends, slice) else ends + 1
            scores[ends] += rows["backoff"]
            if self.nested and not isinstance(ends, slice):
                hopeful = np.flatnonzero(np.diff(ends) == 1)
                ends, slots = ends.take(hopeful), slots.take(hopeful)
            present, slots, rows = table.find(pack(slots, words[ends]))
            if isinstance(ends, slice) and np.count_nonzero(present) > _MOST * len(present):
                missed = np.flatnonzero(~present)
                slots[missed], rows["backoff"][missed] = len(table.rows), 0  # a context that has no n-grams
                rows["logprob"][missed] = scores[ends][missed]
            else:
                found = np.flatnonzero(present)
                ends = found + ends.start if isinstance(ends, slice) else ends.take(found)
                slots, rows = slots.take(found), rows.take(found)
            scores[ends] = rows["logprob"]
        return scores[: len(tokens)]

    def advance(self, contexts: Slots, words: Tokens) -> Slots:
        """`contexts` (B, order - 1) holds the slots of each history's last 1, 2, ... words. The same after `words`."""
        grown = np.full_like(contexts, ABSENT)
        grown[:, :1] = words[:, None]
        for length, table in enumerate(self.higher[:-1], 1):
            known = np.flatnonzero((contexts[:, length - 1] != ABSENT) & (words != ABSENT))
            present, slots, _ = table.find(pack(contexts[known, length - 1], words[known]))
            grown[known[present], length] = slots[present]
        return grown

    def distribution(self, contexts: Slots, least_backoff: float) -> Floats:
        """The log-probability (V,) of every word after one history, given as a row of `advance`."""
        scores, every = self.unigrams["logprob"].copy(), np.arange(len(self.unigrams))
        below, words = self.unigrams, every
        for length, (context, table) in enumerate(zip(contexts.tolist(), self.higher, strict=True)):
            if context != ABSENT:
                scores += max(below["backoff"][context], least_backoff)
                if (length, context) not in self._followers:
                    if len(self._followers) >= _REMEMBERED:
                        self._followers.clear()
                    self._followers[length, context] = _seen_after(table, context, words if self.nested else every)
                words, logprobs = self._followers[length, context]
                scores[words] = logprobs
            below = table.rows
        return scores

    @cached_property
    def _followers(self) -> dict[tuple[int, int], tuple[Slots, Floats]]:
        """Of the contexts that were met. The common ones recur, and a short one takes a look-up for every word."""
        return {}


def _seen_after(table: HashTable, context: int, words: Slots) -> tuple[Slots, Floats]:
    """Those of the words that were seen after the context, and their log-probabilities."""

    def probe(block: slice) -> tuple[Slots, Floats]:
        present, _, rows = table.find(pack(np.full_like(words[block], context), words[block]))
        return words[block][present], rows["logprob"][present]

    found, logprobs = zip(*in_parallel(probe, blocks(len(words)) or [slice(0)]), strict=True)
    return np.concatenate(found), np.concatenate(logprobs)
