"""A user's table, with columns added, written so that a spreadsheet shows its text as text."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

from lmlab.data.cells import NUMBER, Cell, as_text, fold
from lmlab.data.formats import BY_SUFFIX
from lmlab.data.reading import by_suffix, plain_suffix
from lmlab.errors import LmlabError
from lmlab.files import replace_file

FORMATS = ("csv", "tsv", "xlsx", "json", "jsonl", "parquet")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]\s*\S")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
_NOT_IN_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_576, 32_767  # Excel's limits


@dataclass(frozen=True)
class Table:
    header: Sequence[str]  # a name is empty where the file has none
    rows: Sequence[Sequence[Cell]]
    separator: str | None = None  # that the file had, if it was CSV

    def with_columns(self, columns: Mapping[str, Sequence[Cell]]) -> Self:
        """Add columns on the right. If the table has its own "label", the new one is "predicted_label"."""
        header = list(self.header)
        for name in columns:
            taken = set(map(fold, header))
            header.append(_unused(f"predicted_{name}", taken) if fold(name) in taken else name)
        rows = [[*row, *new] for row, *new in zip(self.rows, *columns.values(), strict=True)]
        return replace(self, header=header, rows=rows)


def table_format(path: Path) -> str | None:
    """The format that a file's name asks for, if it is one that can be written."""
    suffix = plain_suffix(path)
    format = BY_SUFFIX.get(suffix)
    return format if format in FORMATS and (format != "xlsx" or suffix == ".xlsx") else None


def write_table(table: Table, target: Path | IO[Any], format: str | None = None) -> None:
    """A file appears only once it is whole. A stream needs `format`, and must be binary for xlsx and Parquet."""
    format = format or (table_format(target) if isinstance(target, Path) else None)
    if format not in FORMATS:
        name = target if isinstance(target, Path) else "The output"
        raise LmlabError(f"{name} names no format for a table. End its name in .{', .'.join(FORMATS)}")
    if isinstance(target, Path):
        content = _as_bytes(table, format)
        with replace_file(target) as draft, draft.open("wb") as file, by_suffix(file, "wb", target) as plain:
            plain.write(content)
    elif not hasattr(target, "encoding"):
        target.write(_as_bytes(table, format))
    elif format in ("xlsx", "parquet"):
        raise LmlabError(f"{format} is not text. Write it to a file")
    else:
        target.write(_as_text(table, format))


def _as_bytes(table: Table, format: str) -> bytes:
    if format in ("xlsx", "parquet"):
        content = io.BytesIO()
        (_write_xlsx if format == "xlsx" else _write_parquet)(table, content)
        return content.getvalue()
    # Without a byte-order mark, Excel reads the system's old code page.
    return _as_text(table, format).encode("utf-8-sig" if format in ("csv", "tsv") else "utf-8")


def _as_text(table: Table, format: str) -> str:
    if format in ("json", "jsonl"):
        keys = _keys(table.header)
        lines = [_json(dict(zip(keys, row, strict=True))) for row in table.rows]
        return "".join(line + "\n" for line in lines) if format == "jsonl" else "[\n" + ",\n".join(lines) + "\n]\n"
    lines = []
    separator = "\t" if format == "tsv" else table.separator if table.separator in (";", "|") else ","
    rows = table.rows
    if separator == ";" and any(type(cell) is str and _DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row):
        rows = [[str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows]
    writer = csv.writer(_Lines(lines), delimiter=separator)
    writer.writerows([_inert(_flat(cell)) for cell in row] for row in (table.header, *rows))
    return "".join(lines)


@dataclass(frozen=True)
class _Lines:
    """Ends lines with LF. Told to do so itself, the csv module would not quote a cell that holds a CR."""

    lines: list[str]

    def write(self, line: str) -> None:
        self.lines.append(line.removesuffix("\r\n") + "\n")


def _write_xlsx(table: Table, file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def escaped(cell: Cell) -> Cell:
        if isinstance(cell, int) and abs(cell) >= 10**15:  # Excel keeps 15 digits.
            return str(cell)
        return _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", cell) if isinstance(cell, str) else cell

    rows = [[escaped(_flat(cell)) for cell in row] for row in (table.header, *table.rows)]
    if len(rows) > _SHEET_ROWS or any(type(cell) is str and len(cell) > _CELL_CHARACTERS for r in rows for cell in r):
        raise LmlabError(
            f"A sheet holds {_SHEET_ROWS:,} rows and {_CELL_CHARACTERS:,} characters a cell, and this table has more. "
            "Write .csv or .parquet"
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def typed(cell: Cell) -> Cell:
        if isinstance(cell, str) and cell.startswith(("=", "#")):  # which would be a formula or an error
            cell = WriteOnlyCell(sheet, cell)
            cell.data_type = "s"
        return cell

    for row in rows:
        sheet.append([typed(cell) for cell in row])
    book.save(file)


def _write_parquet(table: Table, file: IO[bytes]) -> None:
    import pyarrow.parquet

    def column(cells: list[Cell]) -> Any:
        try:
            array = pyarrow.array(cells)
            pyarrow.parquet.write_table(pyarrow.table({"": array[:0]}), io.BytesIO())
            return array
        except (pyarrow.ArrowException, OverflowError):  # A column may mix types, or have one that Parquet lacks.
            return pyarrow.array([None if cell is None else as_text(_flat(cell)) for cell in cells])

    columns = {key: column([row[at] for row in table.rows]) for at, key in enumerate(_keys(table.header))}
    pyarrow.parquet.write_table(pyarrow.table(columns), file)


def _flat(cell: Cell) -> Cell:
    """What fits in a cell of a spreadsheet."""
    if isinstance(cell, list | tuple | dict):
        return _json(cell)
    if isinstance(cell, bytes) or getattr(cell, "tzinfo", None) or (type(cell) is float and not math.isfinite(cell)):
        return as_text(cell)
    return cell


def _inert(cell: Cell) -> Cell:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not NUMBER.fullmatch(cell.strip()) else cell


def _json(value: Cell) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str, allow_nan=False)
    except ValueError:  # JSON has no NaN.
        return _json(json.loads(json.dumps(value, default=str), parse_constant=lambda name: None))


def _keys(header: Iterable[str]) -> list[str]:
    """A different name for every column."""
    keys: list[str] = []
    for column, name in enumerate(header):
        keys.append(name if name and name not in keys else _unused(name or str(column), set(map(fold, keys))))
    return keys


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(choice for choice in (name, *numbered) if fold(choice) not in taken)
