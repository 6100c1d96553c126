"""What training needs of a batch, whatever its task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Generic, Self, TypeVar

T = TypeVar("T")


class Batch(ABC):
    """A dataclass of rows. Its loss is a sum over them, so they can be shared out among ranks and passes."""

    by_row: ClassVar[tuple[str, ...]]  # the fields that have an entry for each row, or are None
    tokens: Any  # of the data

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of terms in the summed loss."""

    def __len__(self) -> int:
        return len(getattr(self, self.by_row[0]))

    def take(self, rows: slice) -> Self:
        own: Any = self
        return replace(own, **{name: part[rows] for name in self.by_row if (part := getattr(self, name)) is not None})

    def split(self, parts: int) -> list[Self]:
        """As evenly as can be. With fewer rows than parts, some are empty."""
        cuts = pairwise(-(-part * len(self) // parts) for part in range(parts + 1))
        return [self.take(slice(first, last)) for first, last in cuts]


class PlainBatch(Batch):
    """Its tensors are made on the device, a part at a time."""

    def to(self, *_: Any, **__: Any) -> Self:
        """This spares Lightning a search of the rows for tensors."""
        return self


@dataclass
class ListBatch(PlainBatch, Generic[T]):
    by_row = ("rows",)

    rows: list[T]
    tokens: int = 0
    count: int = 0  # of the whole batch
