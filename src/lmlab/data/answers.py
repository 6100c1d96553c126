"""The answers to a question, from a cell in any of the usual shapes, and their places in the context."""

import re
from itertools import zip_longest

from lmlab.data.cells import Cell, as_list, as_printed, as_text
from lmlab.data.records import Span
from lmlab.data.rows import Notes

Answer = tuple[str, int | None]
"""Its text, and where the file says that it starts."""

_WHOLE_WORDS = r"(?<![A-Za-z\d]){}(?![A-Za-z\d])"


def read_answers(cell: Cell, starts: Cell = None) -> list[Answer] | None:
    """An empty list says that the context has no answer; an empty cell, which gives None, says nothing."""
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[{")):
        cell = as_printed(cell)
    if isinstance(cell, dict):
        return read_answers(cell.get("text"), cell.get("answer_start", cell.get("start")))
    # As text, "[1]" could be the answer itself.
    items = None if isinstance(cell, str) and re.fullmatch(r"\[\d+\]", cell) else as_list(cell)
    if items is None:
        return [(as_text(cell), _offset(starts))] if as_text(cell).strip() else None
    pairs = zip_longest(items, (as_list(starts) or [starts])[: len(items)])
    return [answer for item, start in pairs for answer in read_answers(item, start) or ()]


def locate(answers: list[Answer], context: str, notes: Notes) -> tuple[Span, ...]:
    """A wrong offset moves to the nearest place that has the text. Without one, whole words come first."""
    spans = []
    for written, start in answers:
        text = written.strip()
        if start is not None and start >= 0 and context.startswith(written, start):
            spans.append(Span(text, start + written.index(text)))
            continue
        exact, loose = re.escape(text), "(?i:{})".format(r"\s+".join(map(re.escape, text.split())))
        forms = (_WHOLE_WORDS.format(exact), _WHOLE_WORDS.format(loose), exact, loose)
        found = next((matches for form in forms if (matches := list(re.finditer(form, context)))), None)
        if found is None:
            notes["answers that are not in their context skipped"] += 1
            continue
        notes["wrong offsets of answers repaired"] += start is not None
        nearest = min(found, key=lambda match: abs(match.start() - (start or 0)))
        spans.append(Span(nearest[0], nearest.start()))
    return tuple(spans)


def _offset(cell: Cell) -> int | None:
    text = as_text((as_list(cell) or [cell])[0]).strip().removesuffix(".0")
    return int(text) if re.fullmatch(r"-?\d{1,12}", text) else None
