"""CSV and TSV. The separator, and in TSV whether quotes mean anything, are told from the start of the file."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from lmlab.data.fragments import one_record, whole_lines
from lmlab.data.headers import from_grid, is_name
from lmlab.data.rows import SAMPLE, Notes, Row, Rows
from lmlab.errors import LmlabError

MOST_CHARACTERS = 1 << 24  # in a cell
_SEPARATORS = "\t;,|"  # Of two that fit equally well, the earlier is less likely to be text.
_NO_SEPARATOR = "\x1f"
_LOOK_AHEAD = 16  # blocks
_EXCEL_HINT = re.compile(r'"?sep=([^\w"])"?[\s,;]*')


def read_delimited(name: str, blocks: Iterator[str], tabs: bool, expected: Collection[str], notes: Notes) -> Rows:
    """`tabs`: whether the file claims to be TSV."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS))
    start = list(islice(blocks, _LOOK_AHEAD))
    ahead = "".join(start).split("\n")
    lines = whole_lines(one_record(chain(start, blocks)))
    if hint := _EXCEL_HINT.fullmatch(ahead[0]):
        separator, ahead[0], lines = hint[1], "", chain([""], islice(lines, 1, None))
    else:
        separator = _find_separator(ahead[:SAMPLE], tabs, expected)
    if (separator == "\t" or (tabs and separator == _NO_SEPARATOR)) and not _is_quoted(ahead, len(start) < _LOOK_AHEAD):
        grid: Iterable[Row] = enumerate((line.split(separator) if line else [] for line in lines), 1)
    else:
        spaced = all(f"{separator} " in line for line in ahead[:SAMPLE] if separator in line)
        grid = _quoted_rows(name, lines, separator, spaced and separator != _NO_SEPARATOR)
    return replace(from_grid(name, grid, expected, notes, "line"), separator=separator)


def has_header(head: str, expected: Collection[str]) -> bool:
    """Whether a text of no known format opens with the names of several columns."""
    line = head.lstrip("\n").partition("\n")[0]
    cells = [cell.strip('" ') for cell in re.split(f"[{_SEPARATORS}]", line)]
    names = sum(is_name(cell, expected) for cell in cells)
    return names > 1 or (names == 1 < len(cells) and " " not in line and line.isascii())


def _reader(lines: Iterable[str], separator: str, **options: bool):  # type: ignore[no-untyped-def]
    return csv.reader((line + "\n" for line in lines), delimiter=separator, **options)  # type: ignore[arg-type]


def _quoted_rows(name: str, lines: Iterable[str], separator: str, spaced: bool) -> Iterator[Row]:
    reader, number = _reader(lines, separator, strict=True, skipinitialspace=spaced), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if "new-line" in str(error):
            cause = "a carriage return in a cell without quotes. Remove it"
        elif "limit" in str(error):
            cause = f"a cell of more than {MOST_CHARACTERS:,} characters. Close its quote, or divide it"
        else:
            cause = 'a quote opens a cell and does not close it. Put the cell in quotes, and write each " in it as ""'
        raise LmlabError(f"{name}, line {number}: {cause}") from None


def _find_separator(lines: list[str], tabs: bool, expected: Collection[str]) -> str:
    def fit(separator: str) -> float:
        """The share of rows that it divides, plus the share that it divides alike."""
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            if separator == "\t" and not _is_quoted(lines, False):
                widths.update(line.count("\t") + 1 for line in lines if line.strip())
            else:
                widths.update(len(cells) for cells in _reader(lines, separator, skipinitialspace=True) if cells)
        divided = [count for width, count in widths.items() if width > 1]
        return (sum(divided) + max(divided)) / widths.total() if divided else 0

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    first, *rest = [line for line in lines if line.strip()] or [""]
    headed = any(is_name(cell.strip('" '), expected) for line in rest[:5] if best in line for cell in line.split(best))
    one_column = best not in first and is_name(first.strip('" '), expected) and not headed
    if one_column or fits[best] <= 1 or (tabs and best != "\t" and not (headed or has_header(first, expected))):
        # A header that is divided outweighs rows that are not.
        return best if fits[best] and best in first and has_header(first, expected) else _NO_SEPARATOR
    return best


def _is_quoted(lines: list[str], whole: bool) -> bool:
    """Whether lines of TSV are as Excel and pandas write them. In GLUE's and most others, a quote is text."""
    if not any(line.startswith('"') or '\t"' in line for line in lines):
        return False
    reader, done = _reader(lines, "\t", strict=True), 0
    bare_quotes = line_breaks = False
    try:
        for cells in reader:
            own, done = lines[done : reader.line_num], reader.line_num
            if len(own) > 1:
                # Two stray quotes may have swallowed whole rows.
                swallowed = len(cells) > 1 and all(line.count("\t") == len(cells) - 1 for line in own)
                bare_quotes |= swallowed
                line_breaks |= not swallowed
            elif '"' in own[0]:
                bare_quotes |= any(cell.replace('"', '""') not in own[0] for cell in cells)
    except csv.Error as error:
        if whole or "end of data" not in str(error):
            return False
    return line_breaks or not bare_quotes
