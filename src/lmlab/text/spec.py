"""The settings under `tokenizer`."""

from typing import Literal

from lmlab.errors import LmlabError
from lmlab.specs import Count, Spec


class TokenizerSpec(Spec, frozen=True):
    kind: Literal["bpe", "unigram", "char", "word", "segmented", "cased"]
    size: Count | None
    source: str | int | None
    vocab: str | int | None

    def __post_init__(self) -> None:
        given = [f"tokenizer.{key}" for key in ("size", "source", "vocab") if getattr(self, key) is not None]
        if len(given) > 1:
            raise LmlabError(f"{' and '.join(given)} each decide the vocabulary. Set only one of them")
        if self.vocab is not None and self.kind not in ("word", "segmented", "cased"):
            raise LmlabError(f"tokenizer.vocab is a list of words, which {self.kind} can't use. Add tokenizer=word")
