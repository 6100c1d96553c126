"""What `predict` gives: a network's outcomes in the user's terms, and as columns beside the user's own.

Offsets count characters, so that `text[start:end]` is the entity, the word or the answer.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

from lmlab.errors import LmlabError
from lmlab.evaluation.entities import chunks

if TYPE_CHECKING:
    from lmlab.data.tables import Table
    from lmlab.objectives.outcomes import Tags

_PLACES = 6  # of a number in a table


@dataclass(frozen=True)
class Classification:
    text: str
    pair: str | None
    label: str  # the likeliest
    probability: float
    labels: tuple[str, ...] | None  # if a text may have any number: those above one half, likeliest first
    probabilities: dict[str, float]

    def cells(self, details: bool) -> dict[str, Any]:
        each = {f"probability_{label}": round(value, _PLACES) for label, value in self.probabilities.items()}
        if self.labels is not None:
            return {"labels": "; ".join(self.labels)} | (each if details else {})
        return {"label": self.label, "probability": round(self.probability, _PLACES)} | (each if details else {})


@dataclass(frozen=True)
class Rating:
    text: str
    pair: str | None
    score: float

    def cells(self, details: bool) -> dict[str, Any]:
        return {"score": round(self.score, _PLACES)}


@dataclass(frozen=True)
class Marked:
    """An entity with its type, or a word with its tag."""

    text: str
    label: str
    start: int
    end: int
    probability: float  # of an entity: the mean over its words' tags

    def cells(self) -> dict[str, Any]:
        return vars(self) | {"probability": round(self.probability, _PLACES)}


@dataclass(frozen=True)
class Tagging:
    text: str
    entities: list[Marked] | None  # None for plain tags, such as parts of speech
    words: list[Marked]

    @classmethod
    def of(cls, text: str, spans: list[tuple[int, int]], tags: Tags, with_entities: bool) -> Self:
        def marked(label: str, first: int, stop: int) -> Marked:
            start, end = spans[first][0], spans[stop - 1][1]
            return Marked(text[start:end], label, start, end, fmean(tags.probabilities[first:stop]))

        entities = [marked(*chunk) for chunk in chunks(tags.tags)] if with_entities else None
        return cls(text, entities, [marked(tag, index, index + 1) for index, tag in enumerate(tags.tags)])

    def cells(self, details: bool) -> dict[str, Any]:
        words = {"words": [word.text for word in self.words], "tags": [word.label for word in self.words]}
        if self.entities is None:
            return words
        return {"entities": [entity.cells() for entity in self.entities]} | (words if details else {})


@dataclass(frozen=True)
class Reply:
    question: str
    context: str
    answer: str  # empty if the model finds none
    start: int
    end: int
    probability: float

    def cells(self, details: bool) -> dict[str, Any]:
        span = {"answer": self.answer, "start": self.start, "end": self.end}
        return span | {"probability": round(self.probability, _PLACES)}


Result = Classification | Rating | Tagging | Reply


@dataclass(frozen=True)
class Predictions:
    """For the rows or lines of a file."""

    each: list[Result | None]  # None where there is no text
    given: Table | None  # the file's own cells, if it is a table
    source: Path | None

    def table(self, details: bool = False) -> Table:
        """The user's table, or else the texts, with the predictions on the right.

        `details` adds each class's probability, or each word's tag.
        """
        from lmlab.data.tables import Table

        given = self.given
        if given is None:
            texts = self._columns([{} if result is None else _texts(result) for result in self.each])
            given = Table(list(texts), list(zip(*texts.values(), strict=True)))
        return given.with_columns(self._columns([result.cells(details) if result else {} for result in self.each]))

    def write(self, path: str | Path, details: bool = False) -> None:
        """Write `table` in the format that the name ends in: .csv, .tsv, .xlsx, .json, .jsonl or .parquet."""
        from lmlab.data.tables import write_table

        path = Path(path).expanduser()
        if self.source and self.source.exists() and path.exists() and path.samefile(self.source):
            raise LmlabError(f"Writing {path} would overwrite the input: choose another file")
        write_table(self.table(details), path)

    @staticmethod
    def _columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
        return {name: [row.get(name) for row in rows] for name in {name: None for row in rows for name in row}}


def _texts(result: Result) -> dict[str, str]:
    texts = {name: getattr(result, name, None) for name in ("text", "pair", "question", "context")}
    return {name: text for name, text in texts.items() if text is not None}
