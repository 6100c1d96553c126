"""An evaluation as aligned text. A Chinese character takes two columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lmlab.evaluation.tasks import Report

_MOST = 20  # classes in a confusion matrix; of more, so many of the commonest mistakes are listed


def report_lines(report: Report) -> Iterator[str]:
    yield from _aligned([[name, value] for name, value in report.metrics.items()])
    if report.lengths:
        yield ""
        yield from _aligned(
            [["words", "bleu", "pairs"], *([size, *own.values()] for size, own in report.lengths.items())]
        )
        yield ""
    yield from (f"{name}: {signature}" for name, signature in report.signatures.items())
    if report.classes:
        yield ""
        rows = [[name, *vars(figures).values()] for name, figures in report.classes.items()]
        yield from _aligned([["", "precision", "recall", "f1", "support"], *rows])
    if confusion := report.confusion:
        yield ""
        if len(confusion) <= _MOST:
            rows = [[right, *(row.get(name, 0) for name in confusion)] for right, row in confusion.items()]
            yield from _aligned([["right \\ predicted", *confusion], *rows])
        else:
            mistakes = [(count, right, name) for right, row in confusion.items() for name, count in row.items()]
            rows = [[right, name, count] for count, right, name in sorted(mistakes, reverse=True) if right != name]
            yield from _aligned([["right", "predicted", "count"], *rows[:_MOST]])


def _aligned(rows: list[list[Any]]) -> Iterator[str]:
    """The first column to the left, and the others to the right."""
    from rich.cells import cell_len

    texts = [[f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        first, *gaps = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        yield "  ".join([row[0] + first, *map(str.__add__, gaps, row[1:])])
