"""Words for word vectors: case folded, with punctuation split off."""

import re

from lmlab.text.vocabulary import WordTokenizer

_WORD = re.compile(r"\w+|\S")


class SegmentedTokenizer(WordTokenizer):
    kind = "segmented"

    @staticmethod
    def spaced(text: str) -> str:
        return " ".join(_WORD.findall(text.casefold()))
