"""Words for word vectors: case folded, punctuation split off, and Chinese cut into words by jieba.

A hyphen or an apostrophe between letters stays in its word, as do the marks in 3.14 and 1,000. The ending 's does not.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from lmlab.text.chunks import at_space
from lmlab.text.vocabulary import WordTokenizer
from lmlab.text.words import HAN, WordRule

_HAN_PHRASE = re.compile(f"[{HAN}]{{2}}")
_CLAUSE_END = re.compile(r"(?<=\S)[\s，。、；！？]")


class _Runs(dict[str, str]):
    """Runs of text between spaces, with their words spaced out. Most runs recur, so the short ones are remembered."""

    def __init__(self, space: Callable[[str], str]) -> None:
        self.space = space

    def __missing__(self, run: str) -> str:
        spaced = self.space(run)
        if len(self) > 1 << 18:
            self.clear()
        if len(run) <= 24:
            self[run] = spaced
        return spaced


_RUNS = _Runs(lambda run: fold(" ".join(segment(run))))
_CASED = WordRule("segmented", kept=(*WordRule().kept, "<unk>"))
_CASED_RUNS = _Runs(lambda run: " ".join(run[start:end] for start, end in _CASED.spans(run)))


class SegmentedTokenizer(WordTokenizer):
    kind = "segmented"

    @staticmethod
    def spaced(text: str) -> str:
        return " ".join(map(_RUNS.__getitem__, text.split()))

    def cut(self, window: str) -> int:
        return match.start() if (match := _CLAUSE_END.search(window)) else at_space(window)

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        spans, end = [], 0
        for word in segment(chunk):
            start = chunk.index(word, end)
            spans.append((start, end := start + len(word)))
        return spans


class CasedTokenizer(SegmentedTokenizer):
    """Words as taggers' files have them: case is kept, and punctuation and clitics such as n't are split off."""

    kind = "cased"

    @staticmethod
    def spaced(text: str) -> str:
        return " ".join(map(_CASED_RUNS.__getitem__, text.split()))

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        return _CASED.spans(chunk)


def segment(text: str) -> list[str]:
    """The words and punctuation marks of a text, as they are written."""
    if text.isascii():
        return [text] if text.isalnum() else _word(marks=False).findall(text)
    words = _word(marks=True).findall(text)
    if not _HAN_PHRASE.search(text):
        return words
    import rjieba

    return [word for run in words for word in (rjieba.cut(run) if _HAN_PHRASE.match(run) else [run])]


def fold(text: str) -> str:
    """One spelling for all cases, for composed and decomposed accents, and for both apostrophes."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", text.casefold()).replace("’", "'").replace("\xad", "")


@cache
def _word(marks: bool) -> re.Pattern[str]:
    """`re` does not count combining marks as letters, and has no class for them. To list them takes a moment."""
    characters = map(chr, [*range(0x20000), *range(0xE0100, 0xE01F0)] if marks else [])
    listed = "".join(character for character in characters if unicodedata.category(character)[0] == "M")
    mark = rf"(?:(?![\0-\x7f{HAN}])[{listed}\xad\u200c\u200d])"  # with the soft hyphen and the joiners
    letter = rf"[^\W{HAN}]"
    letters = rf"{letter}+(?:{mark}+{letter}*)*"
    possessive = rf"['’][sS](?!{letter}|{mark})"
    joint = rf"(?:(?!{possessive})[-'’]|(?<=\d)[.,](?=\d))"
    return re.compile(rf"{letters}(?:{joint}{letters})*|[{HAN}]+|{possessive}|<unk>|[^\s\xad]{mark}*")
