"""Runs of any generation side by side, by one measure on one text."""

from __future__ import annotations

import logging
import math
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmlab import api, finished, held_out, record, summary
from lmlab.errors import LmlabError
from lmlab.finished import Finished, best_first
from lmlab.report.charts import Chart, Series
from lmlab.report.grid import Grid
from lmlab.report.page import Block, Picture
from lmlab.studies.runs import find_runs, require_same_exam
from lmlab.studies.study import Study
from lmlab.training.settings import LANGUAGE_METRICS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger("lmlab")

_COSTS = {"train/seconds": "training time (s)", "train/flops": "compute (FLOP)", "parameters": "parameters"}
_TARGETS, _TARGET_WEIGHTS = (64, 1024), 4e9  # Between these, fewer are scored the larger the networks are together.
_SAMPLE_TOKENS = 60


@dataclass(frozen=True)
class Entry:
    """Runs that differ only by their seed."""

    name: str
    runs: list[Finished]  # the best first

    def mean(self, key: str) -> float:
        return statistics.fmean(run.metrics.get(key, math.nan) for run in self.runs)

    def spread(self, key: str) -> float | None:
        return finished.spread([run.metrics.get(key, math.nan) for run in self.runs])


def compare(runs: Any, prompt: str | None = None, *, file: str | Path | None = None, **options: Any) -> Comparison:
    """Rank runs on their validation split, or on a `file`. Takes the options of `lmlab.load`."""
    found, split = find_runs(runs), "input" if file else "val"
    metric = "bits_per_byte" if all(run.by_bytes for run in found) else found[0].values["monitor"]
    if found[0].task == "embed":
        raise LmlabError("Word vectors have no validation figure to be ranked on. Their runs' pages give their scores")
    require_same_exam(found, metric, None if file else "Score them all on one file, with --input FILE")
    if file:
        found = [_scored(run, file, metric, options) for run in found]
    if prompt is not None and found[0].task not in ("clm", "sft", "dpo", "ppo", "translate"):
        raise LmlabError(f"Models of task={found[0].task} continue no prompt. Leave it out")

    alike = defaultdict(list)
    for run in sorted(found, key=lambda run: best_first(metric, run.value(metric, split))):
        alike[record.recipe(run.values)].append(run)
    entries = map(Entry, _names(list(alike.values())), alike.values())
    ranked = sorted(entries, key=lambda entry: best_first(metric, entry.mean(f"{split}/{metric}")))
    return Comparison(ranked, metric, prompt, Path(file).expanduser() if file else None, options)


@dataclass(frozen=True)
class Comparison(Study):
    """Models are loaded only for `samples`, `context` and the page."""

    entries: list[Entry]  # the best first
    metric: str
    prompt: str | None
    file: Path | None
    options: dict[str, Any]

    name = "comparison"

    @property
    def key(self) -> str:
        return f"{'input' if self.file else 'val'}/{self.metric}"

    @property
    def runs(self) -> list[Finished]:
        return [run for entry in self.entries for run in entry.runs]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Means over the seeds. The test figure stands only if all had the same test split."""
        tested = not self.file and len(texts := {run.text("test") for run in self.runs}) == 1 and None not in texts
        keys = [*[f"test/{self.metric}"] * tested, "parameters", "train/tokens", "train/seconds", "train/flops"]
        return [
            {"model": entry.name, self.key: entry.mean(self.key), "spread": entry.spread(self.key)}
            | {"seeds": len(entry.runs)}
            | {key: None if math.isnan(mean := entry.mean(key)) else mean for key in keys}
            for entry in self.entries
        ]

    def __str__(self) -> str:
        return str(self._grid())

    @cached_property
    def samples(self) -> dict[str, str]:
        """What each entry's best run makes of the prompt, which by default is the start of the held-out text."""
        if (prompt := self.asked) is None:
            return {}
        return {entry.name: _continued(self._load(entry), prompt) for entry in self.entries}

    @cached_property
    def asked(self) -> str | None:
        if self.prompt is None and self._text:
            tokenizer, line = self.runs[0].tokenizer, max(self._text[0][:1000].split("\n"), key=len)  # not a title
            return summary.first_words(tokenizer, tokenizer.encode(line))
        return self.prompt

    @cached_property
    def context(self) -> dict[str, dict[int, float]]:
        """Each entry's bits per byte on a sample of the held-out tokens, by the number of tokens before them."""
        if not self._text:
            return {}
        from lmlab.evaluation.scoring import encode_records
        from lmlab.studies.context import bits_by_context

        weights = sum(entry.mean("parameters") for entry in self.entries if entry.mean("train/flops") > 0)
        targets, curves = round(min(max(_TARGETS[0], _TARGET_WEIGHTS / (weights + 1)), _TARGETS[1])), {}
        for entry in self.entries:
            model = self._load(entry)
            encoded = encode_records(self._text, model.tokenizer, model.unit)
            density = (len(encoded.ids) - 1) / max(1, int(encoded.bytes.sum()))
            bits = bits_by_context(model.language_model, encoded.ids, targets)
            curves[entry.name] = {length: own * density for length, own in bits.items()}
        return curves

    def context_figure(self) -> Figure:
        from lmlab.report.charts import draw

        if not self.context:
            raise LmlabError("Loss by context needs models that continue text, and that text. Give it as file=")
        return draw([self._context_chart()])

    def _charts(self) -> list[Chart]:
        """Counting has no figure for its compute."""
        charts = [
            Chart(
                title,
                self.metric.replace("_", " "),
                [
                    Series(
                        entry.name, [entry.mean(cost)], [entry.mean(self.key)], "points", (spread and [spread]) or None
                    )
                    for entry in self.entries
                    for spread in [entry.spread(self.key)]
                    if entry.mean(cost) > 0 and math.isfinite(entry.mean(self.key))
                ],
                log_x=True,
            )
            for cost, title in _COSTS.items()
        ]
        return [chart for chart in charts if chart.series] or [replace(charts[0], log_x=False)]

    def _page(self) -> tuple[str, dict[str, list[Block]]]:
        better = "lower" if self.metric in LANGUAGE_METRICS else "higher"
        text = self.file.name if self.file else "the same validation data"
        machines = sorted({run.values["hardware"].partition(",")[0] for run in self.runs})
        sections: dict[str, list[Block]] = {
            "Ranking": [self._grid()],
            "What it cost": [
                Picture(self._charts()),
                f"Trained on: {'; '.join(machines)}. Bars are standard deviations over seeds, where there are several.",
            ],
        }
        if self.samples:
            rows = [{"model": name, f"{self.asked} …": text} for name, text in self.samples.items()]
            sections["One prompt"] = [Grid.of(rows)]
        if self.context:
            note = "The same tokens are predicted from ever longer contexts. Where a line goes flat, more is of no use."
            sections["How far back each looks"] = [Picture([self._context_chart()]), note]
        return f"By {self.metric.replace('_', ' ')} on {text}; {better} is better.", sections

    def _grid(self) -> Grid:
        rows = self.rows
        shown = [key for key in rows[0] if any(row[key] is not None for row in rows)]
        shown = [key for key in shown if key != "seeds" or len(self.runs) > len(rows)]
        return Grid(shown, [[row[key] for key in shown] for row in rows])

    def _context_chart(self) -> Chart:
        series = [Series(name, list(bits), list(bits.values())) for name, bits in self.context.items()]
        return Chart("tokens of context", "bits per byte, on a sample", series, log_x=True)

    def _load(self, entry: Entry) -> api.Model:
        return api.load(entry.runs[0].path, **self.options)

    @cached_property
    def _text(self) -> list[str]:
        """The records that language models were scored on."""
        first = self.runs[0]
        if first.task != "clm":
            return []
        if self.file:
            from lmlab.data import read_texts

            return list(read_texts(self.file, unit=self._load(self.entries[0]).unit))
        if not (text := held_out.validation_text(first.values["held_out"], first.tokenizer)):
            log.warning("The validation text is not in this cache, so loss by context is not shown. Give --input FILE")
        return text


def _scored(run: Finished, file: str | Path, metric: str, options: dict[str, Any]) -> Finished:
    alone = run.task not in ("dpo", "ppo")  # Their figures need the source, or the reward.
    value = api.load(run.path, **options).evaluate(file).metrics.get(metric) if alone else None
    if value is None:
        raise LmlabError(f"A file gives no {metric} for task={run.task}. Leave --input out")
    return replace(run, metrics=run.metrics | {f"input/{metric}": value})


def _continued(model: api.Model, prompt: str) -> str:
    if model.parts.translator:
        return model.translate(prompt).text
    if model.parts.chat:
        return model.chat(prompt, max_tokens=_SAMPLE_TOKENS, seed=0)
    return model.generate(prompt, max_tokens=_SAMPLE_TOKENS, temperature=0.8, seed=0).text


def _names(groups: list[list[Finished]]) -> list[str]:
    """By their folders, with as much of the path as tells them apart."""
    firsts = [min(run.path for run in runs) for runs in groups]
    short = [re.sub(r"(^|_)seed-\d+$|(?:^|(?<=_))model-", "", path.resolve().name) or path.name for path in firsts]
    return short if len(set(short)) == len(short) else list(map(str, firsts))
