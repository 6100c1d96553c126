"""Counts of a text that no tokenizer changes. Bytes and words let models with different tokenizers be compared."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

_LETTER, _SPACE, _WORD = range(3)
# Kana and Han, the CJK scripts written without spaces. Korean has spaces between its words.
_UNSPACED = (
    (0x3005, 0x3007),
    (0x3040, 0x30FF),
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
)


def count_words(text: str) -> int:
    """Words between whitespace, with each Chinese or Japanese character a word of its own."""
    if text.isascii():
        return len(text.split())
    classes = _classes().take(_code_points(" " + text))
    letters = classes == _LETTER
    return int(np.count_nonzero(classes == _WORD) + np.count_nonzero(letters[1:] > letters[:-1]))


def measure(text: str, unit: str) -> tuple[int, int]:
    """The UTF-8 bytes and the words of one record. A line comes without its newline, which counts as a byte."""
    return len(text.encode()) + (unit == "line"), count_words(text)


def count_characters(texts: Iterable[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    texts = iter(texts)
    while batch := list(islice(texts, 128)):
        points, totals = np.unique(_code_points("".join(batch)), return_counts=True)
        counts.update(dict(zip(map(chr, points.tolist()), totals.tolist(), strict=True)))
    return counts


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


@cache
def _classes() -> NDArray[np.uint8]:
    classes = np.full(0x110000, _LETTER, np.uint8)
    classes[[point for point in range(0x3001) if chr(point).isspace()]] = _SPACE
    for first, last in _UNSPACED:
        classes[first : last + 1] = _WORD
    return classes
