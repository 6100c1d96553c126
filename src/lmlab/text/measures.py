"""Bytes and words: the denominators that let models with different tokenizers be compared."""

import re

# Han, with its extensions, and kana: the CJK scripts written without spaces. Korean has spaces between its words.
_UNSPACED = re.compile("([\u3005-\u3007\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]+)")


def count_words(text: str) -> int:
    """Words between whitespace, with each Chinese or Japanese character a word of its own."""
    parts = [text] if text.isascii() else _UNSPACED.split(text)
    return len(" ".join(parts[::2]).split()) + sum(map(len, parts[1::2]))


def measure(text: str, unit: str) -> tuple[int, int]:
    """The UTF-8 bytes and the words of one record. A line comes without its newline, which counts as a byte."""
    return len(text.encode()) + (unit == "line"), count_words(text)
