"""Counts of a text that no tokenizer changes. Bytes and words let models with different tokenizers be compared."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmlab.errors import LmlabError
from lmlab.text.fields import Bytes, Fields, Places, line_bounds, padded

Sizes = NDArray[np.int64]

_LETTER, _SPACE, _WORD = range(3)
_ASCII_SPACES = bytes(point for point in range(128) if chr(point).isspace())
# Kana and Han, the CJK scripts written without spaces. Korean has spaces between its words.
_UNSPACED = (
    (0x3005, 0x3007),
    (0x3040, 0x30FF),
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
)


class Scan(NamedTuple):
    fields: Fields  # what `str.split` gives, text after text
    field_counts: Sizes  # this and the rest: for each text
    bytes: Sizes  # in UTF-8
    words: Sizes  # between whitespace, with each Chinese or Japanese character a word of its own


def scan(texts: Sequence[str]) -> Scan:
    """Split and measure many texts in one pass."""
    encoded = to_utf8(texts)
    return _scan(padded(*encoded), np.cumsum([0, *map(len, encoded)]) + np.arange(len(encoded) + 1))


def scan_lines(lines: str) -> Scan:
    """`scan(lines.split("\\n"))`, without a string for each line."""
    text = padded(*to_utf8([lines]))
    return _scan(text, line_bounds(text))


def _scan(text: Bytes, bounds: Places) -> Scan:
    starts, ends, classes = _beyond_ascii(text)
    spaces, unspaced = classes == _SPACE, classes == _WORD
    text[starts[spaces]] = text[starts[spaces] + 1] = text[ends[spaces] - 1] = ord(" ")
    fields = Fields.split(text, _ASCII_SPACES)
    # Inside a field, a new word begins at each unspaced character and after it.
    edges = np.sort(np.append(starts[unspaced], ends[unspaced]))
    inside = ~np.isin(text[edges - 1], list(_ASCII_SPACES)) & ~np.isin(text[edges], list(_ASCII_SPACES))
    edges = edges[inside & (np.diff(edges, prepend=0) > 0)]
    counts = np.diff(np.searchsorted(fields.starts, bounds))
    return Scan(fields, counts, np.diff(bounds) - 1, counts + np.diff(np.searchsorted(edges, bounds)))


def to_utf8(texts: Sequence[str]) -> list[bytes]:
    try:
        return list(map(str.encode, texts))
    except UnicodeEncodeError as error:
        raise LmlabError(f"The text is not valid Unicode at character {error.start + 1}. Give it as UTF-8") from None


def splits_word(left: str, right: str) -> bool:
    """Whether a word runs on from one text into the next, so that counting them apart counts it twice."""
    return bool(left and right and _classes()[ord(left[-1])] == _classes()[ord(right[0])] == _LETTER)


def count_characters(texts: Iterable[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    texts = iter(texts)
    while batch := list(islice(texts, 128)):
        points, totals = np.unique(_code_points("".join(batch)), return_counts=True)
        counts.update(dict(zip(map(chr, points.tolist()), totals.tolist(), strict=True)))
    return counts


def _beyond_ascii(text: Bytes) -> tuple[Places, Places, NDArray[np.uint8]]:
    """Where each character of several bytes starts and ends, and its class."""
    places = np.flatnonzero(text >= 0x80)
    raw = text.take(places)
    starts, lead = places[raw >= 0xC0], raw[raw >= 0xC0]
    return starts, starts + 2 + (lead >= 0xE0) + (lead >= 0xF0), _classes().take(_code_points(raw.tobytes().decode()))


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


@cache
def _classes() -> NDArray[np.uint8]:
    classes = np.full(0x110000, _LETTER, np.uint8)
    classes[[point for point in range(0x3001) if chr(point).isspace()]] = _SPACE
    for first, last in _UNSPACED:
        classes[first : last + 1] = _WORD
    return classes
