"""What a task's network makes of records. Importing this module loads no torch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from lmlab.data.records import Record
    from lmlab.objectives.head import HeadSpec


@dataclass(frozen=True)
class Classes:
    chosen: tuple[str, ...]  # likeliest first: one, or with multiple labels all that pass one half
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Tags:
    tags: tuple[str, ...]  # one a word
    probabilities: tuple[float, ...]


@dataclass(frozen=True)
class Answer:
    answer: str  # context[start:end]; empty if the model abstains
    start: int
    end: int
    probability: float


Outcome = Classes | float | Tags | Answer  # for classify, similarity, tag and qa


@dataclass(frozen=True)
class Outcomes:
    each: list[Outcome]  # in the order of the records
    loss: float | None  # the mean over the targets that the head can express; None if there is none
    notes: Counter[str]  # how often each thing happened that the user should hear of, such as a text being cut short
    oov_rate: float  # of the texts' tokens


class Predictor(Protocol):
    @property
    def spec(self) -> HeadSpec: ...

    def predict(self, records: Sequence[Record]) -> Outcomes:
        """A record's outcome does not depend on the others. Batches are made inside, of like lengths."""
