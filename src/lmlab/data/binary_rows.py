"""Parquet files and spreadsheets, whose cells have types."""

import io
import json
import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from lmlab.data.cells import fold
from lmlab.data.headers import from_grid, is_name
from lmlab.data.reading import open_bytes
from lmlab.data.rows import Notes, Rows
from lmlab.data.spec import Name
from lmlab.errors import LmlabError

log = logging.getLogger("lmlab")


def read_parquet(name: str, path: Path) -> Rows:
    import pyarrow.parquet

    with open_bytes(path) as file:
        schema = pyarrow.parquet.read_schema(file)

    def rows() -> Iterator[Any]:
        with open_bytes(path) as file:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            for batch in table.iter_batches(batch_size=256, use_threads=False):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    classes = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # Only `datasets` writes this.
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        classes = {at: names for at, column in enumerate(schema.names) if (names := _class_names(features.get(column)))}
    return Rows(name, schema.names, enumerate(rows(), 1), classes=classes)


def _class_names(feature: Any) -> list[str]:
    if isinstance(feature, list):
        return _class_names(feature[0]) if feature else []
    if not isinstance(feature, dict):
        return []
    if feature.get("_type") == "ClassLabel":
        return [str(name) for name in feature["names"]]
    return _class_names(feature.get("feature"))


def read_spreadsheet(path: Path, wanted: Name | None, expected: Collection[str], notes: Notes) -> Rows:
    """The wanted sheet, else the first with a usual or an expected name at its top, else the first with cells."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with open_bytes(path) as file:
        content = io.BytesIO(file.read())
    try:
        book = CalamineWorkbook.from_filelike(content)
        every = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in every if wanted is not None or sheet.visible == SheetVisibleEnum.Visible]
        names = names if wanted is None else [_sheet(path, names, str(wanted))]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    except CalamineError as error:
        raise LmlabError(f"{path} is damaged, locked or no spreadsheet ({error}). Save it again as .xlsx") from None
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        return Rows(str(path), [], iter(()))
    named = (s for s in sheets if any(is_name(str(cell), expected) for row in s.to_python(nrows=10) for cell in row))
    sheet = next(named, sheets[0])
    if len(sheets) > 1:
        log.info(
            f'{path}: reading only the sheet "{sheet.name}", of {len(sheets)}. Choose another with data.sheet=NAME'
        )
    grid, (top, left) = [[_whole(cell) for cell in row] for row in sheet.to_python()], sheet.start or (0, 0)
    for (first, column), (last, end) in sheet.merged_cell_ranges:
        if column == end and first >= top and 0 <= column - left < sheet.width:  # as one label for several rows
            for row in grid[first - top : last - top + 1]:
                row[column - left] = grid[first - top][column - left]
    return from_grid(str(path), enumerate(grid, top + 1), expected, notes)


def _sheet(path: Path, names: list[str], wanted: str) -> str:
    """That of this name or, failing that, of this number, counted from 0."""
    known = {str(at): name for at, name in enumerate(names)} | {fold(name): name for name in names}
    if fold(wanted) not in known:
        listed = ", ".join(f'"{name}"' for name in names)
        raise LmlabError(f'{path} has no sheet "{wanted}". Its sheets are {listed}: choose with data.sheet=NAME')
    return known[fold(wanted)]


def _whole(cell: object) -> object:
    """Spreadsheets keep 1 as 1.0."""
    return int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 2**53 else cell
