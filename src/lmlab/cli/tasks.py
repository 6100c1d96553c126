"""The commands for a model that was trained on a task."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, option

from lmlab.api.base import refuse
from lmlab.api.predictions import Predictions, Result, Tagging
from lmlab.cli.calls import Call, model_command
from lmlab.cli.input import from_argument
from lmlab.cli.output import spare_inputs
from lmlab.cli.translation import search_options
from lmlab.errors import LmlabError
from lmlab.evaluation.strict_json import to_json

if TYPE_CHECKING:
    from lmlab.data.tables import Table

_pair_column = option("--pair-column", metavar="NAME", help="The column with the second text, or with the context.")


@model_command("predict", "TEXT")
@argument("other", required=False)
@_pair_column
@option("--details", is_flag=True, help="Also give each class's probability, or each word's tag.")
def predict(call: Call, other: str | None, pair_column: str | None, details: bool) -> None:
    """Give the label, score, entities or answer for a text, or for each line or row of the input.

    OTHER is the second text of a pair, or a question's context. On a line, a tab stands between the two. A table comes
    back with columns added, in the format that --output ends in.
    """
    from lmlab.data.tables import table_format

    given = call.given
    given.require()
    if pair_column and given.file is None:
        raise LmlabError("--pair-column describes a file: name it with --input")
    if call.as_json and call.output and table_format(call.output) not in (None, "json", "jsonl"):
        raise LmlabError(f"--json writes JSON, but {call.output} names another format. Leave one of them out")
    model = call.load()
    if given.file:
        predictions = model.predict_file(given.file, pair_column=pair_column, **given.reading)
    elif given.argument is None:
        predictions = model.predict_lines(given.items(), "standard input")
    else:
        predictions = Predictions([model.predict(given.text, other and from_argument(other))], None, None)
    if call.as_json:
        call.out.writelines(f"{to_json(row)}\n" for row in _objects(predictions))
    elif not _write_table(call, predictions, details):
        call.out.writelines(f"{line}\n" for line in _lines(predictions.each, details))


@model_command("evaluate", "", parallel=True)
@_pair_column
@option("--label-column", multiple=True, metavar="NAME", help="The column with the labels. Repeat it for one a class.")
@option("--label-separator", metavar="TEXT", help="What stands between several labels in a cell.")
@option("--source", metavar="NAME", help="The column with the sources, or the suffix of their file.")
@option("--target", metavar="NAME", help="The same for the references.")
@option("--tasks", multiple=True, metavar="NAMES", help="Exams, with commas: lm-evaluation-harness's, or your files.")
@option("--shots", type=int, metavar="K", help="How many solved examples come before each question.")
@option("--limit", type=int, metavar="N", help="Ask only the first N questions of each exam.")
@search_options
def evaluate(
    call: Call,
    label_column: tuple[str, ...],
    tasks: tuple[str, ...],
    shots: int | None,
    limit: int | None,
    **options: Any,
) -> None:
    """Give the figures of the model's task on the labelled file that --input names.

    For a language model, give its perplexities on a text, or its results in the exams that --tasks names.
    """
    from lmlab.report.evaluation import report_lines

    given = call.given
    if bool(tasks) == (given.file is not None) or (not tasks and (shots, limit) != (None, None)):
        raise LmlabError("evaluate reads a file: name it with --input. For exams give --tasks, with --shots or --limit")
    if given.file is None:
        refuse("exams", label_column=label_column or None, **options)
        names = exam_names(tasks, call.output)
        reading = {name: given.reading.get(name) for name in ("encoding", "format", "sheet")}
        for task, figures in call.load().evaluate_tasks(names, shots=shots, limit=limit, **reading).items():
            cells = [f"{name} {value:.4f}" for name, value in figures.items()]
            print(to_json({"task": task} | figures) if call.as_json else "\t".join([task, *cells]), file=call.out)
        return
    report = call.load().evaluate(given.file, label_column=label_column or None, **options, **given.reading)
    if call.as_json:
        tables: dict[str, Any] = {
            "classes": {name: vars(each) for name, each in report.classes.items()},
            "confusion": report.confusion,
        }
        tables |= {"signatures": report.signatures, "lengths": report.lengths}
        print(to_json(report.metrics | {name: table for name, table in tables.items() if table}), file=call.out)
    else:
        call.out.writelines(f"{line}\n" for line in report_lines(report))


def exam_names(given: tuple[str, ...], output: Path | None) -> list[str]:
    """None of their files may be the output."""
    from lmlab.data.exams import labels_file

    names = [name for listed in given for name in ([listed] if Path(listed).is_file() else listed.split(","))]
    spare_inputs(output, [*names, *(labels_file(Path(name).expanduser()) for name in names)])
    return names


def _write_table(call: Call, predictions: Predictions, details: bool) -> bool:
    """Unless neither the output's name nor the input asks for one."""
    from lmlab.data.tables import table_format, write_table

    if call.output and (format := table_format(call.output)):
        write_table(predictions.table(details), call.out.buffer, format)
    elif predictions.given and predictions.source:
        format = table_format(predictions.source) or "tsv"
        write_table(predictions.table(details), call.out, "csv" if format in ("xlsx", "parquet") else format)
    else:
        return False
    return True


def _objects(predictions: Predictions) -> Iterator[dict[str, Any]]:
    """A table's own cells stand under "row", so that its "label" is never taken for the prediction."""
    objects = [{} if result is None else _object(result) for result in predictions.each]
    nothing = dict.fromkeys(next(filter(None, objects)))
    rows = [{"row": row} for row in _own_rows(predictions.given)] if predictions.given else [{}] * len(objects)
    return ((found or nothing) | row for found, row in zip(objects, rows, strict=True))


def _object(result: Result) -> dict[str, Any]:
    fields = {name: value for name, value in vars(result).items() if value is not None}
    return fields | {name: list(map(vars, fields[name])) for name in ("entities", "words") if name in fields}


def _own_rows(table: Table) -> list[dict[str, Any]]:
    from lmlab.data.tables import write_table

    write_table(table, text := io.StringIO(), "json")
    return json.loads(text.getvalue())


def _lines(results: list[Result | None], details: bool) -> Iterator[str]:
    """A line for each text. For tags, a line for each entity or word, and an empty one after each of several texts."""
    for result in results:
        if isinstance(result, Tagging):
            marks = result.words if details or result.entities is None else result.entities
            yield from (_line(mark.cells()) for mark in marks)
            yield from [""] * (len(results) > 1)
        else:
            yield _line(result.cells(details) if result else {})


def _line(cells: dict[str, Any]) -> str:
    """Nothing heads the columns, so each class's probability brings its name."""

    def spelt(name: str, value: Any) -> str:
        text = f"{value:.4f}" if isinstance(value, float) else " ".join(str(value).split())
        return f"{name.removeprefix('probability_')}={text}" if name.startswith("probability_") else text

    return "\t".join(map(spelt, cells, cells.values()))
