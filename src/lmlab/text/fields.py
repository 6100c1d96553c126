"""The words of a text as places in its UTF-8 bytes. Finding and looking up millions of them makes no Python strings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lmlab.text.hash_table import ODD, HashTable, Keys
from lmlab.text.parallel import BLOCK

Bytes = NDArray[np.uint8]
Places = NDArray[np.int64]

# For a piece of so many bytes, what fills it up to eight. No UTF-8 holds the byte FF.
_FILLING = np.array([2**64 - 256**length for length in range(9)], np.uint64)
_ENTRY = np.dtype([("hash", "<u8"), ("id", "<i4"), ("spare", "<i4")])


def padded(*lines: bytes) -> Bytes:
    """Each line between newlines, and then enough spaces that eight bytes can be read from anywhere in it."""
    return np.frombuffer(bytearray(b"\n").join([b"", *lines, b" " * 7]), np.uint8)


def line_bounds(text: Bytes) -> Places:
    """The newline before each line of a `padded` text, and the one after the last."""
    return np.flatnonzero(text == ord("\n"))


@dataclass(frozen=True)
class Fields:
    text: Bytes
    starts: Places
    lengths: Places

    @classmethod
    def split(cls, text: Bytes, separators: bytes) -> Self:
        """The runs between separators in a `padded` text. A separator is a space or a control character."""
        marks = np.flatnonzero(text <= ord(" "))
        if (found := text.take(marks)).tobytes().translate(None, separators):
            marks = marks[np.isin(found, list(separators))]
        gaps = np.diff(marks)
        filled = np.flatnonzero(gaps > 1)
        return cls(text, marks.take(filled) + 1, gaps.take(filled) - 1)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Places | slice) -> Self:
        return type(self)(self.text, self.starts[chosen], self.lengths[chosen])

    def lines(self) -> bytes:
        """Each field copied out with the separator after it, which becomes a newline."""
        ends = np.cumsum(self.lengths + 1)
        places = np.repeat(self.starts + self.lengths + 1 - ends, self.lengths + 1)
        places += np.arange(len(places))
        lines = self.text.take(places)
        lines[ends - 1] = ord("\n")
        return lines.tobytes()

    def strings(self) -> list[str]:
        return self.lines().decode().split("\n")[:-1]

    def fingerprints(self) -> Keys:
        """A field of up to eight bytes is its own key. A longer one is hashed to 64 bits, eight bytes at a time."""
        eights: Keys = np.ndarray(len(self.text) - 7, "<u8", self.text, strides=(1,))
        keys = eights[self.starts] | _FILLING.take(self.lengths, mode="clip")
        longer, done = np.flatnonzero(self.lengths > 8), 8
        while len(longer):
            left = self.lengths.take(longer) - done
            piece = eights[self.starts.take(longer) + done] | _FILLING.take(left, mode="clip")
            keys[longer] = _scramble(keys.take(longer)) ^ piece
            longer, done = longer.take(np.flatnonzero(left > 8)), done + 8
        return keys


@dataclass(frozen=True)
class Tally:
    """Distinct words, and how often each occurs."""

    lines: bytes
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, words: Fields, counts: NDArray[np.int64] | None = None) -> Self:
        order = (keys := words.fingerprints()).argsort()
        keys = keys.take(order)
        firsts = np.flatnonzero(np.diff(keys, prepend=~keys[:1]))
        totals = np.add.reduceat(np.ones_like(order) if counts is None else counts.take(order), firsts)
        return cls(words[order.take(firsts)].lines(), totals)

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        """Tallies wait until they outweigh the total so far, so that a large vocabulary is seldom sorted again."""

        def merged() -> "Tally":
            words = Fields.split(padded(*(tally.lines for tally in waiting)), b"\n")
            return cls.of(words, np.concatenate([tally.counts for tally in waiting]))

        waiting = [Tally(b"", np.empty(0, np.int64))]
        for tally in tallies:
            waiting.append(tally)
            if sum(len(tally.counts) for tally in waiting) > 2 * len(waiting[0].counts) + BLOCK:
                waiting = [merged()]
        return merged()


@dataclass(frozen=True)
class Lexicon:
    table: HashTable

    @classmethod
    def of(cls, lines: bytes, first: int) -> Self:
        """Distinct words, each ended by a newline, numbered from `first`."""
        marks = line_bounds(text := padded(lines))[:-1]
        keys = Fields(text, marks[:-1] + 1, np.diff(marks) - 1).fingerprints()
        table = HashTable.of(keys.copy(), _ENTRY, slots_per_key=3)
        table.rows["id"][table.find(keys).slots] = np.arange(len(keys)) + first
        return cls(table)

    def look_up(self, words: Fields, missing: int) -> NDArray[np.int32]:
        found = self.table.find(words.fingerprints())
        return np.where(found.present, found.rows["id"], missing)


def _scramble(keys: Keys) -> Keys:
    for _ in range(2):
        keys ^= keys >> 32
        keys *= ODD
    keys ^= keys >> 29
    return keys
