"""Telling a file's format, and reading its documents."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import get_args

from lmlab.data import rows, wiki
from lmlab.data.fragments import Fragment, each_a_record, line_runs, one_record, whole, whole_lines
from lmlab.data.reading import plain_suffix, read_blocks
from lmlab.data.spec import Format
from lmlab.errors import LmlabError

log = logging.getLogger("lmlab")

_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet", ".pq": "parquet"}
_TABLES = (".csv", ".tsv", ".xlsx")
_BY_START = {
    "mediawiki": re.compile(r"\s*(<\?xml[^>]*>\s*)?<mediawiki\b"),
    "wikiextractor": re.compile(r"\s*<doc id="),
    "jsonl": re.compile(r'\s*\{ *"[^"\n]*" *:'),
}


def open_documents(
    path: Path, text: str | int | None, encoding: str | None, format: str | None, notes: rows.Notes
) -> tuple[str, Iterator[Fragment]]:
    """The format of a file, and its documents: its rows, its articles, or the whole of a plain text."""
    suffix = plain_suffix(path)
    if format is None and suffix in _TABLES:
        raise LmlabError(
            f"{path} is a {suffix} table, which lmlab does not read. "
            "Save it as JSON Lines or Parquet, or read it as plain text with data.format=text"
        )
    format = format or _BY_SUFFIX.get(suffix)
    if format == "parquet":
        return format, each_a_record(rows.with_text(rows.parquet_texts(path, text), notes))
    rest = read_blocks(path, encoding)
    head = next(rest, "")
    blocks = chain([head], rest)
    format = format or next((name for name, start in _BY_START.items() if start.match(head)), "text")
    lines = whole_lines(one_record(blocks))
    match format:
        case "text":
            return format, one_record(blocks)
        case "jsonl":
            texts = rows.with_text(rows.jsonl_texts(lines, str(path), text, notes), notes)
        case "mediawiki":
            texts = wiki.dump_articles(blocks, str(path), notes)
        case "wikiextractor":
            texts = wiki.extracted_articles(lines, str(path), notes)
        case _:
            raise LmlabError(f'"{format}" is not a format. Choose from {", ".join(get_args(Format))}')
    return format, each_a_record(texts)


def read_texts(
    path: Path,
    *,
    unit: str,
    text: str | int | None = None,
    encoding: str | None = None,
    format: str | None = None,
    in_runs: bool = False,
) -> Iterator[str]:
    """The whole records of one file: its documents, or with unit "line" their lines, singly or as `line_runs`."""
    lines = line_runs if in_runs else whole_lines
    return _read(path, text, encoding, format, lambda format: lines if unit == "line" else whole)


def read_items(path: Path, *, text: str | int | None, encoding: str | None, format: str | None) -> Iterator[str]:
    """The lines of a plain text, or the whole rows or articles of any other file."""
    return _read(path, text, encoding, format, lambda format: whole_lines if format == "text" else whole)


def _read(
    path: Path,
    text: str | int | None,
    encoding: str | None,
    format: str | None,
    records_of: Callable[[str], Callable[[Iterator[Fragment]], Iterator[str]]],
) -> Iterator[str]:
    notes = rows.Notes()
    format, documents = open_documents(path, text, encoding, format, notes)
    yield from records_of(format)(documents)
    for note in describe_notes(str(path), notes):
        log.info(note)


def describe_notes(name: str, notes: rows.Notes) -> list[str]:
    return [f"{name}: {what}: {count:,}" for what, count in notes.items() if count]
