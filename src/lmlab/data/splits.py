"""Cutting validation and test text from the training text.

Whole records are held out in the order of their hashes, so duplicates stay together and neither the order of the files
nor the tokenizer matters. Texts that are too few and too long for that give up their ends instead.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from lmlab.data.fragments import Fragment
from lmlab.data.spool import Span, Spool
from lmlab.errors import LmlabError

Hashes = NDArray[np.uint64]

_SHORT = 1000  # characters: a record this short is better kept whole, and a cut moves this far to meet a line's start


@dataclass(frozen=True)
class Split:
    spool: Spool
    spans: Callable[[], Iterator[Span]]

    def read(self) -> Iterator[Fragment]:
        return self.spool.read(self.spans())

    def bytes(self) -> int:
        return sum(end - start for start, end in self.spans())


def everything(spool: Spool) -> Split:
    return _by_hash(spool, np.empty(0, np.uint64), invert=True)


def cut_splits(spool: Spool, names: list[str], share: float, most_bytes: int, source: str) -> dict[str, Split]:
    """The training split and the splits in `names`, each of these about `share` of the text, up to `most_bytes`."""
    if not names:
        return {"train": everything(spool)}
    share = min(share, most_bytes / spool.bytes)
    if chosen := _choose_records(spool, len(names), share * spool.bytes):
        parts = [_by_hash(spool, np.concatenate(chosen), invert=True), *(_by_hash(spool, own) for own in chosen)]
    else:
        parts = [Split(spool, partial(_ends, spool, share, len(names), part)) for part in range(len(names) + 1)]
    if not all(next(part.spans(), None) for part in parts):
        way_out = " ".join(f"data.{name}=none" for name in names)
        raise LmlabError(f"{source} has too little text to hold any out ({spool.bytes} bytes). Give more, or {way_out}")
    return dict(zip(["train", *names], parts, strict=True))


def shared_records(train: Spool, held_out: Spool) -> int:
    """How many distinct records of `held_out` are also in `train`."""
    hashes = np.unique(np.concatenate([block["hash"] for block in held_out.index()]))
    found = np.zeros(len(hashes), bool)
    for block in train.index():
        places = np.searchsorted(hashes, block["hash"]) % len(hashes)
        found[places[hashes[places] == block["hash"]]] = True
    return int(found.sum())


def _by_hash(spool: Spool, hashes: Hashes, invert: bool = False) -> Split:
    def spans() -> Iterator[Span]:
        for block in spool.index():
            yield from block[np.isin(block["hash"], hashes, invert=invert)][["start", "end"]].tolist()

    return Split(spool, spans)


def _choose_records(spool: Spool, count: int, target: float) -> list[Hashes] | None:
    """For each of `count` splits, the hashes of records that add up to about `target` bytes, if there are such."""
    # Only the lowest hashes can be chosen, so only they are held in memory.
    highest = 2.0**64 * max(4 * count * target, 32e6) / spool.bytes
    records = np.concatenate([block[block["hash"] <= highest] for block in spool.index()])
    hashes, copies = np.unique(records["hash"], return_inverse=True)
    sizes = np.bincount(copies, records["end"] - records["start"])
    free = sizes <= 3 * target
    chosen, held = [], []
    for _ in range(count):
        taken, total = [], 0.0
        for candidate in np.flatnonzero(free):
            if total >= target:
                break
            if total < target / 2 or total + sizes[candidate] <= 1.2 * target:
                taken.append(candidate)
                total += sizes[candidate]
        free[taken] = False
        chosen.append(hashes[taken])
        held.append(total)
    if min(held) >= target / 2 and spool.bytes - sum(held) >= (spool.bytes - count * target) / 2:
        return chosen
    if len(hashes) > count and all(block["characters"].max() < _SHORT for block in spool.index()):
        return [hashes[[smallest]] for smallest in np.argsort(sizes, kind="stable")[:count]]
    return None


def _ends(spool: Spool, share: float, count: int, part: int) -> Iterator[Span]:
    """Every record is cut into its beginning (part 0) and `count` parts that end it."""
    for block in spool.index():
        for start, end, characters, _ in block.tolist():
            length = math.ceil(share * characters)
            bounds = [end]
            if share * characters >= 1 and count * length < characters:
                slack = min(_SHORT, (characters - count * length) // (2 * count))
                for _ in range(count):
                    ending = spool.ending((start, bounds[0]), length + slack)[-length - slack :]
                    bounds.insert(0, bounds[0] - len(ending[_boundary(ending[:slack]) :].encode()))
            bounds.insert(0, start)
            if part + 1 < len(bounds):
                yield bounds[part], bounds[part + 1]


def _boundary(before: str) -> int:
    """The start of the last line in `before`, else of its last word, else its end."""
    return before.rfind("\n") + 1 or before.rfind(" ") + 1 or len(before)
