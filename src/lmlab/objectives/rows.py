"""Records as sequences of tokens, and sequences as batches."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from lmlab.nn.layout import Layout, lay_out
from lmlab.objectives.batch import PlainBatch

T = TypeVar("T")

_CPU_TOKENS = 2048  # in one pass without gradients, padding included
_GPU_TOKENS = 32768


@dataclass(slots=True)
class Row:
    """One sequence for the network. A long record may take several."""

    record: int  # its number
    ids: list[int]
    second: int  # where the second segment starts; the length if there is none
    places: Sequence[int] | None  # the tokens at which the head gives outputs; None: once, for the mean of all
    target: Any = None  # as the objective's loss takes it; None if there is none that the head can express
    terms: int = 0  # in the summed loss
    origin: Any = None  # what the objective needs to lead outputs back to the record


@dataclass
class Tally:
    """What happened while records were encoded."""

    notes: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    unknown: int = 0

    def add(self, texts: Iterable[list[int]], unk: int | None) -> None:
        for ids in texts:
            self.tokens += len(ids)
            self.unknown += 0 if unk is None else ids.count(unk)

    @property
    def oov_rate(self) -> float:
        return self.unknown / max(self.tokens, 1)


@dataclass
class TaskBatch(PlainBatch):
    by_row = ("rows",)

    rows: list[Row]

    @property
    def count(self) -> int:
        return sum(row.terms for row in self.rows)

    @property
    def tokens(self) -> int:
        return sum(len(row.ids) for row in self.rows)


def lay_out_rows(rows: Sequence[Row], device: torch.device) -> tuple[Tensor, Layout]:
    segments = None
    if any(row.second < len(row.ids) for row in rows):
        runs = [size for row in rows for size in (row.second, len(row.ids) - row.second)]
        segments = torch.from_numpy(np.repeat([0, 1] * len(rows), runs)).to(device)
    return lay_out([row.ids for row in rows], device, segments)


def fitted(text: list[int], other: list[int], room: int) -> tuple[list[int], list[int]]:
    """Both within `room` tokens. The longer gives way first."""
    text = text[: max(room - len(other), -(-room // 2))]
    return text, other[: room - len(text)]


def tokens_a_pass(device: torch.device) -> int:
    return _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS


def in_like_lengths(
    run: Callable[[list[int]], Iterable[T]], lengths: Sequence[int], device: torch.device, batch_size: int | None
) -> list[T]:
    """A result for each of these sequences, in order. `run` takes their numbers in batches that need little padding."""
    order, tokens = sorted(range(len(lengths)), key=lambda index: -lengths[index]), tokens_a_pass(device)
    results: dict[int, T] = {}
    while (done := len(results)) < len(order):
        batch = order[done : done + (batch_size or max(1, tokens // max(1, lengths[order[done]])))]
        results.update(zip(batch, run(batch), strict=True))
    return [results[index] for index in range(len(order))]
