"""Cutting raw text into words as a tagger's training file did."""

from collections.abc import Iterable, Sequence
from typing import Literal, Self

from lmlab.specs import Spec


class WordRule(Spec, frozen=True):
    unit: Literal["word", "char", "segmented"] = "word"

    @classmethod
    def learn(cls, sentences: Iterable[Sequence[str]]) -> Self:
        return cls()
