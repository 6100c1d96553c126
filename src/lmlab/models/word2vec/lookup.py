"""From what a person types to the rows of a table, whatever the tokenizer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from lmlab.interfaces import Tokenizer
from lmlab.text.base import SPECIAL_NAMES
from lmlab.text.measures import splits_word
from lmlab.text.segmented import fold, segment
from lmlab.text.vocabulary import WordTokenizer

SPACE_MARK = "\u2581"  # stands for a space in the word2vec formats, where a space ends the word
_NO_WORD = re.compile(r"</?s>|<unk>|<0x[0-9A-F]{2}>|\s*")
_LETTER = re.compile(r"[^\W_]")
_LONGEST_PHRASE = 4  # words


class Part(NamedTuple):
    text: str
    token: int | None  # None: it is not in the vocabulary


class Lookup(ABC):
    pieces: list[str]  # by id; empty for the special tokens

    @staticmethod
    def of(tokenizer: Tokenizer) -> "Lookup":
        return _Words(tokenizer) if isinstance(tokenizer, WordTokenizer) else _Pieces(tokenizer)

    @abstractmethod
    def parts(self, texts: list[str]) -> Iterator[list[Part]]:
        """The tokens whose vectors stand for each text."""

    def word(self, token: int) -> str | None:
        """A token as a list of words shows it. None for markers, bytes and white space."""
        return None if _NO_WORD.fullmatch(self.pieces[token]) else self.pieces[token].strip()

    def spellings(self, limit: int) -> dict[str, list[int]]:
        """The ids below `limit` that begin a word, by their folded spelling, in the order of the vocabulary."""
        start = " " if any(piece[:1] == " " and piece[1:].isalpha() for piece in self.pieces) else ""
        ids: dict[str, list[int]] = {}
        for token, piece in enumerate(self.pieces[:limit]):
            if piece.startswith(start):
                ids.setdefault(fold(piece.strip()), []).append(token)
        return ids


class _Words(Lookup):
    """Takes a word as written if it can, then in another case, then without its punctuation, then in parts."""

    def __init__(self, tokenizer: WordTokenizer) -> None:
        self.pieces = [""] * len(SPECIAL_NAMES) + tokenizer.words()

    def parts(self, texts: list[str]) -> Iterator[list[Part]]:
        seen: dict[str, list[Part]] = {}
        marks: set[str] = set()
        for text in texts:
            runs = text.split()
            if 1 < len(runs) <= _LONGEST_PHRASE and (phrase := self._phrase(runs)):
                yield [phrase]
                continue
            for run in runs:
                if run not in seen:
                    seen[run] = self._split(run)
                    if not _LETTER.search(run):
                        marks.add(run)
            # Punctuation counts only where there is nothing else, so that it does not matter how it is spaced.
            yield [part for run in [run for run in runs if run not in marks] or runs for part in seen[run]]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: token for token, piece in enumerate(self.pieces) if piece}

    def _find(self, word: str) -> Part:
        token = self._ids.get(SPACE_MARK + word) or self._ids.get(word)
        if token is None:
            cases = (fold(word), word.lower(), word.title(), word.upper())
            token = next(filter(None, map(self._ids.get, cases)), None)
        return Part(word, token)

    def _phrase(self, words: list[str]) -> Part | None:
        """An entry of several words, such as New_York."""
        tokens = (self._find(joint.join(words)).token for joint in " _")
        return next((Part(" ".join(words), token) for token in tokens if token), None)

    def _split(self, run: str) -> list[Part]:
        if (whole := self._find(run)).token:
            return [whole]
        parts: list[Part] = []
        for part in map(self._find, filter(_LETTER.search, segment(run))):
            parts += [part] if part.token else map(self._find, part.text.split("-"))
        return parts or [whole]


class _Pieces(Lookup):
    """Takes a word as it stands in running text: after a space, unless its script has none."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        special = special_ids(tokenizer)
        self.pieces = ["" if token in special else tokenizer.piece(token) for token in range(tokenizer.size)]

    def parts(self, texts: list[str]) -> Iterator[list[Part]]:
        unknown = self.tokenizer.specials.unk
        spaced = [" " * splits_word(text[:1], text[:1]) + text for text in map(str.strip, texts)]
        for text, ids in zip(spaced, self.tokenizer.encode_batch(spaced), strict=True):
            parts = [Part(self.pieces[token].strip(), token) for token in ids]
            if unknown in ids:
                for index, (start, end) in enumerate(self.tokenizer.offsets(text)):
                    if ids[index] == unknown:
                        parts[index] = Part(text[start:end].strip(), None)
            yield [part for part in parts if part.text]


def special_ids(tokenizer: Tokenizer) -> list[int]:
    return sorted({token for token in vars(tokenizer.specials).values() if isinstance(token, int)})
