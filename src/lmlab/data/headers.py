"""From a grid of cells to a table: which row is the header, if any is, and what stands above it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from lmlab.data.cells import NO_NUMBER, NUMBER, as_text
from lmlab.data.column_names import USUAL, plain
from lmlab.data.rows import Notes, Row, Rows, first_rows
from lmlab.errors import LmlabError

Grid = list[list[str]]

_MOST_ABOVE = 20  # rows
_MOST_COLUMNS = 16_384  # as in Excel
_NAME = re.compile(r"[^\s.,!?。，！？]{1,30}( [^\s.,!?]{1,20}){0,3}")


def from_grid(name: str, grid: Iterable[Row], expected: Collection[str], notes: Notes, unit: str = "row") -> Rows:
    """`expected` are names that the user has given for columns. An empty line is a row of no cells."""
    grid = iter(grid)
    first = first_rows(grid)
    if wide := [number for number, cells in first if len(cells) > _MOST_COLUMNS]:
        raise LmlabError(f"{name}, {unit} {wide[0]}: more than {_MOST_COLUMNS:,} cells. Put each row on its own line")
    filled = [(index, texts) for index, (_, cells) in enumerate(first) if any(texts := _texts(cells))]
    sample = [texts for _, texts in filled]
    at = _named_header(sample, expected)
    if at is None and (at := _unusual_header(sample)) is not None:
        notes["rows taken as a header for being unlike the others"] += 1
    if at is None:
        widths = Counter(map(len, sample)).most_common(1) or [(0, 0)]
        header, start = [""] * widths[0][0], 0
    else:
        header, start = [as_text(cell) for cell in first[filled[at][0]][1]], filled[at][0] + 1
        notes["rows above the header skipped"] += at

    def rows() -> Iterator[Row]:
        width, empty = len(header), 0
        for number, cells in chain(first[start:], grid):
            if not cells:
                empty, last = empty + 1, number
                continue
            if empty:
                if width == 1:  # Only there is an empty line an empty cell.
                    yield from ((line, [""]) for line in range(last - empty + 1, last + 1))
                else:
                    notes["empty lines skipped"] += empty
                empty = 0
            if len(cells) != width:
                if any(_texts(cells[width:])):
                    raise LmlabError(
                        f"{name}, {unit} {number}: {len(cells)} cells in a table of {width} columns. "
                        "Put quotes around a cell that holds the separator, or name every column in the header"
                    )
                cells = [*cells[:width], *[""] * (width - len(cells))]  # noqa: PLW2901
            if at is not None and width > 1 and cells == header:
                notes["repeats of the header skipped"] += 1
            else:
                yield number, cells

    return Rows(name, header, rows(), unit)


def is_name(cell: str, expected: Collection[str] = ()) -> bool:
    """Whether a cell is a usual or an expected name for a column."""
    if len(cell) < 200 and not cell.isdecimal() and plain(cell) and plain(cell) in map(plain, expected):
        return True
    return bool(_NAME.fullmatch(cell.strip())) and plain(cell) in USUAL


def _texts(cells: Iterable[object]) -> list[str]:
    return [as_text(cell).strip() for cell in cells]


def _median(values: Iterable[int]) -> int:
    ordered = sorted(values) or [0]
    return ordered[len(ordered) // 2]


def _filled(sample: Grid) -> list[int]:
    return [sum(map(bool, cells)) for cells in sample]


def _named_header(sample: Grid, expected: Collection[str]) -> int | None:
    """The row with the most names. One is enough in a row that has more cells than the titles above it."""
    counts, best, most = _filled(sample), None, 0
    for at, cells in enumerate(sample[:_MOST_ABOVE]):
        names = sum(is_name(cell, expected) for cell in cells)
        if names == 1:
            title = counts[at] <= max(counts[:at], default=0) or (counts[at] == 1 < _median(counts) and cells[0])
            # A class may be called "question" or "review" too, but then it comes again.
            if title or (len(cells) > 1 and any(cell in below for cell, below in _below(cells, sample[at + 1 :]))):
                continue
        if names > most:
            best, most = at, names
    return best


def _unusual_header(sample: Grid) -> int | None:
    """The first full row, if it is unlike the rows under it. The column of pandas' index has no name."""
    counts = _filled(sample)
    usual = _median(counts)
    full = (at for at, count in enumerate(counts[:_MOST_ABOVE]) if count >= usual or (count > 1 and not sample[at][0]))
    at = next(full, 0)
    return at if sample and _stands_out(sample[at], sample[at + 1 :]) else None


def _below(cells: list[str], rest: Grid) -> Iterator[tuple[str, list[str]]]:
    """Each cell that is not empty, with such cells of its column."""
    rest = [row for row in rest if row != cells]
    for column, cell in enumerate(cells):
        if cell:
            yield cell, [row[column] for row in rest if column < len(row) and row[column]]


def _stands_out(cells: list[str], rest: Grid) -> bool:
    names = [cell for cell in cells if cell]
    if len(names) > 1 and names == [str(number) for number in range(len(names))]:  # as pandas numbers its columns
        return True
    columns = [(cell, below) for cell, below in _below(cells, rest) if below]
    if len(cells) < 2 or any(NUMBER.fullmatch(cell) or cell in below for cell, below in columns):
        return False
    if not all(_NAME.fullmatch(cell.rstrip("?？:：.")) or cell.endswith(("?", "？")) for cell in names):
        return False
    for cell, below in columns:
        numbers = [value for value in below if value.casefold() not in NO_NUMBER]
        if cell.casefold() not in NO_NUMBER and numbers and all(map(NUMBER.fullmatch, numbers)):
            return True
        if len(below) >= 20 * len(set(below)) and min(Counter(below).values()) > 1:
            return True
    short = all(map(_NAME.fullmatch, names))
    return short and any(_median(map(len, below)) >= 2 * len(cell) for cell, below in columns)
