"""A user's own exam: rows of multiple choice, of questions and answers, of minimal pairs, or of passages."""

import glob
import re
import string
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lmlab.data.cells import as_list, as_printed, as_text, fold
from lmlab.data.column_names import ID, plain
from lmlab.data.formats import open_file, read_texts, report_notes
from lmlab.data.reading import plain_name
from lmlab.data.rows import Notes, Row, Rows
from lmlab.data.spec import Name
from lmlab.errors import LmlabError

_QUESTION = ("question", "prompt", "instruction", "goal", "query", "ctx", "问题", "题目")
_CONTEXT = ("context", "passage")
_CHOICES = ("choices", "options", "endings", "选项")
_ANSWER = ("answer", "label", "answerkey", "gold", "target", "output", "completion", "correct answer", "答案")
_APART = re.compile(r"(|sol|option|choice|answer|ending|选项)([a-j]|(?<=\D)\d\d?)")
_PAIR = ("sentence_good", "sentence_bad")


@dataclass(frozen=True)
class Exam:
    kind: Literal["choice", "answer", "last word"]
    items: list[dict[str, Any]]  # each with a question, and choices with the right one's place or an answer


def read_exam(path: Path, encoding: str | None = None, format: str | None = None, sheet: Name | None = None) -> Exam:
    notes = Notes()
    rows = open_file(path, encoding, format, sheet).rows([*_QUESTION, *_ANSWER, *_PAIR, "text"], notes)
    every = rows.whole()
    exam = _exam(path, rows, every) if every else Exam("answer", [])
    notes["rows without a question or an answer skipped"] = len(every) - len(exam.items)
    report_notes(str(path), notes)
    if not exam.items:
        raise LmlabError(f"{path} holds no question. Check that it is the right file")
    return exam


def _exam(path: Path, rows: Rows, every: list[Row]) -> Exam:
    def texts(column: int | None) -> list[str]:
        return ["" if column is None else rows.text(row, column).strip() for row in every]

    if None not in (pair := list(map(rows.find, _PAIR))):
        pairs = filter(all, zip(*map(texts, pair), strict=True))
        return Exam("choice", [_choice("", list(both), 0) for both in pairs])
    if [plain(name) for name in rows.header if name.strip() and not ID.fullmatch(name.strip())] == ["text"]:
        parts = (text.rpartition(" ") for text in texts(rows.find("text")))
        return Exam("last word", [{"question": start, "answer": f" {word}"} for start, _, word in parts if start])
    question, answer, listed, apart = rows.find(*_QUESTION), rows.find(*_ANSWER), rows.find(*_CHOICES), _apart(rows)
    if len(rows.header) > 3 and not any(rows.header):  # as MMLU is shared
        question, *apart, answer = range(len(rows.header))
    if question is None or not (answers := _labels_beside(path, len(every)) if answer is None else texts(answer)):
        titles = ", ".join(map(rows.title, range(len(rows.header))))
        raise LmlabError(
            f"{path} is no exam. Give it the columns question and answer, with choices or A, B, C... if there are any; "
            f"or sentence_good and sentence_bad; or only text. It has {titles}"
        )
    asked = [
        (row, "\n".join(filter(None, [context, own])), right)
        for row, context, own, right in zip(every, texts(rows.find(*_CONTEXT)), texts(question), answers, strict=True)
        if own and right
    ]
    if not asked or (listed is None and len(apart) < 2):
        return Exam("answer", [{"question": own, "answer": right} for _, own, right in asked])
    kept, questions, answers = map(list, zip(*asked, strict=True))
    if listed is None:
        choices = [[rows.text(row, at).strip() for at in apart] for row in kept]
    else:
        choices = [_listed(rows, row, listed) for row in kept]
        answers = [_lettered(row[1][listed], right) for row, right in zip(kept, answers, strict=True)]
    places = _right(rows, kept, choices, answers)
    return Exam("choice", [_choice(*item) for item in zip(questions, choices, places, strict=True)])


def _apart(rows: Rows) -> list[int]:
    """The columns of the choices, where each has one: A and B, option_1 and option_2, and the like."""
    series = defaultdict(list)
    for column, name in enumerate(rows.header):
        if match := _APART.fullmatch(plain(name)):
            series[match[1]].append((match[2].zfill(2), column))
    longest = max([[], *series.values()], key=len)
    return [column for _, column in sorted(longest)]


def labels_file(path: Path) -> Path | None:
    """PIQA and its kin keep the answers of valid.jsonl in valid-labels.lst, one a line."""
    return min(path.parent.glob(glob.escape(Path(plain_name(path)).stem) + "[-_]labels.*"), default=None)


def _labels_beside(path: Path, count: int) -> list[str]:
    if (file := labels_file(path)) is None:
        return []
    labels = "\n".join(read_texts(file, unit="line", format="text")).rstrip().split("\n")
    if len(labels) != count:
        raise LmlabError(f"{path} has {count:,} rows, but {file} has {len(labels):,} lines. Give each row one answer")
    return [label.strip() for label in labels]


def _choice(question: str, choices: list[str], right: int) -> dict[str, Any]:
    """A row may have fewer choices than the table has columns."""
    return {"question": question, "choices": list(filter(None, choices)), "answer": sum(map(bool, choices[:right]))}


def _listed(rows: Rows, row: Row, column: int) -> list[str]:
    cell = row[1][column]
    items = as_printed(cell)
    if not isinstance(items, list) or len(items) == 1:  # As Python, the ['a' 'b'] that numpy prints is one text.
        items = as_list(cell) or items
    if isinstance(items, dict):
        items = items["text"] if "text" in items else [items[key] for key in sorted(items, key=str)]
    if not isinstance(items, list) or any(isinstance(item, list | dict) for item in items):
        raise LmlabError(f'{rows.place(row[0])}: "{rows.title(column)}" is no list. Write it as ["one", "other"]')
    return [as_text(item).strip() for item in items]


def _lettered(choices: Any, answer: str) -> str:
    """In ARC, each row labels its own choices, some with letters and some with numbers."""
    labels = own.get("label") if isinstance(own := as_printed(choices), dict) else None
    known = dict(zip(map(as_text, labels), string.ascii_uppercase, strict=False)) if isinstance(labels, list) else {}
    return known.get(answer, answer)


def _right(rows: Rows, every: list[Row], choices: list[list[str]], answers: list[str]) -> list[int]:
    """The whole file names its right choices in one way: by their text, a letter, or a number from 0 or from 1."""
    ways = [_places(own, answer) for own, answer in zip(choices, answers, strict=True)]
    found = {way: [places[way] for places in ways] for way in ways[0]}
    fitting = {tuple(places): way for way, places in found.items() if -1 not in places}
    if len(fitting) > 1:
        raise LmlabError(f"{rows.name}: its answers could be {' or '.join(fitting.values())}. Give them as A, B, C...")
    if not fitting:
        at = min(found.values(), key=lambda places: places.count(-1)).index(-1)
        raise LmlabError(f'{rows.place(every[at][0])}: the answer "{answers[at]}" is none of its choices. Correct it')
    return list(next(iter(fitting)))


def _places(choices: list[str], answer: str) -> dict[str, int]:
    """The choice that an answer names in each way, or -1."""
    mark = fold(answer).removesuffix(".0").strip("().")  # pandas writes 1.0 in a column with an empty cell.
    ways = {
        "text": (choices, answer) if answer in choices else (list(map(fold, choices)), fold(answer)),
        "letters": (list(string.ascii_lowercase), mark),
        "numbers from 0": ([str(place) for place in range(len(choices))], mark),
        "numbers from 1": ([str(place + 1) for place in range(len(choices))], mark),
    }
    places = {way: names.index(own) if own in names else len(choices) for way, (names, own) in ways.items()}
    return {way: place if any(choices[place : place + 1]) else -1 for way, place in places.items()}
