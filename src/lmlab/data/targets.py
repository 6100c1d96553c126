"""From the rows of a table to the records of a task. A row without its text or its target is counted and left out."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lmlab.data import column_names
from lmlab.data.answers import locate, read_answers
from lmlab.data.cells import NO_NUMBER, NUMBER, Cell, as_list, as_text, fold
from lmlab.data.columns import Columns, Roles
from lmlab.data.records import Labelled, Question, Rated, Record, Tagged, Task
from lmlab.data.rows import Notes, Row, Rows
from lmlab.errors import LmlabError

_YES = ("1", "1.0", "true", "yes", "y", "x", "是")
_NO = ("0", "0.0", "false", "no", "n", "", "否")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_NO_TEXT = "rows without text skipped"
_NO_LABEL = "rows without a label skipped"


@dataclass
class Reader:
    rows: Rows
    roles: Roles
    notes: Notes
    separator: str | None = None
    articles: dict[str, str] = field(default_factory=dict)  # filled with the title of each context that has one

    @property
    def declared(self) -> Sequence[str]:
        """The labels in the table's own order, if it has one."""
        labels = self.roles.labels
        return [self.rows.title(c) for c in labels] if len(labels) > 1 else self.rows.classes.get(labels[0], ())

    def records(self, task: Task) -> Iterator[Record]:
        return {"classify": self._labelled, "similarity": self._rated, "tag": self._tagged, "qa": self._asked}[task]()

    def unlabelled(self, task: Task, row: Row) -> Record | str:
        if task == "tag":
            words = as_list(row[1][self.roles.text])
            return self.rows.text(row, self.roles.text) if words is None else Tagged(tuple(map(as_text, words)))
        text, pair = self._texts(row)
        if task == "qa":
            return Question(text, self._context(row))
        return Labelled(text, pair) if task == "classify" else Rated(text, pair)

    def _texts(self, row: Row) -> tuple[str, str | None]:
        text, pair = self.rows.text(row, self.roles.text).strip(), self.roles.text_pair
        return text, None if pair is None else self.rows.text(row, pair).strip()

    def _context(self, row: Row) -> str:
        """With its spaces, which offsets count."""
        assert self.roles.text_pair is not None
        return self.rows.text(row, self.roles.text_pair)

    def _with_texts(self) -> Iterator[tuple[Row, str, str | None]]:
        for row in self.rows.rows:
            text, pair = self._texts(row)
            if text and pair != "":
                yield row, text, pair
            else:
                self.notes[_NO_TEXT] += 1

    def _fault(self, row: Row, column: int, cause: str, way_out: str = "Correct it") -> LmlabError:
        return LmlabError(
            f'{self.rows.place(row[0])}: "{self.rows.title(column)}" {cause}. '
            f"{way_out}, or choose another column with data.label="
        )

    def _label(self, row: Row, column: int, cell: Cell) -> str:
        """Empty if there is none, or if it is hidden, as -1 among named classes."""
        if isinstance(cell, list | dict | bytes):
            raise self._fault(row, column, f"holds a value of type {type(cell).__name__}, not a label")
        if (names := self.rows.classes.get(column)) and isinstance(cell, int):
            return names[cell] if 0 <= cell < len(names) else ""
        return " ".join(as_text(cell).split())

    def _labelled(self) -> Iterator[Record]:
        for row, text, pair in self._with_texts():
            labels = self._ticked(row) if len(self.roles.labels) > 1 else self._listed(row, self.roles.labels[0])
            if labels is None:
                self.notes[_NO_LABEL] += 1
            else:
                yield Labelled(text, pair, labels)

    def _listed(self, row: Row, column: int) -> tuple[str, ...] | None:
        cell = row[1][column]
        items = as_list(cell)
        if items is None:
            label = self._label(row, column, cell)
            if self.separator is None:
                return (label,) if label else None
            items = label.split(self.separator)
        return tuple(dict.fromkeys(filter(None, (self._label(row, column, item) for item in items))))

    def _ticked(self, row: Row) -> tuple[str, ...] | None:
        marks = {column: as_text(row[1][column]).strip() for column in self.roles.labels}
        if set(marks.values()) <= {"", "-1"}:
            return None
        for column, mark in marks.items():
            if mark.casefold() not in _YES + _NO:
                raise self._fault(row, column, f'holds "{mark[:40]}"', "Write 1 or 0 in each column of a class")
        return tuple(self.rows.title(column) for column, mark in marks.items() if mark.casefold() in _YES)

    def _rated(self) -> Iterator[Record]:
        column = self.roles.labels[0]
        rows = [(row, text, pair, fold(as_text(row[1][column]))) for row, text, pair in self._with_texts()]
        decimal_commas = any("," in written and not _THOUSANDS.fullmatch(written) for *_, written in rows)
        for row, text, pair, written in rows:
            if written in NO_NUMBER:
                self.notes["rows without a score skipped"] += 1
                continue
            if not NUMBER.fullmatch(written) or not math.isfinite(score := float(written.replace(",", "."))):
                raise self._fault(row, column, f'holds "{written[:40]}", not a number')
            if "," in written and not decimal_commas:
                cause = f'holds "{written}", where the comma may mark decimals or thousands'
                raise self._fault(row, column, cause, "Write it with a decimal point and no comma")
            yield Rated(text, pair, score)

    def _tagged(self) -> Iterator[Record]:
        column = self.roles.labels[0]
        for row in self.rows.rows:
            given, cell = self.unlabelled("tag", row), row[1][column]
            words = given.words if isinstance(given, Tagged) else tuple(str(given).split())
            items = as_list(cell)
            tags = [self._label(row, column, item) for item in (as_text(cell).split() if items is None else items)]
            if not words or not any(tag not in ("", "_") for tag in tags):
                self.notes[_NO_LABEL if words else _NO_TEXT] += 1
                continue
            if isinstance(given, str) and len(words) != len(tags):  # Chinese is often tagged by character.
                words = next((tuple(form) for form in (given, "".join(words)) if len(form) == len(tags)), words)
            if len(words) != len(tags) or not all(tags):
                cause = f"has {sum(map(bool, tags))} tags for {len(words)} words"
                raise self._fault(row, column, cause, "Give each word one")
            kept = [at for at, word in enumerate(words) if word.strip()]
            self.notes["words that are only a space skipped"] += len(words) - len(kept)
            if kept:
                yield Tagged(tuple(words[at] for at in kept), tuple(tags[at] for at in kept))

    def _asked(self) -> Iterator[Record]:
        columns = Columns(self.rows)
        start = columns.usual(column_names.ANSWER_START, "", "", strict=False)
        title = columns.usual(column_names.ARTICLE, "", "", strict=False)
        for row, question, _ in self._with_texts():
            cells, context = row[1], self._context(row)
            answers = read_answers(cells[self.roles.labels[0]], None if start is None else cells[start])
            spans = locate(answers or [], context, self.notes)
            if answers is None or (answers and not spans):
                self.notes["questions without a usable answer skipped"] += 1
                continue
            if title is not None and (article := as_text(cells[title]).strip()):
                self.articles[context] = min(article, self.articles.get(context, article))
            yield Question(question, context, spans)
