"""A scaling law fitted to runs, and what it advises for a budget."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from lmlab import api
from lmlab.errors import LmlabError
from lmlab.finished import Finished
from lmlab.report.charts import Chart, Series
from lmlab.report.grid import Grid
from lmlab.report.page import Block, Picture
from lmlab.studies.law import Cost, Law, fit_law
from lmlab.studies.runs import find_runs, require_same_exam
from lmlab.studies.study import Study

_LEAST_RUNS, _LEAST_VALUES = 6, 3
_COVERAGE = 90  # per cent, of an interval
_SAME_BUDGET = 1.15  # A run ends with a whole step, so equal budgets come out a little different.
_POOR_FIT, _FLAT = 0.03, 0.001  # shares of the loss: the most for a usual error, and the least that tokens must give
_AHEAD = 4  # Unless told, it advises on so many times the largest budget.
_ACCURACIES = ("accuracy", "exact_match")


@dataclass(frozen=True)
class Advice:
    flops: float
    parameters: float
    tokens: float
    loss: float


def scaling(
    runs: Any, flops: float | None = None, *, tasks: Sequence[str | Path] | str | Path = (), **options: Any
) -> "Scaling":
    """Fit the validation losses of runs. Each model also sits the exams in `tasks`, with the options of `load`."""
    found = find_runs(runs)
    if flops is not None and not 0 < flops < math.inf:
        raise LmlabError(f"flops is {flops}, but must be a positive number such as 1e15")
    mixed = all(run.by_bytes for run in found) and len({run.pieces for run in found}) > 1
    metric = "bits_per_byte" if mixed else "loss"
    require_same_exam(found, metric, "Train all on the same data, as experiment=scaling does")
    for run in found:
        if "train/flops" not in run.metrics or not 0 < run.value(metric) < math.inf:
            raise LmlabError(f"{run.path} is no network with a finite validation {metric}. Leave it out")
    sizes, tokens, spent, losses = np.array(
        [[*map(run.metrics.get, ("parameters", "train/tokens", "train/flops")), run.value(metric)] for run in found]
    ).T.astype(float)
    if len({*zip(sizes, tokens, strict=True)}) < _LEAST_RUNS or min(len({*sizes}), len({*tokens})) < _LEAST_VALUES:
        raise LmlabError(
            f"The law has five constants, and needs at least {_LEAST_RUNS} different runs, of {_LEAST_VALUES} sizes "
            f"and {_LEAST_VALUES} lengths. Sweep model.width and budget.flops, as experiment=scaling does"
        )
    law, resampled = fit_law(sizes, tokens, losses)
    fitted = law.loss(sizes, tokens)
    if np.median(abs(fitted / losses - 1)) > _POOR_FIT or np.ptp(law.loss(sizes.max(), tokens)) < _FLAT * fitted.min():
        raise LmlabError(
            "These runs follow no scaling law: their losses scatter, or do not fall with more tokens. "
            "The corpus may be too small for their budgets: give more text, or lower budget.flops"
        )
    scores = [_accuracies(run, tasks, options) for run in found]
    return Scaling(
        found, metric, law, resampled, Cost.fit(sizes, spent / tokens), flops or _AHEAD * spent.max(), scores
    )


@dataclass(frozen=True)
class Scaling(Study):
    runs: list[Finished]
    metric: str
    law: Law
    resampled: list[Law]
    cost: Cost
    flops: float  # the budget that it advises on
    accuracies: list[dict[str, float]]  # of each run

    name = "scaling"

    def best(self, flops: float | None = None, law: Law | None = None) -> Advice:
        """The size and the length that give the least loss for this budget."""
        flops, law = float(flops or self.flops), law or self.law
        size = law.best_size(flops, self.cost)
        return Advice(flops, size, tokens := flops / self.cost(size), law.loss(size, tokens))

    def interval(self, of: Callable[[Law], float]) -> tuple[float, float]:
        low, high = np.percentile(list(map(of, self.resampled)), [50 - _COVERAGE / 2, 50 + _COVERAGE / 2])
        return float(low), float(high)

    @property
    def estimates(self) -> dict[str, tuple[float, float, float]]:
        """The law's constants and its advice, each with the ends of its interval."""
        values = {law: asdict(law) | asdict(self.best(law=law)) for law in (self.law, *self.resampled)}

        def with_ends(name: str) -> tuple[float, float, float]:
            return values[self.law][name], *self.interval(lambda law: values[law][name])

        return {name: with_ends(name) for name in values[self.law] if name != "flops"}

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {"run": run.path.name}
            | {key: run.metrics[key] for key in ("parameters", "train/tokens", "train/flops", f"val/{self.metric}")}
            | {"fitted": self.law.loss(run.metrics["parameters"], run.metrics["train/tokens"])}
            | scores
            for run, scores in zip(self.runs, self.accuracies, strict=True)
        ]

    def __str__(self) -> str:
        return "\n\n".join(map(str, self._findings()))

    def _findings(self) -> list[Block]:
        rows, split = [[name, *values] for name, values in self.estimates.items()], len(fields(Law))
        header = ["", "estimate", f"{_COVERAGE}% from", "to"]
        error = max(abs(row["fitted"] / row[f"val/{self.metric}"] - 1) for row in self.rows)
        sizes = [run.metrics["parameters"] for run in self.runs]
        outside = not min(sizes) <= self.best().parameters <= max(sizes)
        return [
            f"Validation {self.metric} = E + A/N^a + B/D^b, within {error:.1%} of each of {len(self.runs)} runs:",
            Grid(header, rows[:split]),
            f"The best use of {self.flops:.3g} FLOP" + ", at a size outside those that were tried" * outside + ":",
            Grid(header, rows[split:]),
        ]

    def _budgets(self) -> dict[float, list[Finished]]:
        budgets: dict[float, list[Finished]] = {}
        for run in sorted(self.runs, key=lambda run: run.metrics["train/flops"]):
            spent, last = run.metrics["train/flops"], max(budgets, default=0)
            budgets.setdefault(last if spent < _SAME_BUDGET * last else spent, []).append(run)
        return budgets

    def _charts(self) -> list[Chart]:
        """Iso-FLOP curves with their minima; the least loss by compute; and any accuracy."""
        sizes, budgets = [run.metrics["parameters"] for run in self.runs], self._budgets()
        span: Any = np.geomspace(min(sizes) / 1.3, max(sizes) * 1.3)
        curves, spent, label = [], [], f"validation {self.metric.replace('_', ' ')}"
        for flops, runs in budgets.items():
            name, losses, best = f"{flops:.2g} FLOP", [run.value(self.metric) for run in runs], self.best(flops)
            curves.append(Series(name, [run.metrics["parameters"] for run in runs], losses, "points"))
            curves.append(Series(name, span, self.law.loss(span, flops / self.cost(span)), "line"))
            if span[0] <= best.parameters <= span[-1]:
                curves.append(Series(name, [best.parameters], [best.loss], "best"))
            spent.append(Series(name, [run.metrics["train/flops"] for run in runs], losses, "points"))
        reach = np.geomspace(min(*budgets, self.flops), max(*budgets, self.flops)).tolist()
        spent.append(Series("the law, at the best size", reach, [self.best(flops).loss for flops in reach], "line"))
        charts = [Chart("parameters", label, curves, True), Chart("compute (FLOP)", label, spent, True)]
        computes = [run.metrics["train/flops"] for run in self.runs]
        scores = [
            Series(name, computes, [own.get(name, math.nan) for own in self.accuracies], "points")
            for name in self.accuracies[0]
        ]
        return charts + [Chart("compute (FLOP)", "accuracy", scores, True)] * bool(scores)

    def _page(self) -> tuple[str, dict[str, list[Block]]]:
        note = "Points are runs and lines are the law. A star is the best size for its budget."
        return "How the loss falls with N parameters and D tokens.", {
            "Iso-FLOP curves": [Picture(self._charts()), note],
            "The law": self._findings(),
            "Runs": [Grid.of(self.rows, prose=False)],
        }


def _accuracies(run: Finished, tasks: Any, options: dict[str, Any]) -> dict[str, float]:
    scores = {f"val/{name}": run.value(name) for name in _ACCURACIES if f"val/{name}" in run.metrics}
    for task, figures in (api.load(run.path, **options).evaluate_tasks(tasks) if tasks else {}).items():
        scores |= {f"{Path(task).name} {name}": figures[name] for name in figures if name.startswith(_ACCURACIES)}
    return scores
