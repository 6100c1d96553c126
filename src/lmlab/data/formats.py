"""Telling a file's format, and reading its documents or its rows."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NoReturn, get_args

from lmlab.data import wiki
from lmlab.data.binary_rows import read_parquet, read_spreadsheet
from lmlab.data.columns import column_texts
from lmlab.data.conll import read_conll
from lmlab.data.delimited import has_header, read_delimited
from lmlab.data.fragments import Fragment, each_a_record, line_runs, one_record, whole, whole_lines
from lmlab.data.json_rows import read_json, read_json_lines
from lmlab.data.reading import open_bytes, plain_suffix, read_blocks, short_lines
from lmlab.data.rows import Notes, Rows, with_text
from lmlab.data.spec import Format, Name
from lmlab.errors import LmlabError

log = logging.getLogger("lmlab")

BY_SUFFIX = {
    **{f".{format}": format for format in ("csv", "tsv", "json", "jsonl", "parquet", "xlsx", "conll")},
    **{".tab": "tsv", ".ndjson": "jsonl", ".pq": "parquet", ".conllu": "conll"},
    **dict.fromkeys([".xls", ".xlsm"], "xlsx"),
}
_BY_BYTES = {
    "parquet": re.compile(b"PAR1\x15"),
    "xlsx": re.compile(rb"PK\x03\x04.{26}(\[Content_Types|_rels|docProps|xl/)", re.DOTALL),
}
_BY_START = {
    "mediawiki": re.compile(r"\s*(<\?xml[^>]*>\s*)?<mediawiki\b"),
    "wikiextractor": re.compile(r"\s*<doc id="),
    "jsonl": re.compile(r'\s*\{ *"[^"\n]*" *:.*\}[ \t]*\n\s*\{'),
    "json": re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*" *:'),
}


@dataclass(frozen=True)
class Opened:
    """A file of known format, to be read once."""

    path: Path
    format: str
    head: str  # the first of the blocks; a binary format has none
    blocks: Iterator[str]
    sheet: Name | None = None
    title: str | None = None  # for messages, where the path would tell the user nothing

    @property
    def name(self) -> str:
        return self.title or str(self.path)

    def lines(self) -> Iterator[str]:
        return whole_lines(one_record(short_lines(self.blocks, self.name)))

    def rows(self, expected: Collection[str], notes: Notes) -> Rows:
        """`expected` are the names that the user has given for columns. Plain text is tried as a table."""
        name = self.name
        match self.format:
            case "parquet":
                return read_parquet(name, self.path)
            case "xlsx":
                return read_spreadsheet(self.path, self.sheet, expected, notes)
            case "jsonl":
                return read_json_lines(name, self.lines(), notes)
            case "json":
                return read_json(name, self.blocks, expected, notes)
            case "conll":
                return read_conll(name, self.lines(), expected, notes)
            case "csv" | "tsv" | "text":
                return read_delimited(name, short_lines(self.blocks, name), self.format == "tsv", expected, notes)
        raise LmlabError(f"{name} holds wiki articles, which have no columns. Give a table")


def open_file(path: Path, encoding: str | None, format: str | None, sheet: Name | None = None) -> Opened:
    if format is not None and format not in get_args(Format):
        raise LmlabError(f'"{format}" is not a format. Choose from {", ".join(get_args(Format))}')
    named = format or BY_SUFFIX.get(plain_suffix(path))
    if format is None and named not in _BY_BYTES and path.is_file():  # A pipe can't be read twice.
        with open_bytes(path) as file:
            first = file.read(64)
        named = next((name for name, start in _BY_BYTES.items() if start.match(first)), named)
    if named in _BY_BYTES:
        return Opened(path, named, "", iter(()), sheet)
    rest = read_blocks(path, encoding)
    head = next(rest, "")
    shown = next((name for name, start in _BY_START.items() if start.match(head)), "text")
    if format is None and {named, shown} == {"json", "jsonl"}:  # Each is often saved under the other's name.
        named = "json" if head.lstrip().startswith("[") else "jsonl"
    return Opened(path, named or shown, head, chain([head], rest))


def open_documents(file: Opened, text: Name | None, told: bool, notes: Notes) -> tuple[str, Iterator[Fragment]]:
    """The format of a file, `told` if the user named it, and its documents: rows, articles, or a whole plain text."""
    if not told and file.format == "text" and text is not None:
        if "\t" in file.head.partition("\n")[0]:
            file = replace(file, format="tsv")
        elif has_header(file.head, [str(text)]):
            file = replace(file, format="csv")
    if text is not None and file.format in ("text", "mediawiki", "wikiextractor"):
        notes["files that have no columns to choose from, read whole"] += 1
    match file.format:
        case "text":
            return file.format, one_record(file.blocks)
        case "mediawiki":
            texts = wiki.dump_articles(file.blocks, file.name, notes)
        case "wikiextractor":
            texts = wiki.extracted_articles(file.lines(), file.name, notes)
        case _:
            rows = file.rows([] if text is None else [str(text)], notes)
            texts = with_text(column_texts(rows, text, words=file.format == "conll"), notes)
    return file.format, each_a_record(texts)


def refuse_column(path: Path) -> NoReturn:
    raise LmlabError(f"{path} is plain text, without columns. Leave data.text= out, or set data.format=csv")


def read_texts(
    path: Path,
    *,
    unit: str,
    text: str | int | None = None,
    encoding: str | None = None,
    format: str | None = None,
    sheet: Name | None = None,
    in_runs: bool = False,
) -> Iterator[str]:
    """The whole records of one file: its documents, or with unit "line" their lines, singly or as `line_runs`."""
    lines = line_runs if in_runs else whole_lines
    return _read(path, text, encoding, format, sheet, lambda format: lines if unit == "line" else whole)


def read_items(
    path: Path, *, text: str | int | None, encoding: str | None, format: str | None, sheet: Name | None = None
) -> Iterator[str]:
    """The lines of a plain text, or the whole rows or articles of any other file."""
    return _read(path, text, encoding, format, sheet, lambda format: whole_lines if format == "text" else whole)


def _read(
    path: Path,
    text: str | int | None,
    encoding: str | None,
    format: str | None,
    sheet: Name | None,
    records_of: Callable[[str], Callable[[Iterator[Fragment]], Iterator[str]]],
) -> Iterator[str]:
    notes = Notes()
    found, documents = open_documents(open_file(path, encoding, format, sheet), text, format is not None, notes)
    if found == "text" and text is not None and format is None:
        refuse_column(path)
    yield from records_of(found)(documents)
    report_notes(str(path), notes)


def report_notes(name: str, notes: Notes) -> None:
    for note in describe_notes(name, notes):
        log.info(note)


def describe_notes(name: str, notes: Notes) -> list[str]:
    return [f"{name}: {what}: {count:,}" for what, count in notes.items() if count]
