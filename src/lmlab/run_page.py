"""A run's report.html. Its examples are from the validation split, so that reading it spoils no test."""

import math
from itertools import islice
from typing import Any

from lmlab import record, summary
from lmlab.api import Model
from lmlab.data.records import Examples, Pair
from lmlab.evaluation.mistakes import worst
from lmlab.evaluation.tasks import Report
from lmlab.material import Material
from lmlab.report.charts import Chart, Series
from lmlab.report.evaluation import class_grid, commonest_mistakes, confusion_counts, length_grid
from lmlab.report.grid import Grid
from lmlab.report.page import Block, Folded, Heat, Picture, write_page
from lmlab.training.folder import RunFolder

_ERRORS = 20
_ALIGNMENTS, _ALIGNED_TOKENS = 2, 36
_MAPPED_WORDS = 400


def write_run_page(
    folder: RunFolder,
    model: Model,
    material: Material,
    samples: list[dict[str, str]],
    report: Report | None,
) -> None:
    values, metrics = record.read(folder), folder.read_metrics()
    val = material.val if isinstance(material, Examples) else None
    errors = worst(val, report.outcomes, _ERRORS) if val and report and report.outcomes else []
    speed = {name.removeprefix("train/").replace("_", " "): metrics[name] for name in metrics if "train/" in name}
    sections: dict[str, list[Block]] = {
        "Figures": [*_some(summary.figures(metrics)), *_some(length_grid(report or Report({})))],
        "Curves": _curves(folder.read_history(), values["monitor"]),
        "Classes, on validation": [*_some(class_grid(report)), *_confusion(report)] if report else [],
        "Worst errors, on validation": [Grid.of(errors)] if errors else [],
        "Samples": [Grid.of(samples)] if samples else [],
        "Alignments": _alignments(model, [pair for pair in val or () if isinstance(pair, Pair)]),
        "Map of words": _word_map(model) if values["task"] == "embed" else [],
        "Speed": [Grid.of([speed], prose=False), values["hardware"]],
        "Settings": [Folded("config.yaml", record.to_yaml(values))],
    }
    kind = values["model"].get("source") or values["model"]["kind"]
    lead = f"{kind}, {metrics['parameters']:,} parameters; task={values['task']}; {material.name}"
    write_page(folder.report, folder.path.resolve().name, lead, sections)


def _some(grid: Grid) -> list[Block]:
    return [grid] if grid.rows else []


def _curves(history: list[dict[str, float]], monitor: str) -> list[Block]:
    def series(name: str, key: str, style: Any) -> list[Series]:
        rows = [row for row in history if math.isfinite(row.get(key, math.nan))]
        return [Series(name, [row["tokens"] for row in rows], [row[key] for row in rows], style)] if rows else []

    if len(history) < 2:
        return []
    losses = series("training", "train/loss", "line") + series("validation sample", "val/loss", "joined")
    charts = [Chart("tokens", "loss", losses)]
    for name in dict.fromkeys([monitor, "kl"]):
        if name != "loss" and (found := series("validation sample", f"val/{name}", "joined")):
            charts.append(Chart("tokens", name, found))
    return [Picture(charts)]


def _confusion(report: Report) -> list[Block]:
    if counts := confusion_counts(report):
        return [Heat("right ↓ predicted →", list(report.confusion), list(report.confusion), counts)]
    return _some(commonest_mistakes(report))


def _alignments(model: Model, pairs: list[Pair]) -> list[Block]:
    if not pairs or "attention" not in model.verbs:
        return []
    room = min(_ALIGNED_TOKENS, model.translator.spec.longest)
    sizes = ((pair, max(map(len, model.tokenizer.encode_batch([pair.source, pair.target])))) for pair in pairs[:100])
    chosen = [pair for pair, size in sorted(sizes, key=lambda both: -both[1]) if size < room][:_ALIGNMENTS]
    maps = [model.attention(pair.source, pair.target, layer=-1) for pair in chosen]
    note = "Where the last layer looks in the source (columns) for each token of the right translation (rows)."
    return [note, *(Heat("", own.queries, own.keys, own.weights.mean((0, 1)).tolist()) for own in maps)] if maps else []


def _word_map(model: Model) -> list[Block]:
    from lmlab.models.word2vec.vectors import unit
    from lmlab.report.word_map import map_words

    words = list(islice(summary.common_words(model), _MAPPED_WORDS))
    if len(words) < 3 or model.vectors.table.shape[1] < 2:
        return []
    names, ids = map(list, zip(*words, strict=True))
    return ["Common words, placed so that neighbours stay near.", map_words(names, unit(model.vectors.table[ids]))]
