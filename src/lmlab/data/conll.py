"""CoNLL and CoNLL-U: a word a line, and an empty line after a sentence. Here a sentence is a row, of lists."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from lmlab.data.headers import is_name
from lmlab.data.rows import SAMPLE, Notes, Row, Rows
from lmlab.errors import LmlabError

_UNIVERSAL = ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"]
_NO_WORD = re.compile(r"\d+[-.]\d+")  # a range that the next lines spell out, or an empty node
_COMMENT = re.compile(r"# ?[\w.-]+( [\w.-]+)? = |# ?new(doc|par)$")
_ENTITY_TAG = re.compile(r"[BIESMLU][-_]\S+|O")
_TAG = re.compile(rf"{_ENTITY_TAG.pattern}|[A-Z][A-Z$_-]*")
_EMPTY_LINE = re.compile("\n[ \t]*\n")
_SPACES = re.compile("[ \t]+")


def is_conll(head: str, labelled: bool = True) -> bool:
    """Whether a text of no known format has a word and its tags on each line.

    Where raw text is as likely, whose lines may well end in "USA", capitals alone are no sign of a tag.
    """
    lines = _words(head.split("\n", SAMPLE)[:SAMPLE])
    width = _width(lines)
    alike = [fields for line in lines if len(fields := _fields(line, width)) == width]
    if width < 2 or len(alike) < 0.9 * len(lines) or sum(" " in fields[0] for fields in alike) > 0.1 * len(alike):
        return False
    tags = [fields[-1] for fields in alike]
    tagged = sum(bool(_TAG.fullmatch(tag)) for tag in tags) > len(tags) / 2
    in_columns = all("\t" in line for line in lines) or len(set(tags)) < len(tags) / 4
    if not labelled and not in_columns:
        tagged = sum(bool(_ENTITY_TAG.fullmatch(tag)) for tag in tags) == len(tags) > 1
    return _is_universal(lines) or tagged or (in_columns and bool(_EMPTY_LINE.search(head.strip())))


def read_conll(name: str, lines: Iterator[str], expected: Collection[str], notes: Notes) -> Rows:
    first = list(islice(lines, SAMPLE))
    words = _words(first)
    universal = _is_universal(words)
    width = _width(words)
    header = list(_UNIVERSAL) if universal else [""] * width
    if words and width > 1 and sum(is_name(field, expected) for field in _fields(words[0], width)) > 1:
        header, first[first.index(words[0])] = _fields(words[0], width), ""

    def sentences() -> Iterator[Row]:
        sentence: list[list[str]] = []
        start = 0
        for number, line in enumerate(chain(first, lines, [""]), 1):
            if not line.strip() or line.startswith("-DOCSTART-"):
                if sentence:
                    yield start, [list(column) for column in zip(*sentence, strict=True)]
                sentence = []
                continue
            fields = _fields(line, width)
            if line[0] == "#" and (universal or _COMMENT.match(line) or (len(fields) != width and not sentence)):
                continue
            if line[0].isspace() and len(line.split()) == width - 1:
                notes["words that are only a space skipped"] += 1
            elif len(fields) != width:
                raise LmlabError(
                    f"{name}, line {number}: {len(fields)} fields where other lines have {width}. "
                    "Write a word and its tags on each line, and an empty line after each sentence"
                )
            elif not (universal and _NO_WORD.fullmatch(fields[0])):
                start = start if sentence else number
                sentence.append(fields)

    return Rows(name, header, sentences(), "line")


def _words(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if line.strip() and not line.startswith(("#", "-DOCSTART-"))]


def _width(lines: list[str]) -> int:
    widths = Counter(len(line.strip().split("\t") if "\t" in line.strip() else line.split()) for line in lines)
    return widths.most_common(1)[0][0] if widths else 0


def _fields(line: str, width: int) -> list[str]:
    """Between tabs, a word may hold spaces."""
    line = line.strip(" \t\r")
    fields = line.split("\t")
    if len(fields) != width:
        return _SPACES.split(line)
    return [field.strip(" ") for field in fields] if " " in line else fields


def _is_universal(lines: list[str]) -> bool:
    return _width(lines) == len(_UNIVERSAL) and all(line.lstrip()[0].isdecimal() for line in lines)
