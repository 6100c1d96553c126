"""An evaluation's tables."""

from collections.abc import Iterator
from typing import Any

from lmlab.evaluation.tasks import Report
from lmlab.report.grid import Grid

_MOST = 20  # classes in a confusion matrix; of more, so many of the commonest mistakes are listed
_DIGITS = ".4f"


def report_lines(report: Report) -> Iterator[str]:
    yield str(Grid([], list(report.metrics.items()), _DIGITS))
    if report.lengths:
        yield f"\n{length_grid(report)}\n"
    yield from (f"{name}: {signature}" for name, signature in report.signatures.items())
    if report.classes:
        yield f"\n{class_grid(report)}"
    if counts := confusion_counts(report):
        rows = [[right, *row] for right, row in zip(report.confusion, counts, strict=True)]
        yield "\n" + str(Grid(["right \\ predicted", *report.confusion], rows, _DIGITS))
    elif report.confusion:
        yield f"\n{commonest_mistakes(report)}"


def length_grid(report: Report) -> Grid:
    return Grid(["words", "bleu", "pairs"], [[size, *own.values()] for size, own in report.lengths.items()], _DIGITS)


def class_grid(report: Report) -> Grid:
    rows = [[name, *vars(figures).values()] for name, figures in report.classes.items()]
    return Grid(["", "precision", "recall", "f1", "support"], rows, _DIGITS)


def confusion_counts(report: Report) -> list[list[int]]:
    """Empty if there are too many classes to show."""
    confusion = report.confusion if len(report.confusion) <= _MOST else {}
    return [[row.get(name, 0) for name in confusion] for row in confusion.values()]


def commonest_mistakes(report: Report) -> Grid:
    cells = [(count, right, name) for right, row in report.confusion.items() for name, count in row.items()]
    rows: list[Any] = [[right, name, count] for count, right, name in sorted(cells, reverse=True) if right != name]
    return Grid(["right", "predicted", "count"], rows[:_MOST], _DIGITS)
