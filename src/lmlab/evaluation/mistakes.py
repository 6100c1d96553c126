"""Predictions beside the right answers, for people to read."""

from collections.abc import Sequence
from typing import Any

from lmlab.data.records import Labelled, Question, Rated, Record, Tagged, texts_of
from lmlab.evaluation.answers import score_answer

_CHARACTERS = 600  # of an input


def side_by_side(record: Record, outcome: Any) -> dict[str, str]:
    given = "\n".join(text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…" for text in texts_of(record))
    output, expected, _ = _judged(record, outcome)
    return {"input": given, "output": output, "expected": expected}


def worst(records: Sequence[Record], outcomes: Sequence[Any], count: int) -> list[dict[str, str]]:
    """The gravest mistakes first: the surest wrong classes, the farthest scores, the most wrong tags."""
    faults = [_judged(*both)[2] for both in zip(records, outcomes, strict=True)]
    order = sorted(range(len(faults)), key=lambda at: -faults[at])
    return [side_by_side(records[at], outcomes[at]) for at in order[:count] if faults[at]]


def _judged(record: Record, outcome: Any) -> tuple[str, str, float]:
    """What was predicted, what is right, and how bad that is."""
    if isinstance(record, Labelled):
        odds, wrong = outcome.probabilities, set(record.labels) ^ set(outcome.chosen)
        fault = sum(odds[label] if label in outcome.chosen else 1 - odds.get(label, 0) for label in wrong)
        return "; ".join(f"{label} ({odds[label]:.0%})" for label in outcome.chosen), "; ".join(record.labels), fault
    if isinstance(record, Rated):
        return f"{outcome:.4g}", f"{record.score:g}", abs(outcome - record.score)
    if isinstance(record, Tagged):
        output, expected = (
            " ".join(f"{word}/{tag}" for word, tag in zip(record.words, tags, strict=True) if tag != "O")
            for tags in (outcome.tags, record.tags)
        )
        return output, expected, sum(map(str.__ne__, outcome.tags, record.tags))
    assert isinstance(record, Question)
    fault = (1 - score_answer(outcome.answer, record)[1]) * outcome.probability
    return outcome.answer, " | ".join(dict.fromkeys(span.text for span in record.answers)), fault
