"""How well a task's network does on labelled records. Training and `lmlab evaluate` both take their figures from here.

Rates are fractions, and one with nothing to count is 0. A macro average is over the classes that occur among the
right or the predicted labels.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from statistics import fmean
from typing import TYPE_CHECKING, Any

from lmlab.data.records import Labelled, Question, Rated, Record, Tagged, Task
from lmlab.errors import LmlabError
from lmlab.evaluation.answers import score_answer
from lmlab.evaluation.correlation import pearson, spearman
from lmlab.evaluation.entities import chunks, marks_entities, parts

if TYPE_CHECKING:
    from lmlab.objectives.head import HeadSpec
    from lmlab.objectives.outcomes import Answer, Classes, Predictor, Tags

# What `monitor` may be. All but the loss are better when higher.
METRICS: dict[Task, tuple[str, ...]] = {
    "classify": ("loss", "accuracy", "f1"),
    "similarity": ("loss", "spearman", "pearson"),
    "tag": ("loss", "accuracy", "f1"),
    "qa": ("loss", "exact_match", "f1"),
    "translate": ("loss", "bleu", "chrf", "exact_match"),
    "sft": ("loss", "chrf", "exact_match"),
    "reward": ("loss", "accuracy"),
    "dpo": ("loss", "accuracy"),
    "ppo": ("reward",),
}
UNSEEN = "labels that the model never saw, which count as wrong"


@dataclass(frozen=True)
class Figures:
    precision: float
    recall: float
    f1: float
    support: int  # how often it is the right label

    @classmethod
    def of(cls, hits: int, predicted: int, right: int) -> Figures:
        return cls(hits / max(predicted, 1), hits / max(right, 1), 2 * hits / max(predicted + right, 1), right)


@dataclass(frozen=True)
class Report:
    metrics: dict[str, float]
    classes: dict[str, Figures] = field(default_factory=dict)  # or types of entity
    # confusion[right][predicted] counts texts or words, with a tag as its entity's type. Empty for multiple labels.
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    notes: Counter[str] = field(default_factory=Counter)
    signatures: dict[str, str] = field(default_factory=dict)  # sacreBLEU's, by metric
    lengths: dict[str, dict[str, float]] = field(default_factory=dict)  # BLEU and pairs, by the words in the source
    outcomes: Sequence[Any] = field(default=(), repr=False, compare=False)  # of each record, under a task's head


def evaluate(predictor: Predictor, records: Sequence[Record]) -> Report:
    if not records:
        raise LmlabError("There are no examples to evaluate on. Check that it is the right file")
    outcomes = predictor.predict(records)
    report = _REPORTS[predictor.spec.task](predictor.spec, records, outcomes.each)
    loss = {} if outcomes.loss is None else {"loss": outcomes.loss}
    metrics = loss | report.metrics | {"oov_rate": outcomes.oov_rate}
    return replace(report, metrics=metrics, notes=outcomes.notes + report.notes, outcomes=outcomes.each)


def _classify(spec: HeadSpec, records: Sequence[Labelled], outcomes: Sequence[Classes]) -> Report:
    right = {(label, row) for row, record in enumerate(records) for label in record.labels}
    predicted = {(label, row) for row, outcome in enumerate(outcomes) for label in outcome.chosen}
    classes = _classes(right, predicted, spec.labels)
    wrong = len({row for _, row in right ^ predicted})
    single = not spec.multiple and all(len(record.labels) == 1 for record in records)
    pairs = ((record.labels[0], outcome.chosen[0]) for record, outcome in zip(records, outcomes, strict=True))
    return Report(
        {"accuracy": (len(records) - wrong) / len(records), "f1": _macro(classes)},
        classes,
        _confusion(Counter(pairs), spec.labels) if single else {},
        _unseen((label for record in records for label in record.labels), spec.labels),
    )


def _similarity(spec: HeadSpec, records: Sequence[Rated], scores: Sequence[float]) -> Report:
    right: list[Any] = [record.score for record in records]
    return Report({"spearman": spearman(right, scores), "pearson": pearson(right, scores)})


def _tag(spec: HeadSpec, records: Sequence[Tagged], outcomes: Sequence[Tags]) -> Report:
    sides = [record.tags for record in records], [outcome.tags for outcome in outcomes]
    right, predicted = ([tag for tags in side for tag in tags] for side in sides)
    pairs = list(zip(right, predicted, strict=True))
    accuracy = sum(one == other for one, other in pairs) / max(len(pairs), 1)
    if marks_entities(spec.labels):
        order = [parts(tag)[1] for tag in spec.labels]
        wanted, found = ({(*chunk, row) for row, tags in enumerate(side) for chunk in chunks(tags)} for side in sides)
        classes, f1 = _classes(wanted, found, order), Figures.of(len(wanted & found), len(found), len(wanted)).f1
        pairs = [(parts(one)[1], parts(other)[1]) for one, other in pairs]
    else:
        order = list(spec.labels)
        classes = _classes(set(zip(right, count())), set(zip(predicted, count())), order)
        f1 = _macro(classes)
    unseen = _unseen(right, spec.labels)
    return Report({"accuracy": accuracy, "f1": f1}, classes, _confusion(Counter(pairs), order), unseen)


def _qa(spec: HeadSpec, records: Sequence[Question], outcomes: Sequence[Answer]) -> Report:
    exact, f1 = zip(*map(score_answer, (outcome.answer for outcome in outcomes), records), strict=True)
    forced = 0 if spec.abstains else sum(not record.answers for record in records)
    notes = Counter({"questions without an answer, which count as wrong as the model always gives one": forced})
    return Report({"exact_match": fmean(exact), "f1": fmean(f1)}, notes=notes)


_REPORTS: dict[Task, Callable[[HeadSpec, Any, Any], Report]] = {
    "classify": _classify,
    "similarity": _similarity,
    "tag": _tag,
    "qa": _qa,
}


def _classes(right: set[Any], predicted: set[Any], order: Sequence[str]) -> dict[str, Figures]:
    """Each item is a label followed by where it stands."""
    hits, given, wanted = (Counter(item[0] for item in items) for items in (right & predicted, predicted, right))
    return {name: Figures.of(hits[name], given[name], wanted[name]) for name in _ordered({*given, *wanted}, order)}


def _macro(classes: dict[str, Figures]) -> float:
    return sum(figures.f1 for figures in classes.values()) / max(len(classes), 1)


def _confusion(pairs: Counter[tuple[str, str]], order: Sequence[str]) -> dict[str, dict[str, int]]:
    """Only the cells that are not 0, as there may be thousands of classes."""
    rows: dict[str, dict[str, int]] = {name: {} for name in _ordered({name for pair in pairs for name in pair}, order)}
    for (right, predicted), times in sorted(pairs.items()):
        rows[right][predicted] = times
    return rows


def _ordered(names: set[str], order: Sequence[str]) -> list[str]:
    """As the model has them, and then those that it lacks."""
    return [name for name in dict.fromkeys([*order, *sorted(names)]) if name in names]


def _unseen(labels: Iterable[str], known: Sequence[str]) -> Counter[str]:
    seen = set(known)
    return Counter(UNSEEN for label in labels if label not in seen)
