"""Array work on all cores. numpy releases the interpreter's lock, so threads are enough."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from lmlab.resources import cores

BLOCK = 1 << 18  # elements: few enough to stay in the cache, and enough that threads seldom wait for the lock
_MOST_THREADS = 8  # Each holds a block in memory, and all share one lock between numpy calls.

A = TypeVar("A")
B = TypeVar("B")


def blocks(length: int) -> list[slice]:
    return [slice(start, min(start + BLOCK, length)) for start in range(0, length, BLOCK)]


def in_parallel(work: Callable[[A], B], items: Iterable[A], threads: int | None = None) -> Iterator[B]:
    """`map` on threads. Unlike an executor's, it reads only a few items ahead, so memory stays bounded."""
    first = list(islice(items := iter(items), 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    # Once glibc has seen an array of this size freed, it reuses the memory of smaller ones without new page faults.
    np.empty(16 << 20, np.uint8)
    with ThreadPoolExecutor(threads := min(threads or cores(), _MOST_THREADS)) as pool:
        running: deque[Future[B]] = deque()
        for item in chain(first, items):
            running.append(pool.submit(work, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def for_each(work: Callable[[A], None], items: Iterable[A], threads: int | None = None) -> None:
    deque(in_parallel(work, items, threads), maxlen=0)
