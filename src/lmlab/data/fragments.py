"""Records in flight. A record may be larger than memory, so it travels as fragments, the last of them marked."""

from collections.abc import Iterable, Iterator
from itertools import chain

from lmlab.text.chunks import Cut, split

Fragment = tuple[str, bool]
"""Some text, and whether it ends its record."""


def one_record(blocks: Iterable[str]) -> Iterator[Fragment]:
    for block in blocks:
        yield block, False
    yield "", True


def each_a_record(texts: Iterable[str]) -> Iterator[Fragment]:
    return ((text, True) for text in texts)


def whole(fragments: Iterable[Fragment]) -> Iterator[str]:
    parts = []
    for text, ends in fragments:
        parts.append(text)
        if ends:
            yield "".join(parts)
            parts.clear()


def line_runs(fragments: Iterable[Fragment]) -> Iterator[str]:
    """Whole lines, as many at a time as a fragment ends. A run has newlines only between its lines."""
    begun: list[str] = []
    for text, ends in fragments:
        lines, newline, rest = text.rpartition("\n")
        if newline:
            yield "".join([*begun, lines])
            begun = []
        if rest:
            begun.append(rest)
        if ends and begun:
            yield "".join(begun)
            begun = []


def whole_lines(fragments: Iterable[Fragment]) -> Iterator[str]:
    return chain.from_iterable(run.split("\n") for run in line_runs(fragments))


def in_units(fragments: Iterable[Fragment], unit: str) -> Iterable[Fragment]:
    return by_line(fragments) if unit == "line" else fragments


def by_line(fragments: Iterable[Fragment]) -> Iterator[Fragment]:
    """Each line as a record, without its newline. Only \\n ends a line: a stray \\r or U+2028 is text."""
    in_line = False
    for text, ends in fragments:
        *lines, rest = text.split("\n")
        yield from each_a_record(lines)
        in_line = bool(rest) or (in_line and not lines)
        if in_line:
            yield rest, ends
            in_line = not ends


def in_chunks(fragments: Iterable[Fragment], cut: Cut) -> Iterator[Fragment]:
    """The same records, in the chunks that `split` makes of each whole record."""
    rest = ""
    for text, ends in fragments:
        *chunks, rest = split(rest + text, cut)
        for chunk in chunks:
            yield chunk, False
        if ends:
            yield rest, True
            rest = ""


def first_records(fragments: Iterable[Fragment], count: int) -> Iterator[Fragment]:
    for text, ends in fragments:
        yield text, ends
        count -= ends
        if not count:
            return


def first_lines(fragments: Iterable[Fragment], count: int) -> Iterator[Fragment]:
    for text, ends in fragments:
        if (found := text.count("\n")) >= count:
            yield text.removesuffix(text.split("\n", count)[-1]), True
            return
        yield text, ends
        count -= found


def first_bytes(fragments: Iterable[Fragment], count: int) -> Iterator[Fragment]:
    for text, ends in fragments:
        if len(raw := text.encode()) >= count:
            yield raw[:count].decode(errors="ignore"), True
            return
        yield text, ends
        count -= len(raw)
