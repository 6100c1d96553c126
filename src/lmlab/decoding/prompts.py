"""From a prompt's text to what the model reads, with token healing.

"The cat " ends in a lone space, which training text hardly has: there the space belongs to " sat". So the last token is
taken back, and the first new token must begin with its text. The same mends a prompt that ends mid-word.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lmlab.interfaces import Tokenizer

UNFINISHED = "\ufffd"  # what tokenizers decode part of a character to


@dataclass(frozen=True)
class Prompt:
    text: str
    ids: Sequence[int]  # the start token comes first
    owed: str = ""  # the text of the token that was taken back
    openers: Sequence[int] = ()  # the tokens that begin with it


class PromptEncoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    def encode(self, text: str, *, heal: bool) -> Prompt:
        ids = [self.tokenizer.specials.bos, *self.tokenizer.encode(text)]
        owed = self.tokenizer.decode(ids[-1:]) if heal and self._has_pieces else ""
        if owed and text.endswith(owed) and UNFINISHED not in owed:
            openers = self._beginning_with(owed)
            if len(openers) > 1:
                return Prompt(text, ids[:-1], owed, openers)
        return Prompt(text, ids)

    @cached_property
    def _has_pieces(self) -> bool:
        """Whether a text is its tokens end to end. With words it is not, and "the" is no beginning of "there"."""
        tokenizer, probe = self.tokenizer, "a b"
        return tokenizer.lossless or "".join(tokenizer.decode([token]) for token in tokenizer.encode(probe)) == probe

    def _beginning_with(self, prefix: str) -> list[int]:
        texts, tokens = self._vocabulary
        first = last = bisect_left(texts, prefix)
        while last < len(texts) and texts[last].startswith(prefix):
            last += 1
        return tokens[first:last]

    @cached_property
    def _vocabulary(self) -> tuple[list[str], list[int]]:
        """Texts in sorted order, and their tokens. Not by `piece`, whose names would make "</s>" begin with "<"."""
        special = {*self.tokenizer.unused, self.tokenizer.specials.unk}
        texts = {token: self.tokenizer.decode([token]) for token in range(self.tokenizer.size) if token not in special}
        tokens = sorted(texts, key=texts.__getitem__)
        return [texts[token] for token in tokens], tokens
