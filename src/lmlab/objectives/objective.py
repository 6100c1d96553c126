"""What a task on labelled data supplies: the encoding of records, the loss, and the reading of outputs.

Training and use share it, so a model is served as it was trained.

Shapes: P places at which the head gives outputs, O outputs.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random
from typing import Any

from torch import Tensor

from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.outcomes import Outcome
from lmlab.objectives.rows import Row, Tally


class Objective(ABC):
    def __init__(self, spec: HeadSpec) -> None:
        self.spec = spec
        self.numbers = {label: number for number, label in enumerate(spec.labels)}

    @abstractmethod
    def encode(self, records: Sequence[Any], tokenizer: Tokenizer, tally: Tally) -> list[Row]:
        """In the order of the records."""

    @abstractmethod
    def loss(self, logits: Tensor, rows: Sequence[Row]) -> Tensor:
        """Summed over the rows, which all have targets. `logits` (P, O) holds their places end to end."""

    @abstractmethod
    def read(self, record: Any, rows: Sequence[Row], logits: Sequence[Tensor]) -> Outcome:
        """From the record's rows, and the logits of each."""

    def cropped(self, row: Row, draw: Random) -> Row:
        """A random part of a training row that has the same target, where the task allows one."""
        return row

    def pooled(self, length: int) -> list[int] | None:
        """The places that stand for a whole sequence."""
        return {"first": [0], "last": [length - 1], "mean": None}[self.spec.pooling]

    def room(self, texts: int) -> int:
        """How many tokens of one or two texts fit in a sequence."""
        frame = self.spec.frame
        room = self.spec.length - len(frame.start) - len(frame.end) - (texts - 1) * len(frame.between)
        if room < 2 * texts:
            raise LmlabError(f"{self.spec.length} tokens leave no room for text. Raise head.length or model.context")
        return room

    def framed(self, text: list[int], other: list[int] | None = None) -> tuple[list[int], int]:
        """The sequence, and where its second segment starts."""
        frame = self.spec.frame
        if other is None:
            ids = [*frame.start, *text, *frame.end]
            return ids, len(ids)
        first = [*frame.start, *text, *frame.between]
        return [*first, *other, *frame.end], len(first)


def windows(count: int, room: int) -> list[range]:
    """Stretches of at most `room` that cover range(count) and overlap by a third, the last one full too."""
    last = max(0, count - room)
    return [range(start, min(count, start + room)) for start in [*range(0, last, room - room // 3), last]]
