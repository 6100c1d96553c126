"""The order of training data: dense windows cut from the token stream, or labelled examples.

Batch k is a pure function of the tokens, the seed and k. So a run resumes by counting, and any part of a batch can be
made anywhere.

Shapes: B windows, T positions.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lmlab.data.store import TokenStore

_ROUNDS = 4
_BLUR = 1.5  # Examples whose lengths differ by up to this factor may change places.


@dataclass(frozen=True)
class Windows:
    """The stream is a ring. Each epoch cuts it at new places, and visits every window once in a new order."""

    store: TokenStore
    context: int
    batch_size: int
    seed: int

    @property
    def epoch_tokens(self) -> int:
        return len(self.store.tokens) - 1  # The start token is never a target.

    @property
    def length(self) -> int:
        return min(self.context, self.epoch_tokens)

    @property
    def batch_tokens(self) -> int:
        return self.batch_size * self.length

    def batch(self, step: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return self.read(self._starts(step))

    def read(self, starts: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Inputs and targets, both (B, T). This is the one place where training labels are shifted."""
        places = (np.array(starts)[:, None] + np.arange(self.length)) % self.epoch_tokens
        tokens = np.asarray(self.store.tokens)
        return tokens[places].astype(np.int64), tokens[places + 1].astype(np.int64)

    def _starts(self, step: int) -> list[int]:
        count = -(-self.epoch_tokens // self.length)
        starts = []
        for number in range(step * self.batch_size, (step + 1) * self.batch_size):
            epoch, index = divmod(number, count)
            offset, *keys = _draws(self.seed, epoch)
            starts.append(offset % self.length + _shuffled(index, count, keys) * self.length)
        return starts


class Lanes(Windows):
    """For a network that carries its state. The rows start evenly spaced on the ring, and each reads straight on."""

    def _starts(self, step: int) -> list[int]:
        moved = _draws(self.seed, 0)[0] + step * self.length
        return [moved + row * self.epoch_tokens // self.batch_size for row in range(self.batch_size)]


def shuffled_batch(count: int, batch_size: int, seed: int, step: int) -> list[int]:
    """The numbers of a step's examples, out of `count`. Each epoch visits every one once, in a new order."""
    visits = (divmod(number, count) for number in range(step * batch_size, (step + 1) * batch_size))
    return [_shuffled(index, count, _draws(seed, epoch)[1:]) for epoch, index in visits]


class LikeLengths:
    """Batches of about so many tokens. Their examples are alike in length, but not the same ones in every epoch."""

    def __init__(self, lengths: NDArray[np.int64], tokens: int, seed: int) -> None:
        self.lengths, self.seed = lengths, seed
        self.count = min(len(lengths), max(1, round(int(lengths.sum()) / tokens)))
        self._epoch = lru_cache(maxsize=1)(self._cut)

    def batch(self, step: int) -> NDArray[np.int64]:
        epoch, index = divmod(step, self.count)
        return self._epoch(epoch)[index]

    def _cut(self, epoch: int) -> list[NDArray[np.int64]]:
        draw, numbers = np.random.default_rng([self.seed, epoch]), np.arange(1, self.count)
        order = np.argsort(self.lengths * draw.uniform(1, _BLUR, len(self.lengths)), kind="stable")
        totals = self.lengths[order].cumsum()
        cuts = np.searchsorted(totals, numbers * totals[-1] / self.count, "right")
        # No batch may be empty, though one example may be longer than a batch.
        spare = np.maximum.accumulate(np.clip(cuts - numbers, 0, len(order) - self.count))
        batches = np.split(order, numbers + spare)
        return [batches[index] for index in draw.permutation(self.count)]


def spread_windows(store: TokenStore, context: int, limit: int) -> list[NDArray[np.unsignedinteger]]:
    """Evenly spaced stretches of the stream with about `limit` targets in all, none of them twice."""
    starts = range(0, len(store.tokens) - 1, context)
    count = min(len(starts), max(1, limit // context))
    return [
        store.tokens[start : start + context + 1] for start in (starts[i * len(starts) // count] for i in range(count))
    ]


@lru_cache(maxsize=2)
def _draws(seed: int, epoch: int) -> list[int]:
    return np.random.SeedSequence([seed, epoch]).generate_state(1 + _ROUNDS).tolist()


def _shuffled(index: int, count: int, keys: list[int]) -> int:
    """A permutation of range(count) that needs no table: a Feistel network, repeated until it lands in range."""
    bits = (count.bit_length() + 1) // 2
    while True:
        left, right = divmod(index, 1 << bits)
        for key in keys:
            mixed = (right + key) * 0x9E3779B97F4A7C15 % 2**64
            mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15 % 2**64
            left, right = right, left ^ mixed >> 64 - bits
        if (index := left << bits | right) < count:
            return index
