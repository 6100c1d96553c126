"""The words of a text as places in its UTF-8 bytes. Finding and looking up millions of them makes no Python strings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lmlab.text.hash_table import ODD, HashTable, Keys
from lmlab.text.parallel import blocks, for_each

Bytes = NDArray[np.uint8]
Places = NDArray[np.int64]

# For a piece of so many bytes, what fills it up to eight. No UTF-8 holds the byte FF.
_FILLING = np.array([2**64 - 256**length for length in range(9)], np.uint64)
_ENTRY = np.dtype([("hash", "<u8"), ("id", "<i4"), ("spare", "<i4")])


def padded(*lines: bytes) -> Bytes:
    """A newline before each line, and enough after the last that eight bytes can be read from anywhere in it."""
    return np.frombuffer(bytearray(b"\n").join([b"", *lines, b"\n" * 7]), np.uint8)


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

    def strings(self) -> list[str]:
        raw = self.text.tobytes()
        spans = zip(self.starts.tolist(), (self.starts + self.lengths).tolist(), strict=True)
        return [raw[start:end].decode() for start, end in spans]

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


class Lexicon:
    """Distinct words, numbered from `first` in the order of `lines`, which holds one on each line."""

    def __init__(self, lines: bytes, first: int) -> None:
        keys = Fields.split(padded(lines), b"\n").fingerprints()
        self._table = HashTable.of(keys.copy(), _ENTRY)

        def number(block: slice) -> None:
            self._table.rows["id"][self._table.find(keys[block]).slots] = np.arange(block.start, block.stop) + first

        for_each(number, blocks(len(keys)))

    def look_up(self, words: Fields, missing: int) -> NDArray[np.int32]:
        ids = np.empty(len(words), np.int32)
        for block in blocks(len(words)):
            found = self._table.find(words[block].fingerprints())
            ids[block] = np.where(found.present, found.rows["id"], missing)
        return ids


def _scramble(keys: Keys) -> Keys:
    for _ in range(2):
        keys ^= keys >> 32
        keys *= ODD
    return keys ^ (keys >> 29)
