"""Answering a question with a span of its context (Devlin et al., 2019, sections 4.2 and 4.3).

The head scores each token as the answer's start and as its end. A long context is read in overlapping windows, each
after the whole question. One token of the frame stands for "not in this window".
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from lmlab.data.records import Question, Span
from lmlab.interfaces import Tokenizer
from lmlab.objectives.objective import Objective, windows
from lmlab.objectives.outcomes import Answer
from lmlab.objectives.rows import Row, Tally

_QUESTION_SHARE = 3  # A question that does not fit beside its context keeps this part of the sequence.
_LONGEST = 30  # tokens of an answer, unless that is under so many characters, as where a token is one:
_LONGEST_CHARACTERS = 60


class _Candidate(NamedTuple):
    score: float
    nothing: float  # the score of "not in this window"
    probability: float
    start: int  # in characters
    end: int


class ExtractSpan(Objective):
    """A row's places are "not here", then its context tokens. Its origin is the characters behind the latter."""

    def encode(self, records: Sequence[Question], tokenizer: Tokenizer, tally: Tally) -> list[Row]:
        distinct = list(dict.fromkeys(record.context for record in records))
        contexts = dict(zip(distinct, tokenizer.encode_with_offsets(distinct), strict=True))
        questions = tokenizer.encode_batch([record.question.strip() for record in records])
        room, rows = self.room(2), []
        for number, (record, whole) in enumerate(zip(records, questions, strict=True)):
            ids, offsets = contexts[record.context]
            tally.add([whole, ids], tokenizer.specials.unk)
            question = whole[: max(room - len(ids), room // _QUESTION_SHARE)]
            if len(question) < len(whole):
                tally.notes["questions cut short"] += 1
            answer = _tokens(record.answers[0], offsets) if record.answers else None
            stretches = windows(len(ids), room - len(question)) if ids else []
            found = [answer[0] in stretch and answer[-1] in stretch for stretch in stretches if answer]
            if lost := bool(record.answers) and not any(found):
                tally.notes["answers that no window holds"] += 1
            for index, stretch in enumerate(stretches):
                sequence, second = self.framed(question, ids[stretch.start : stretch.stop])
                target = (0, 0)
                if answer and found[index]:
                    target = (1 + answer[0] - stretch.start, 1 + answer[-1] - stretch.start)
                origin = offsets[stretch.start : stretch.stop]
                rows.append(self._row(number, sequence, second, None if lost else target, origin))
        return rows

    def cropped(self, row: Row, draw: Random) -> Row:
        """The context is cut anywhere on each side of the answer, which halves its cost in the mean."""
        size, (start, end) = len(row.origin), row.target
        pivot = draw.randint(1, size)  # Without an answer it is cut alike, or its length would tell.
        first, last = draw.randrange(start or pivot), draw.randint(end or pivot, size)
        ids = row.ids[: row.second] + row.ids[row.second + first : row.second + last] + row.ids[row.second + size :]
        target = (start - first, end - first) if start else (0, 0)
        return self._row(row.record, ids, row.second, target, row.origin[first:last])

    def _row(self, record: int, ids: list[int], second: int, target: Any, origin: list[tuple[int, int]]) -> Row:
        nothing = len(ids) - 1 if self.spec.pooling == "last" else 0  # Reading left to right, only the end can tell.
        places = [nothing, *range(second, second + len(origin))]
        return Row(record, ids, second, places, target, target is not None, origin)

    def loss(self, logits: Tensor, rows: Sequence[Row]) -> Tensor:
        grid = pad_sequence(list(logits.split([len(row.origin) + 1 for row in rows])), True, -torch.inf)
        targets = torch.tensor([row.target for row in rows], device=logits.device)
        return F.cross_entropy(grid, targets, reduction="sum") / 2

    def read(self, record: Question, rows: Sequence[Row], logits: Sequence[Tensor]) -> Answer:
        candidates = [_best(record.context, row.origin, own) for row, own in zip(rows, logits, strict=True)]
        if not candidates:
            return Answer("", 0, 0, 1.0)
        best, nothing = max(candidates), min(candidate.nothing for candidate in candidates)
        if best.score == -math.inf or (self.spec.abstains and nothing > best.score):
            return Answer("", 0, 0, min(own.softmax(0)[0].prod().item() for own in logits))
        text = record.context[best.start : best.end]
        start = best.end - len(text.lstrip())
        return Answer(text.strip(), start, start + len(text.strip()), best.probability)


def _tokens(answer: Span, offsets: list[tuple[int, int]]) -> range:
    """Those that overlap the answer."""
    first = bisect_right(offsets, answer.start, key=lambda span: span[1])
    return range(first, bisect_left(offsets, answer.start + len(answer.text), key=lambda span: span[0]))


def _best(context: str, offsets: list[tuple[int, int]], logits: Tensor) -> _Candidate:
    """The pair of start and end with the highest sum, among those that make a span with some text in it."""
    (starts, ends), (firsts, lasts) = logits[1:].T, torch.tensor(offsets).T
    blank = torch.tensor([not context[first:last].strip() for first, last in offsets])
    tokens = torch.arange(len(offsets)) - torch.arange(len(offsets))[:, None]
    short = (tokens < _LONGEST) | (lasts - firsts[:, None] <= _LONGEST_CHARACTERS)
    scores = (starts[:, None] + ends).masked_fill_((tokens < 0) | ~short | (blank & blank[:, None]), -torch.inf)
    first, last = divmod(int(scores.argmax()), len(offsets))
    score = scores[first, last].item()
    probability = math.exp(score - logits.logsumexp(0).sum().item())
    return _Candidate(score, logits[0].sum().item(), probability, offsets[first][0], offsets[last][1])
