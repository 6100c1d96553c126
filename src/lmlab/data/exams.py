"""A user's own exam: rows of multiple choice, of questions and answers, of minimal pairs, or of passages."""

import json
import string
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lmlab.data.formats import open_file, report_notes
from lmlab.data.rows import Notes, Row, Rows, as_list, as_text, fold
from lmlab.errors import LmlabError

_QUESTION = ("question", "prompt", "instruction", "goal", "query", "问题", "题目")
_CONTEXT = ("context", "passage")
_CHOICES = ("choices", "options", "endings", "选项")
_ANSWER = ("answer", "label", "answerkey", "gold", "target", "output", "completion", "答案")
_APART = [list("abcdefgh"), *([f"{stem}{n}" for n in range(1, 9)] for stem in ("sol", "option", "choice"))]
_PAIR = ("sentence_good", "sentence_bad")


@dataclass(frozen=True)
class Exam:
    kind: Literal["choice", "answer", "last word"]
    items: list[dict[str, Any]]  # each with a question, and choices with the right one's place or an answer


def read_exam(path: Path, encoding: str | None = None, format: str | None = None) -> Exam:
    notes = Notes()
    rows = open_file(path, encoding, format).rows([*_QUESTION, *_ANSWER, *_PAIR, "text"], notes)
    header, every = list(map(fold, rows.header)), list(rows.rows)

    def find(*names: str) -> int | None:
        return next((header.index(name) for name in names if name in header), None)

    def text(row: Row, column: int | None) -> str:
        return "" if column is None else rows.text(row, column).strip()

    question, answer, listed, pair = find(*_QUESTION), find(*_ANSWER), find(*_CHOICES), list(map(find, _PAIR))
    apart = max(([header.index(name) for name in names if name in header] for names in _APART), key=len)
    if None not in pair:
        exam = Exam(
            "choice", [{"question": "", "choices": [text(row, at) for at in pair], "answer": 0} for row in every]
        )
    elif question is not None and answer is not None:
        asked = ["\n".join(filter(None, [text(row, find(*_CONTEXT)), text(row, question)])) for row in every]
        if listed is None and len(apart) < 2:
            items = [{"question": own, "answer": text(row, answer)} for own, row in zip(asked, every, strict=True)]
            exam = Exam("answer", [item for item in items if all(item.values())])
        else:
            choices = [
                [text(row, at) for at in apart] if listed is None else _listed(rows, row, listed) for row in every
            ]
            right = _right(rows, every, choices, [text(row, answer) for row in every])
            exam = Exam("choice", [_choice(*item) for item in zip(asked, choices, right, strict=True)])
    elif header == ["text"]:
        parts = (text(row, 0).rpartition(" ") for row in every)
        exam = Exam("last word", [{"question": start, "answer": f" {word}"} for start, _, word in parts if start])
    else:
        raise LmlabError(
            f"{path} is no exam. Give it the columns question and answer, with choices or A, B, C... if there are any; "
            f"or sentence_good and sentence_bad; or only text. It has {', '.join(map(rows.title, range(len(header))))}"
        )
    report_notes(
        str(path), notes + Notes({"rows without a question or an answer skipped": len(every) - len(exam.items)})
    )
    if not exam.items:
        raise LmlabError(f"{path} holds no question. Check that it is the right file")
    return exam


def _choice(question: str, choices: list[str], right: int) -> dict[str, Any]:
    """A row may have fewer choices than the table has columns."""
    return {"question": question, "choices": list(filter(None, choices)), "answer": sum(map(bool, choices[:right]))}


def _listed(rows: Rows, row: Row, column: int) -> list[str]:
    cell = row[1][column]
    with suppress(TypeError, ValueError):
        cell = json.loads(cell)
    if (items := as_list(cell.get("text") if isinstance(cell, dict) else cell)) is None:
        raise LmlabError(f'{rows.place(row[0])}: "{rows.title(column)}" is no list. Write it as ["one", "other"]')
    return [as_text(item).strip() for item in items]


def _right(rows: Rows, every: list[Row], choices: list[list[str]], answers: list[str]) -> list[int]:
    """The whole file names its right choices in one way: by their text, a letter, or a number from 0 or from 1."""
    ways = {
        "text": lambda own: own,
        "letters": lambda own: list(string.ascii_lowercase[: len(own)]),
        "numbers from 0": lambda own: [str(place) for place in range(len(own))],
        "numbers from 1": lambda own: [str(place + 1) for place in range(len(own))],
    }
    found = {
        way: [
            names.index(fold(answer)) if fold(answer) in names and own[names.index(fold(answer))] else -1
            for own, answer in zip(choices, answers, strict=True)
            for names in [list(map(fold, name(own)))]
        ]
        for way, name in ways.items()
    }
    fitting = {tuple(places): way for way, places in found.items() if -1 not in places}
    if len(fitting) > 1:
        raise LmlabError(f"{rows.name}: its answers could be {' or '.join(fitting.values())}. Give them as A, B, C...")
    if not fitting:
        at = min(found.values(), key=lambda places: places.count(-1)).index(-1)
        raise LmlabError(f'{rows.place(every[at][0])}: the answer "{answers[at]}" is none of its choices. Correct it')
    return list(next(iter(fitting)))
