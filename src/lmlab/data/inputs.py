"""Texts to predict for: one item for each row or line, so that the results line up with the file."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmlab.data.columns import Wanted, choose_roles
from lmlab.data.delimited import has_header
from lmlab.data.formats import open_file, report_notes
from lmlab.data.labelled import for_task
from lmlab.data.records import (
    Labelled,
    Question,
    Rated,
    Record,
    Task,
    texts_of,
)
from lmlab.data.rows import Notes
from lmlab.data.spec import Name
from lmlab.data.tables import Table
from lmlab.data.targets import Reader
from lmlab.errors import LmlabError

log = logging.getLogger("lmlab")


@dataclass(frozen=True)
class Inputs:
    items: list[Record | str]  # one for each row, line, sentence or question; a text to be tagged is a str
    table: Table | None  # the file's own header and cells, if it is a table


def read_inputs(
    path: Path,
    task: Task,
    *,
    pair: bool | None,
    text: Name | None = None,
    text_pair: Name | None = None,
    encoding: str | None = None,
    format: str | None = None,
    sheet: Name | None = None,
    columns: Mapping[str, str] = {},
) -> Inputs:
    wanted, notes = Wanted(text, text_pair, None, pair, columns), Notes()
    file = for_task(open_file(Path(path), encoding, format, sheet), format, task, labelled=False)
    chosen = text is not None or text_pair is not None
    if file.format == "text" and (format or not (chosen or has_header(file.head, wanted.names))):
        return Inputs(line_inputs(file.lines(), task, pair, str(path)), None)
    if file.format == "conll" and format is None:
        log.info(f"{path} is read as CoNLL, a word a line. If it is running text, give the format as text")
    rows = file.rows(wanted.names, notes)
    if not rows.sample:
        return Inputs([], Table(rows.header, []))
    reader = Reader(rows, choose_roles(rows, task, wanted, labelled=False), notes)
    every = rows.whole()
    items = [reader.unlabelled(task, row) for row in every]
    report_notes(str(path), notes)
    return Inputs(
        items, None if file.format == "conll" else Table(rows.header, [cells for _, cells in every], rows.separator)
    )


def line_inputs(lines: Iterable[str], task: Task, pair: bool | None, name: str) -> list[Record | str]:
    """An item a line, with a tab between the two texts of a pair, and between a question and its context."""
    if task == "tag":
        return list(lines)
    items: list[Any] = []
    for number, line in enumerate(lines, 1):
        first, tab, second = line.partition("\t")
        paired = task == "qa" or pair or (pair is None and bool(tab))
        if paired and line.strip() and line.count("\t") != 1:
            what = "a question and its context" if task == "qa" else "the two texts of a pair"
            raise LmlabError(
                f"{name}, line {number}: {line.count(chr(9))} tabs. Put one between {what}, "
                "or choose the columns of a table with data.text= and data.text_pair="
            )
        texts = (first.strip(), second.strip()) if paired else (line.strip(), None)
        items.append(Question(first.strip(), second) if task == "qa" else _TEXTS[task](*texts))
    if pair is None and task != "qa":
        pairs = sum(len(texts_of(item)) - 1 for item in items)
        report_notes(name, Notes({"lines with a tab, each read as a pair of texts": pairs}))
    return items


_TEXTS: dict[str, Callable[[str, str | None], Record]] = {"classify": Labelled, "similarity": Rated}
