"""Tokenizers that look each character or word up in a list. What is not on the list is unknown."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, Self

import numpy as np

from lmlab.errors import LmlabError
from lmlab.text.base import SPECIAL_NAMES, ChunkedTokenizer, Ids
from lmlab.text.measures import count_characters, count_words


class ListTokenizer(ChunkedTokenizer):
    lossless = False
    separator: str

    def __init__(self, entries: Sequence[str]) -> None:
        self._pieces = [*SPECIAL_NAMES, *entries]
        self._ids = {entry: token for token, entry in enumerate(entries, len(SPECIAL_NAMES))}
        self.size = len(self._pieces)

    @classmethod
    def from_counts(cls, counts: Counter[str], size: int | None) -> Self:
        """The most frequent entries first, as many as `size` leaves room for."""
        if size is not None and size <= len(SPECIAL_NAMES):
            raise LmlabError(
                f"tokenizer.size={size} leaves no room beside {len(SPECIAL_NAMES)} special tokens. Raise it"
            )
        entries = sorted(counts, key=lambda entry: (-counts[entry], entry))
        return cls(entries if size is None else entries[: size - len(SPECIAL_NAMES)])

    def piece(self, token: int) -> str:
        return self._pieces[token]

    def _look_up(self, entries: Sequence[str]) -> Ids:
        return np.fromiter(map(self._ids.get, entries, repeat(self.specials.unk)), np.int32, len(entries))

    def _decode(self, ids: list[int]) -> str:
        return self.separator.join(self._pieces[token] for token in ids)

    def _state(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"entries": self._pieces[len(SPECIAL_NAMES) :]}, {}


class CharTokenizer(ListTokenizer):
    """One token for each Unicode code point."""

    kind = "char"
    separator = ""

    @classmethod
    def train(cls, texts: Iterable[str], size: int | None) -> Self:
        return cls.from_counts(count_characters(texts), size)

    def encode_chunks(self, chunks: list[str]) -> list[Ids]:
        return [self._look_up(chunk) for chunk in chunks]

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        return [(start, start + 1) for start in range(len(chunk))]


class WordTokenizer(ListTokenizer):
    """Words as written, between whitespace. As in WikiText and KenLM, a literal <unk> is the unknown word."""

    kind = "word"
    unit = "line"
    separator = " "

    @staticmethod
    def spaced(text: str) -> str:
        """The text with whitespace between its words."""
        return text

    @classmethod
    def train(cls, texts: Iterable[str], size: int | None) -> Self:
        counts: Counter[str] = Counter()
        for text in texts:
            counts.update(cls.spaced(text).split())
        # Chinese that was cut into words has under two characters a word.
        if sum(count_words(word) * count for word, count in counts.items()) > 3 * counts.total():
            raise LmlabError(
                "tokenizer=word splits on spaces, and this text has none between its words. "
                "Choose tokenizer=bpe or tokenizer=char, or put spaces between the words"
            )
        del counts["<unk>"]
        return cls.from_counts(counts, size)

    @classmethod
    def from_list(cls, words: Iterable[str]) -> Self:
        """A fixed vocabulary, in its own order. The markers that such lists carry are special tokens here."""
        return cls([word for word in dict.fromkeys(words) if word not in ("<unk>", "<s>", "</s>")])

    def encode_chunks(self, chunks: list[str]) -> list[Ids]:
        return [self._look_up(self.spaced(chunk).split()) for chunk in chunks]

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        return [word.span() for word in re.finditer(r"\S+", chunk)]
