"""A table in flight, whatever its format, and what its cells hold."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, product
from typing import Any, TypeVar
from unicodedata import normalize

from lmlab.data.column_names import plain
from lmlab.errors import LmlabError

Notes = Counter[str]
"""How often each thing happened that the user should hear of, such as "rows without text skipped"."""

Cell = Any
"""Text from CSV and TSV; from other formats also None, numbers, dates, lists and objects."""

Row = tuple[int, Sequence[Cell]]
"""Its number in the file, and a cell for each column."""

T = TypeVar("T", bound=tuple[int, Any])

SAMPLE = 1000  # rows, from which a table's header and columns are told
_SAMPLE_CHARACTERS = 1 << 22  # and fewer rows if they are long
DEEPEST = 100  # levels of lists and objects
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_ITEM = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|-?\d++"""
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM})[\s,]*+)*+\]")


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
        characters += len(row[1]) + sum(len(cell) for cell in _cells(row[1]) if isinstance(cell, str))
        if len(first) == SAMPLE or characters > _SAMPLE_CHARACTERS:
            break
    return first


def _cells(row: Sequence[Cell] | Mapping[str, Cell]) -> Iterable[Cell]:
    return row.values() if isinstance(row, Mapping) else row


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


def fold(name: str) -> str:
    """The same for names that differ only in case, spaces or the width of their characters."""
    return " ".join(normalize("NFKC", name).split()).casefold()


def as_text(cell: Cell) -> str:
    """As a CSV file would have it: 1.0 is 1, and an empty cell, which pandas writes as NaN, is ""."""
    if cell is None or cell != cell:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_list(cell: Cell) -> list[Cell] | None:
    """The items of a list, also of one that Python, numpy or JSON has printed into a cell of text."""
    if isinstance(cell, list):
        return cell
    if isinstance(cell, str) and "[" in cell and _LIST.fullmatch(cell.strip()):
        try:
            return [ast.literal_eval(item) if "\\" in item else _unquote(item) for item in re.findall(_ITEM, cell)]
        except (SyntaxError, ValueError):
            return None
    return None


def as_printed(cell: Cell) -> Cell:
    """The object, or list of them, that JSON, Python or numpy has printed into a cell of text. Else the cell."""
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("{", "[")):
        return cell
    for parse in (json.loads, ast.literal_eval, _numpy):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return cell if too_deep(value := parse(text)) else value
    return cell


def _numpy(text: str) -> Cell:
    """It prints no commas between the items of an array."""
    text = re.sub(r"\barray\((\[.*?\])(,\s*dtype=[^)]+)?\)", r"\1", text, flags=re.DOTALL)
    return ast.literal_eval(re.sub(r"(?<=[]}])\s+(?=[\[{]')", ",", text))


def too_deep(value: Cell) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        level = [
            part for own in level if type(own) in (list, dict) for part in _cells(own) if type(part) in (list, dict)
        ]
        if not level:
            return False
    return True


def _unquote(item: str) -> str:
    return item[1:-1] if item[0] in "'\"" else item


def with_text(texts: Iterable[str], notes: Notes) -> Iterator[str]:
    for text in texts:
        if text and not text.isspace():
            yield text
        else:
            notes["rows without text skipped"] += 1
