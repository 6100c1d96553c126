"""The commands over several runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import argument, option

from lmlab.cli.calls import HARDWARE
from lmlab.cli.input import from_argument, log
from lmlab.cli.output import cell, spare_inputs

if TYPE_CHECKING:
    from lmlab.studies.study import Study


def _study_command(function: Callable[..., None]) -> click.Command:
    where = "A folder, or a file: .html, .csv, .xlsx, .png or .svg. By default a new folder under reports/."
    function = option("--json", "as_json", is_flag=True, help="Print JSON, and save only if --output says.")(function)
    function = option("--output", type=Path, metavar="PATH", help=where)(function)
    command = click.command(epilog="RUN is the folder of a run, or of a sweep.")(function)
    command.params += HARDWARE
    return argument("runs", nargs=-1, required=True, metavar="RUN...")(command)


@_study_command
@option("--prompt", metavar="TEXT", help="For each model to continue.")
@option("--input", "file", type=Path, metavar="FILE", help="Rank on this file, and not on the validation split.")
def compare(
    runs: Sequence[str], prompt: str | None, file: Path | None, output: Path | None, as_json: bool, **hardware: Any
) -> None:
    """Rank runs by one measure on one text: a table, and a page of charts and samples."""
    from lmlab.evaluation.strict_json import to_json
    from lmlab.studies.comparison import compare

    spare_inputs(output, [file])
    found = compare(runs, prompt and from_argument(prompt), file=file, **hardware)
    if not as_json:
        print(found, flush=True)
    texts = {} if prompt is None else found.samples
    if as_json:
        print(*(to_json(row | ({"text": texts[row["model"]]} if texts else {})) for row in found.rows), sep="\n")
    elif texts:
        print("", *(f"{name}\t{cell(text)}" for name, text in texts.items()), sep="\n", flush=True)
    _save(found, output, as_json)


@_study_command
@option("--flops", type=float, metavar="C", help="The budget to advise on. By default four times the largest.")
@option("--tasks", multiple=True, metavar="NAMES", help="Also plot accuracy in these exams, as for `evaluate`.")
def scaling(
    runs: Sequence[str],
    flops: float | None,
    tasks: tuple[str, ...],
    output: Path | None,
    as_json: bool,
    **hardware: Any,
) -> None:
    """Fit L(N, D) = E + A/N^a + B/D^b to runs, and name the best size for a budget."""
    from lmlab.cli.tasks import exam_names
    from lmlab.evaluation.strict_json import to_json
    from lmlab.studies.scaling import scaling

    found = scaling(runs, flops, tasks=exam_names(tasks, output), **hardware)
    estimates = found.estimates.items()
    facts = {name: own[0] for name, own in estimates} | {"intervals": {name: own[1:] for name, own in estimates}}
    print(to_json({"flops": found.flops} | facts) if as_json else found, flush=True)
    _save(found, output, as_json)


def _save(study: Study, output: Path | None, as_json: bool) -> None:
    from lmlab.training.folder import RunFolder

    if output or not as_json:
        log.info(f"\nSaved {study.save(output or RunFolder.dated('reports').path)}")
