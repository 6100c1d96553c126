"""From a grid of cells to a table: which row is the header, if any is, and what stands above it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from statistics import median

from lmlab.data.column_names import USUAL, plain
from lmlab.data.rows import NO_NUMBER, NUMBER, SAMPLE, Notes, Row, Rows, as_text
from lmlab.errors import LmlabError

Grid = list[list[str]]

_MOST_ABOVE = 20  # rows
_NAME = re.compile(r"[^\s.,!?。，！？]{1,30}( [^\s.,!?]{1,20}){0,2}")


def from_grid(name: str, grid: Iterable[Row], expected: Collection[str], notes: Notes, unit: str = "row") -> Rows:
    """`expected` are names that the user has given for columns. An empty line is a row of no cells."""
    grid = iter(grid)
    first = list(islice(grid, SAMPLE))
    filled = [(index, texts) for index, (_, cells) in enumerate(first) if any(texts := _texts(cells))]
    sample = [texts for _, texts in filled]
    at = _find_header(sample, expected)
    if at is None:
        widths = Counter(map(len, sample)).most_common(1) or [(0, 0)]
        header, start = [""] * widths[0][0], 0
    else:
        header, start = [as_text(cell) for cell in first[filled[at][0]][1]], filled[at][0] + 1
        notes["rows above the header skipped"] += at

    def rows() -> Iterator[Row]:
        width, empty = len(header), []
        for number, cells in chain(first[start:], grid):
            if not cells:
                empty.append(number)
                continue
            if empty:
                if width == 1:  # Only there is an empty line an empty cell.
                    yield from ((line, [""]) for line in empty)
                empty = []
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


def _find_header(sample: Grid, expected: Collection[str]) -> int | None:
    counts = [sum(map(bool, cells)) for cells in sample]
    usual = median(counts or [0])
    # A title has fewer cells than the header, and fewer than the rows.
    candidates = [at for at in range(min(len(sample), _MOST_ABOVE)) if max(counts[:at], default=0) < counts[at]]
    for at in candidates:
        cells = sample[at]
        lone_title = counts[at] == 1 < usual and cells[0]
        if not lone_title and any(is_name(cell, expected) for cell in cells) and not _is_data(cells, sample[at + 1 :]):
            return at
    at = next((at for at in candidates if counts[at] >= usual or (not sample[at][0] and counts[at] > 1)), 0)
    return at if sample and _stands_out(sample[at], sample[at + 1 :]) else None


def _below(cells: list[str], rest: Grid) -> Iterator[tuple[str, list[str]]]:
    """Each cell that is not empty, with such cells of its column."""
    rest = [row for row in rest if row != cells]
    for column, cell in enumerate(cells):
        if cell:
            yield cell, [row[column] for row in rest if column < len(row) and row[column]]


def _is_data(cells: list[str], rest: Grid) -> bool:
    """A class may be called "question" or "review" too, but then no other cell is a name and it comes again."""
    return sum(map(is_name, cells)) < 2 and len(cells) > 1 and any(cell in below for cell, below in _below(cells, rest))


def _stands_out(cells: list[str], rest: Grid) -> bool:
    """Whether a row without any usual name is unlike the rows under it."""
    if len(cells) > 1 and [cell for cell in cells if cell] == [str(n) for n in range(sum(map(bool, cells)))]:
        return len(cells) > 2 or not all(
            NUMBER.fullmatch(cell) for row in rest for cell in row
        )  # as pandas numbers them
    columns = [(cell, below) for cell, below in _below(cells, rest) if below]
    if len(cells) < 2 or any(NUMBER.fullmatch(cell) or cell in below for cell, below in columns):
        return False
    all_names = all(_NAME.fullmatch(cell) for cell, _ in columns)
    for cell, below in columns:
        numbers = [value for value in below if value.casefold() not in NO_NUMBER]
        if cell.casefold() not in NO_NUMBER and numbers and all(map(NUMBER.fullmatch, numbers)):
            return True
        if len(below) >= 20 * len(set(below)) and min(Counter(below).values()) > 1 and all_names:
            return True
        if all_names and median(map(len, below)) >= 2 * len(cell):
            return True
    return False
