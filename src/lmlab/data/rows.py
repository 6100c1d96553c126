"""The text column of JSON Lines, Parquet and hub rows."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lmlab.data.reading import open_bytes
from lmlab.errors import LmlabError

Notes = Counter[str]
"""How often each thing happened that the user should hear of, such as "rows without text skipped"."""

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def choose_column(holds_text: Mapping[str, bool], wanted: str | int | None, place: str) -> str:
    """The column that is named or numbered (from 0), else the one called text, else the only one that holds text."""
    names = list(holds_text)
    name = "text" if wanted is None else str(wanted)
    alike = [column for column in names if column.strip().casefold() == name.strip().casefold()]
    textual = [column for column in names if holds_text[column]]
    if name in names:
        return name
    if len(alike) == 1:
        return alike[0]
    if name.isdecimal() and int(name) < len(names):
        return names[int(name)]
    if wanted is None and len(textual) == 1:
        return textual[0]
    listed = ", ".join(f'"{column}"' for column in names[:20]) or "none"
    example = textual[-1] if textual else "NAME"
    raise LmlabError(f'{place} has no column "{name}". Its columns are {listed}: choose with data.text={example}')


def cell_text(value: Any, column: str, place: str, row: int) -> str:
    """A cell's text; an empty one gives "". `place` ends in the word for a row."""
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    if not isinstance(value, str):
        kind = type(value).__name__
        raise LmlabError(f'{place} {row}: "{column}" holds a value of type {kind}, not text. Choose with data.text=')
    return value


def with_text(texts: Iterable[str], notes: Notes) -> Iterator[str]:
    for text in texts:
        if text and not text.isspace():
            yield text
        else:
            notes["rows without text skipped"] += 1


def jsonl_texts(lines: Iterable[str], name: str, wanted: str | int | None, notes: Notes) -> Iterator[str]:
    column = None
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            row = json.loads(line)
            if not isinstance(row, dict):
                raise ValueError("no object")
        except (ValueError, RecursionError) as error:
            cause = f" ({error.msg}: column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
            raise LmlabError(
                f"{name}, line {number}: not a JSON object{cause}. "
                "Write one object on each line, or read the file as plain text with data.format=text"
            ) from None
        if column is None:
            column = choose_column({key: isinstance(value, str) for key, value in row.items()}, wanted, name)
        key = column if column in row else choose_column(dict.fromkeys(row, True), column, f"{name}, line {number},")
        text = cell_text(row[key], key, f"{name}, line", number)
        if not text.isascii() and "\\u" in line:  # An escape can spell half of a surrogate pair.
            text, halves = _HALF_CHARACTER.subn("\ufffd", text)
            notes["broken characters replaced"] += halves
        yield text


def parquet_texts(path: Path, wanted: str | int | None) -> Iterator[str]:
    import pyarrow.parquet

    with open_bytes(path) as file:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        column = choose_column({f.name: "string" in str(f.type) for f in table.schema_arrow}, wanted, str(path))
        batches = table.iter_batches(batch_size=256, columns=[column], use_threads=False)
        values = (value for batch in batches for value in batch.column(0).to_pylist())
        for number, value in enumerate(values, 1):
            yield cell_text(value, column, f"{path}, row", number)
