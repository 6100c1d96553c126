"""A table in flight, whatever its format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from typing import Any, TypeVar

from lmlab.data.cells import Cell, as_text, cells_of, fold
from lmlab.data.column_names import plain
from lmlab.errors import LmlabError

Notes = Counter[str]
"""How often each thing happened that the user should hear of, such as "rows without text skipped"."""

Row = tuple[int, Sequence[Cell]]
"""Its number in the file, and a cell for each column."""

T = TypeVar("T", bound=tuple[int, Any])

SAMPLE = 1000  # rows, from which a table's header and columns are told
_SAMPLE_CHARACTERS = 1 << 22  # and fewer rows if they are long


@dataclass
class Rows:
    """The rows can be read once. Those that `sample` has seen are still to come."""

    name: str
    header: list[str]  # empty names where the file has none; objects with new keys lengthen it as they are read
    rows: Iterator[Row]
    unit: str = "row"  # what the numbers count
    # By column, the names that its numbers stand for.
    classes: Mapping[int, Sequence[str]] = field(default_factory=dict)
    separator: str | None = None  # between the cells, in CSV and TSV
    sample: list[Sequence[Cell]] = field(init=False)

    def __post_init__(self) -> None:
        first = first_rows(self.rows)
        self.sample = [cells for _, cells in first]
        self.rows = chain(first, self.rows)

    def whole(self) -> list[Row]:
        """All rows, each with a cell for every column: a key may first appear in the last object."""
        every, width = list(self.rows), len(self.header)
        return [(at, cells if len(cells) == width else [*cells, *[None] * (width - len(cells))]) for at, cells in every]

    def find(self, *names: str) -> int | None:
        """The column with the first of these names, whatever its case, spaces and punctuation."""
        for form, name in product((fold, plain), names):
            found = [column for column, own in enumerate(self.header) if form(own) == form(name) != ""]
            if len(found) > 1:
                raise LmlabError(f'{self.name} has {len(found)} columns "{name}". Rename all but one')
            if found:
                return found[0]
        return None

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"

    def title(self, column: int) -> str:
        """What the user calls a column."""
        return self.header[column].strip() or str(column)

    def text(self, row: Row, column: int, key: str = "text") -> str:
        cell = row[1][column]
        if type(cell) is str:
            return cell
        if isinstance(cell, list | dict | bytes):
            raise LmlabError(
                f'{self.place(row[0])}: "{self.title(column)}" holds a value of type {type(cell).__name__}, not text. '
                f"Choose with data.{key}="
            )
        return as_text(cell)


def first_rows(rows: Iterator[T]) -> list[T]:
    first, characters = [], 0
    for row in rows:
        first.append(row)
        characters += len(row[1]) + sum(len(cell) for cell in cells_of(row[1]) if isinstance(cell, str))
        if len(first) == SAMPLE or characters > _SAMPLE_CHARACTERS:
            break
    return first


def from_objects(name: str, objects: Iterable[tuple[int, Mapping[str, Cell]]], unit: str = "row") -> Rows:
    """The columns are the keys of all the objects."""
    objects = iter(objects)
    first = first_rows(objects)
    header: list[str] = []
    columns: dict[str, int] = {}

    def admit(values: Mapping[str, Cell]) -> None:
        for key in values:
            if key not in columns:
                alike = [column for old, column in columns.items() if old not in values and fold(old) == fold(key)]
                columns[key] = alike[0] if alike else len(header)
                header.extend([] if alike else [key])
            if len(header) > SAMPLE:
                raise LmlabError(f"{name} has more than {SAMPLE:,} different keys. Give every row the same ones")

    def rows() -> Iterator[Row]:
        for number, values in chain(first, objects):
            if list(values) == header:
                yield number, list(values.values())
                continue
            admit(values)
            cells = [None] * len(header)
            for key, value in values.items():
                cells[columns[key]] = value
            yield number, cells

    for _, values in first:
        admit(values)
    return Rows(name, header, rows(), unit)


def with_text(texts: Iterable[str], notes: Notes) -> Iterator[str]:
    for text in texts:
        if text and not text.isspace():
            yield text
        else:
            notes["rows without text skipped"] += 1
