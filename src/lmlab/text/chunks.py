"""Cutting long texts into chunks that can be tokenized apart, in parallel and in bounded memory.

A cut depends only on the text before it and on a fixed window after it. So a text that arrives in blocks is cut in the
same places as the whole of it, provided that the last chunk is carried over into the next block.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

CHUNK = 2048  # characters
BATCH = 800_000  # characters tokenized at a time; a block of a file is just over one batch

T = TypeVar("T")
Cut = Callable[[str], int | None]
"""Where in a window of CHUNK characters a text may be cut, if anywhere."""

_SPACE = re.compile(r"(?<=\S)\s")


def at_space(window: str) -> int:
    """After the first word, or anywhere if the window holds no end of a word."""
    return match.start() if (match := _SPACE.search(window)) else 1


def split(text: str, cut: Cut) -> list[str]:
    """At least one chunk; together they are `text`."""
    chunks, start, window = [], 0, CHUNK
    while window + CHUNK <= len(text):
        if (offset := cut(text[window : window + CHUNK])) is not None:
            window += offset
            chunks.append(text[start:window])
            start = window
        window += CHUNK
    return [*chunks, text[start:]]


def in_batches(texts: Iterable[T], length: Callable[[Any], int] = len) -> Iterator[list[T]]:
    """Of about BATCH characters. Short texts are taken many at a time."""
    texts, batch, weight, step = iter(texts), [], 0, 1
    while some := list(islice(texts, step)):
        batch += some
        weight += (added := sum(map(length, some)) + 32 * len(some))  # An empty line takes memory too.
        step = min(2 * step, 64) if 16 * added < BATCH else 1
        if weight >= BATCH:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
