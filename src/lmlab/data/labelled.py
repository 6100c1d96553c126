"""Texts with labels, scores, tags or answers, from tables and CoNLL files."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lmlab.data.columns import Roles, Wanted, choose_roles
from lmlab.data.conll import is_conll
from lmlab.data.delimited import has_header
from lmlab.data.formats import Opened, open_file, report_notes
from lmlab.data.labels import report_joined, respell
from lmlab.data.records import (
    Rated,
    Record,
    Tagged,
    Task,
)
from lmlab.data.rows import Notes, Rows
from lmlab.data.spec import Name
from lmlab.data.targets import Reader
from lmlab.errors import LmlabError

log = logging.getLogger("lmlab")


@dataclass
class Gathered:
    """What the tables of one split gave."""

    records: list[Record] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    declared: Sequence[str] = ()
    articles: dict[str, str] = field(default_factory=dict)
    pair: bool | None = None


def read_examples(
    path: Path,
    task: Task,
    *,
    text: Name | None = None,
    text_pair: Name | None = None,
    label: Name | Sequence[Name] | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
    sheet: Name | None = None,
    known: Sequence[str] = (),
    columns: Mapping[str, str] = {},
    pair: bool | None = None,
    numbered: bool = True,
) -> list[Record]:
    """`known` are the model's labels, `numbered` if numbers stand for them, and `pair` whether it reads two texts."""
    wanted = Wanted(text, text_pair, label, pair, columns, known)
    file = open_file(Path(path), encoding, format, sheet)
    records = gather_labelled(str(path), [file], format, task, wanted, label_separator).records
    return respell(records, known, str(path), known if task == "classify" and numbered else ())


def gather_labelled(
    name: str, files: Iterable[Opened], format: str | None, task: Task, wanted: Wanted, separator: str | None
) -> Gathered:
    if separator == "":
        raise LmlabError('data.label_separator= is empty. Give what stands between two labels, such as ";"')
    if separator and task != "classify":
        raise LmlabError(f"data.label_separator= is for task=classify. With task={task}, leave it out")
    read, notes = Gathered(), Notes()
    for file in files:
        rows = _rows(for_task(file, format, task, labelled=True), task, wanted, notes)
        if not rows.sample:
            notes["files without rows skipped"] += 1
            continue
        roles = choose_roles(rows, task, wanted, labelled=True)
        reader = Reader(rows, roles, notes, separator, read.articles)
        if read.pair is None:  # The other files of a folder follow the first.
            chosen = _by_role(roles)
            named = {role: own for role, column in chosen.items() if (own := rows.header[column].strip())}
            read.columns = {role: str(at) for role, at in chosen.items() if getattr(wanted, role) is not None} | named
            read.declared, read.pair = reader.declared, roles.text_pair is not None
            wanted = replace(wanted, pair=read.pair, trained=read.columns)
            titles = (
                f'{role} from "{named[role]}"' if role in named else f"{role} from column {column}"
                for role, column in chosen.items()
            )
            log.info(f"{name}: {', '.join(titles)}")
        read.records += reader.records(task)
    report_notes(name, notes)
    hidden = task == "similarity" and all(type(r) is Rated and r.score == -1 for r in read.records)
    if not read.records or hidden:
        raise LmlabError(
            f"{name} holds no labelled examples. Check that it is the right place, with the right columns, "
            "and not a test set whose labels are hidden"
        )
    if task == "tag" and len(read.records) > 1 and all(type(r) is Tagged and len(r.words) == 1 for r in read.records):
        raise LmlabError(
            f"{name} has one word in each row. Give a sentence a row, or a CoNLL file: a word and its tag on each "
            "line, and an empty line after each sentence"
        )
    if separator is None:
        report_joined(read.records, name)
    return read


def _by_role(roles: Roles) -> dict[str, int]:
    label = roles.labels[0] if len(roles.labels) == 1 else None
    chosen = {"text": roles.text, "text_pair": roles.text_pair, "label": label}
    return {role: column for role, column in chosen.items() if column is not None}


def for_task(file: Opened, format: str | None, task: Task, labelled: bool) -> Opened:
    """The file, as CoNLL if it looks so and the user has named no `format`."""
    if format is None and task == "tag" and file.format in ("text", "tsv") and is_conll(file.head, labelled):
        return replace(file, format="conll")
    if file.format == "conll" and task != "tag":
        raise LmlabError(
            f"{file.name} has a tag for each word, which task={task} does not read. Use task=tag, or a table"
        )
    return file


def _rows(file: Opened, task: Task, wanted: Wanted, notes: Notes) -> Rows:
    if task == "tag" and file.format == "text" and "\t" not in file.head and not has_header(file.head, wanted.names):
        file = replace(file, format="conll")
    return file.rows(wanted.names, notes)
