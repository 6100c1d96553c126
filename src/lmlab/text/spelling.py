"""A word list that stays open, for a network that reads spellings.

A word that is not on the list gets the next free id from `size` on, under which `piece` spells it. Such an id holds
only for this object, and a softmax over the list takes it for the unknown word.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmlab.interfaces import Tokenizer
from lmlab.text.base import SPECIAL_NAMES, SPECIALS, ChunkedTokenizer, Ids
from lmlab.text.vocabulary import WordTokenizer

_NUMBERING = Lock()


class SpellingTokenizer(ChunkedTokenizer):
    lossless = False

    def __init__(self, listed: WordTokenizer, others: Sequence[str] = ()) -> None:
        self.listed, self.kind, self.size, self.unit = listed, listed.kind, listed.size, listed.unit
        self._pieces = [*SPECIAL_NAMES, *listed.words(), *others]

    @cached_property
    def _ids(self) -> dict[str, int]:
        first = len(SPECIAL_NAMES)
        return {word: token for token, word in enumerate(self._pieces[first:], first)} | {"<unk>": 0}

    def encode_chunks(self, chunks: list[str]) -> list[Ids]:
        texts = [self.listed.spaced(chunk).split() for chunk in chunks]
        with _NUMBERING:
            ids = self._ids
            for word in (word for words in texts for word in words if word not in ids):
                ids[word] = len(self._pieces)
                self._pieces.append(word)
        return [np.fromiter(map(ids.__getitem__, words), np.int32, len(words)) for words in texts]

    def piece(self, token: int) -> str:
        return self._pieces[token]

    def cut(self, window: str) -> int | None:
        return self.listed.cut(window)

    def save(self, folder: Path) -> None:
        self.listed.save(folder)

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        return self.listed._offsets(chunk)

    def _decode(self, ids: list[int]) -> str:
        return " ".join(map(self.piece, ids))

    def _state(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return self.listed._state()


def opened(tokenizer: Tokenizer) -> Tokenizer:
    """Pieces and characters are spelt as they are."""
    return SpellingTokenizer(tokenizer) if isinstance(tokenizer, WordTokenizer) else tokenizer


def as_listed(ids: NDArray[Any], tokenizer: Tokenizer) -> NDArray[Any]:
    """With the unknown word for each that is not on the list."""
    return np.where(ids < tokenizer.size, ids, SPECIALS.unk or 0) if isinstance(tokenizer, SpellingTokenizer) else ids
