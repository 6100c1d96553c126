"""Which column has which role: as the user says, else by its name, else by its content where that leaves no doubt."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lmlab.data import column_names as names
from lmlab.data.cells import NO_NUMBER, NUMBER, as_list, as_text, fold
from lmlab.data.column_names import Ranks, plain
from lmlab.data.records import Task
from lmlab.data.rows import Rows
from lmlab.data.spec import Name
from lmlab.errors import LmlabError

_CODE = re.compile(r"(?=.*\d)[!-~]+( [\d:.+]+)?")  # such as a17, a web address or a time
_DATE = re.compile(r"\d{4}[-/年]\d\d?[-/月]\d|\d\d?[./]\d\d?[./]\d{4}")
_FEW = 20  # rows, too few for classes to come again


@dataclass(frozen=True)
class Wanted:
    """What the user has said about the columns, and what is known from training."""

    text: Name | None = None
    text_pair: Name | None = None
    label: Name | Sequence[Name] | None = None
    pair: bool | None = None  # whether there must be a second text; None: if the table has one
    trained: Mapping[str, str] = field(default_factory=dict)  # the training table's name for each role
    classes: Sequence[str] = ()  # the model's, each of which may have a column

    @property
    def labels(self) -> list[Name]:
        return [] if self.label is None else [self.label] if isinstance(self.label, str | int) else list(self.label)

    @property
    def names(self) -> list[str]:
        given = [self.text, self.text_pair, *self.labels, *(n for n in self.trained.values() if not n.isdecimal())]
        return [str(name) for name in given if name not in (None, "none")]


@dataclass(frozen=True)
class Roles:
    text: int
    text_pair: int | None = None
    labels: tuple[int, ...] = ()


def choose_roles(rows: Rows, task: Task, wanted: Wanted, labelled: bool) -> Roles:
    if not any(map(str.strip, rows.header)):  # Columns that training was given by number hold for such a table too.
        numbers: dict[str, Any] = {
            role: int(name)
            for role, name in wanted.trained.items()
            if name.isdecimal() and int(name) < len(rows.header) and getattr(wanted, role) is None
        }
        wanted = replace(wanted, **{role: at for role, at in numbers.items() if labelled or role != "label"})
    columns = Columns(rows)
    text = columns.given(wanted.text, "text")
    pair = columns.given(wanted.text_pair, "text_pair") if wanted.text_pair != "none" else None
    labels = [columns.named(name, "label") for name in wanted.labels]
    if task == "tag" and pair is not None:
        raise LmlabError("Tagging reads one text. Leave data.text_pair= out")
    if task != "classify" and len(labels) > 1:
        raise LmlabError(f"task={task} has one column of targets. Choose it with data.label=NAME")
    may_pair = wanted.text_pair != "none" and wanted.pair is not False
    if text is None:
        text = columns.take(wanted.trained.get("text"))
    if pair is None and may_pair:
        pair = columns.take(wanted.trained.get("text_pair"))
    if not labels and (label := columns.take(wanted.trained.get("label"))) is not None:
        labels = [label]
    if not labels and task == "classify" and wanted.classes:
        labels = columns.take_all(wanted.classes)

    if task == "qa":
        text = columns.require(text, names.QUESTION, "text", "the questions")
        pair = columns.require(pair, names.CONTEXT, "text_pair", "the contexts")
        if labelled and not labels:
            labels = [columns.require(None, names.ANSWER, "label", "the answers")]
    elif task == "tag":
        text = _words(columns) if text is None else text
        if labelled and not labels:
            lists = [] if any(rows.header) else columns.free()[-1:]  # CoNLL ends a line with the tag
            labels = [columns.require(None, names.TAGS, "label", "the tags", lists or columns.free())]
    else:
        if pair is None and may_pair and (wanted.text is None or wanted.pair or task == "similarity"):
            text, pair = columns.usual_pair(text)
        ranks = names.CLASS if task == "classify" else names.SCORE
        if not labels and (label := columns.usual(ranks, "label", "the labels", strict=labelled)) is not None:
            labels = [label]
        if text is None:
            text = columns.usual(names.TEXT, "text", "the text")
        prose = columns.prose()
        likely_pair = wanted.pair or task == "similarity" or (labelled and not any(rows.header))
        if text is None and pair is None and may_pair and likely_pair and len(prose) == 2:
            text, pair = map(columns.claim, prose)
        text = columns.require(text, [], "text", "the text", prose)
        if pair is None and wanted.pair:
            pair = columns.require(None, [], "text_pair", "the second text of each pair", columns.prose())
        if labelled and not labels:
            fits = columns.is_class if task == "classify" else columns.is_numeric
            labels = [columns.require(None, [], "label", "the labels", [c for c in columns.free() if fits(c)])]
    return Roles(text, pair, tuple(labels) if labelled else ())


def column_texts(rows: Rows, wanted: Name | None, words: bool = False) -> Iterator[str]:
    """The text of each row of a corpus. With `words`, the cells are lists of them."""
    if not rows.sample:
        return iter(())
    columns = Columns(rows)
    column = columns.given(wanted, "text")
    if words:
        at = _words(columns) if column is None else column
        return (" ".join(cells[at]) for _, cells in rows.rows)
    column = columns.require(column, names.TEXT, "text", "the text", columns.prose())
    return (rows.text(row, column) for row in rows.rows)


def _words(columns: "Columns") -> int:
    free = columns.free()
    lists = [column for column in free if not columns.is_numbering(column) and as_list(columns.cells[column][0])]
    by_content = lists[:1] if lists and not any(columns.rows.header) else columns.prose()
    return columns.require(None, names.WORDS, "text", "the words", by_content)


class Columns:
    """Hands each column of a table out once."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.taken: set[int] = set()
        self.all = range(len(rows.header))
        self.cells = [[row[column] for row in rows.sample if as_text(row[column]).strip()] for column in self.all]
        self.texts = [[as_text(cell).strip() for cell in cells] for cells in self.cells]
        self.sizes = [len("".join(texts).encode()) / max(1, len(texts)) for texts in self.texts]  # in bytes a cell
        self.largest = max(self.sizes, default=0)

    def claim(self, column: int) -> int:
        self.taken.add(column)
        return column

    def given(self, name: Name | None, key: str) -> int | None:
        return None if name is None else self.named(name, key)

    def named(self, name: Name, key: str) -> int:
        """The column of that name or, failing that, of that number, counted from 0."""
        name = str(name)
        found = self._called(name)
        if len(found) > 1:
            raise self.error(f'has {len(found)} columns "{name}"', key, str(found[0]))
        if not found and name.isdecimal() and int(name) in self.all:
            found = [int(name)]
        if not found:
            raise self.error(f'has no column "{name}"', key)
        if found[0] in self.taken:
            raise self.error(f'has its column "{name}" chosen twice', key)
        return self.claim(found[0])

    def take(self, name: str | None) -> int | None:
        found = [] if name is None else [column for column in self._called(name) if column not in self.taken]
        return self.claim(found[0]) if len(found) == 1 else None

    def take_all(self, wanted: Sequence[str]) -> list[int]:
        found = [self._called(name) for name in wanted]
        return [self.claim(own[0]) for own in found] if all(len(own) == 1 for own in found) else []

    def usual(self, ranks: Ranks, key: str, what: str, strict: bool = True) -> int | None:
        for rank in ranks:
            found = [c for c in self.all if c not in self.taken and plain(self.rows.header[c]) in rank]
            if len(found) == 1:
                return self.claim(found[0])
            if found and strict:
                twins = len({fold(self.rows.header[column]) for column in found}) == 1
                example = str(found[0]) if twins else self.rows.title(found[0])
                raise self.error(f"has {len(found)} columns that could hold {what}", key, example)
        return None

    def usual_pair(self, text: int | None) -> tuple[int | None, int | None]:
        called = {plain(self.rows.header[c]): c for c in self.all if c == text or c not in self.taken}
        for first, second in names.PAIRS:
            if first in called and second in called and text in (None, called[first]) and self.cells[called[second]]:
                return self.claim(called[first]), self.claim(called[second])
        return text, None

    def require(self, column: int | None, ranks: Ranks, key: str, what: str, fitting: Sequence[int] = ()) -> int:
        """`column`, else the one with a usual name, else the only one whose content fits."""
        if column is None:
            column = self.usual(ranks, key, what)
        if column is not None:
            return column
        fitting = [column for column in fitting if column not in self.taken]
        if len(fitting) == 1:
            return self.claim(fitting[0])
        cause = f"has {len(fitting)} columns that could hold {what}" if fitting else f"has no column for {what}"
        raise self.error(cause, key, self.rows.title(fitting[0]) if fitting else None)

    def error(self, cause: str, key: str, example: str | None = None) -> LmlabError:
        def shown(column: int) -> str:
            if name := self.rows.header[column].strip():
                return f'"{name}"'
            first = "".join(self.texts[column][:1])
            return f"{column} ({first[:20]}{'…' * (len(first) > 20)})" if first else str(column)

        if example is None:
            likely = [column for column in self.free() if self.is_class(column)] if key == "label" else self.prose()
            example = self.rows.title(likely[0]) if likely else "NAME"
        listed = ", ".join(map(shown, self.all[:20])) or "none"
        example = f'"{example}"' if " " in example else example
        return LmlabError(f"{self.rows.name} {cause}. Its columns are {listed}: choose with data.{key}={example}")

    def free(self) -> list[int]:
        """The columns that content may give a role: not taken, not empty, and no ids or dates."""
        return [c for c in self.all if c not in self.taken and self.cells[c] and not self._is_id(c)]

    def prose(self) -> list[int]:
        textual = [
            column
            for column in self.free()
            if any(isinstance(cell, str) for cell in self.cells[column]) and not self.is_numeric(column)
        ]
        most = max((self.sizes[column] for column in textual), default=0)
        longest = [column for column in textual if most < 1.5 * self.sizes[column]]
        return [column for column in textual if not self.is_class(column)] or longest

    def is_numeric(self, column: int) -> bool:
        texts = [text for text in self.texts[column] if text.casefold() not in NO_NUMBER]
        return sum(bool(NUMBER.fullmatch(text)) for text in texts) > 0.9 * len(texts)

    def is_class(self, column: int) -> bool:
        texts, size = self.texts[column], self.sizes[column]
        if self.is_numeric(column) or (len(set(texts)) <= len(texts) / 2 and size <= 40):
            return True
        return len(texts) < _FEW and size <= 20 and self.largest >= 1.5 * size

    def is_numbering(self, column: int) -> bool:
        """Whether lists count their own items, as those of the words' numbers in a sentence do."""
        return all(isinstance(c, list) and all(str(item).isdecimal() for item in c) for c in self.cells[column])

    def _is_id(self, column: int) -> bool:
        texts = self.texts[column]
        if names.ID.fullmatch(self.rows.header[column].strip()) or all(map(_DATE.match, texts)):
            return True
        if len(texts) < 3 or len(set(texts)) < 0.9 * len(texts) or any(as_list(c) for c in self.cells[column][:1]):
            return False
        return all(text.isdecimal() or (_CODE.fullmatch(text) and not NUMBER.fullmatch(text)) for text in texts)

    def _called(self, name: str) -> list[int]:
        for form in (str, fold, plain):
            if form(name) and (found := [c for c in self.all if form(self.rows.header[c]) == form(name)]):
                return found
        return []
