"""The settings under `tokenizer`."""

from typing import Literal

from msgspec.structs import force_setattr

from lmlab.errors import LmlabError
from lmlab.specs import Count, Spec


class TokenizerSpec(Spec, frozen=True):
    kind: Literal["bpe", "unigram", "char", "word", "segmented", "cased"]
    size: Count | None
    source: str | int | None
    vocab: str | int | None
    most_words: Count | None = None  # the size of a word list, if none of the three is given
    languages: Count = 1  # that share the pieces, which by default are so many times as many

    def __post_init__(self) -> None:
        given = [f"tokenizer.{key}" for key in ("size", "source", "vocab") if getattr(self, key) is not None]
        if len(given) > 1:
            raise LmlabError(f"{' and '.join(given)} each decide the vocabulary. Set only one of them")
        words = self.kind in ("word", "segmented", "cased")
        if words and not given:
            force_setattr(self, "size", self.most_words)
        if self.vocab is not None and not words:
            raise LmlabError(f"tokenizer.vocab is a list of words, which {self.kind} can't use. Add tokenizer=word")
