"""Which of a sweep's jobs did best on validation. Figures that measure different things are never ranked together."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from lmlab.finished import BY_TOKEN, Finished, best_first, spread


@dataclass(frozen=True)
class Outcome:
    name: str  # of its folder
    settings: list[str]
    error: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    monitor: str = ""
    task: str = ""
    exam: str = ""  # equal for jobs whose figures compare
    tokenizer: str = ""  # if it does not belong to the exam, because bits per byte can stand in for the monitor

    def measured(self, sweep: Path) -> Self:
        if self.error:
            return self
        run = Finished.read(sweep / self.name)
        monitor, tokenizer = run.values["monitor"], run.pieces * run.by_bytes
        exam = repr([monitor, run.text(), run.rule("bits_per_byte" if run.by_bytes else monitor)])
        return replace(self, metrics=run.metrics, monitor=monitor, task=run.task, exam=exam, tokenizer=tokenizer)

    def value(self, metric: str) -> float:
        return self.metrics.get(f"val/{metric}", math.nan)


@dataclass(frozen=True)
class Row:
    """Jobs that differ only by their seed."""

    settings: list[str]
    mean: float
    spread: float | None  # the standard deviation
    jobs: list[str]  # the best first


@dataclass(frozen=True)
class Table:
    task: str
    metric: str
    rows: list[Row]  # the best first

    def __str__(self) -> str:
        cells = [("", f"val/{self.metric}", "runs", "settings")]
        for place, row in enumerate(self.rows, 1):
            figure = f"{row.mean:.5g}" + ("" if row.spread is None else f" ± {row.spread:.2g}")
            known = (str(place), figure) if not math.isnan(row.mean) else ("", "none")
            cells.append((*known, str(len(row.jobs)), " ".join(row.settings)))
        widths = [max(len(line[column]) for line in cells) for column in range(3)]
        return "\n".join("  ".join([*map(str.ljust, line, widths), line[3]]).rstrip() for line in cells)


@dataclass(frozen=True)
class Ranking:
    tables: list[Table]
    failed: list[Outcome]

    @property
    def winner(self) -> str | None:
        """The best job of the best row, if all jobs that have a figure compare."""
        best = [table.rows[0] for table in self.tables if not math.isnan(table.rows[0].mean)]
        return best[0].jobs[0] if len(best) == 1 else None

    def __str__(self) -> str:
        parts = list(map(str, self.tables))
        if self.failed:
            parts.append("\n".join(f"failed: {job.name}: {str(job.error).splitlines()[-1]}" for job in self.failed))
        if self.winner:
            parts.append(f"Winner: {self.winner}")
        elif len(self.tables) > 1:
            parts.append("No winner: the tables differ in task, validation data or tokenizer, and so do not compare")
        return "\n\n".join(parts)


def rank(outcomes: Sequence[Outcome]) -> Ranking:
    exams: dict[str, list[Outcome]] = defaultdict(list)
    failed: list[Outcome] = []
    for outcome in outcomes:
        shown = [
            own for own in outcome.settings if not all(own in other.settings for other in outcomes if other.settings)
        ]
        (failed if outcome.error else exams[outcome.exam]).append(replace(outcome, settings=shown))
    return Ranking([_table(jobs) for jobs in exams.values()], failed)


def _table(jobs: list[Outcome]) -> Table:
    metric = jobs[0].monitor
    if metric in BY_TOKEN and len({job.tokenizer for job in jobs}) > 1:
        metric = "bits_per_byte"

    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: best_first(metric, job.value(metric))):
        groups[tuple(sorted(setting for setting in job.settings if not setting.startswith("seed=")))].append(job)
    rows = []
    for settings, alike in groups.items():
        values = [job.value(metric) for job in alike]
        rows.append(Row(list(settings), statistics.fmean(values), spread(values), [job.name for job in alike]))
    return Table(jobs[0].task, metric, sorted(rows, key=lambda row: best_first(metric, row.mean)))
