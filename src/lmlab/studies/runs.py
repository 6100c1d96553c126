"""The runs of a study, and the checks that their figures compare."""

import logging
import os
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

from lmlab.errors import LmlabError
from lmlab.files import RUN_CONFIG, SWEEP_RECORD
from lmlab.finished import Finished
from lmlab.training.folder import RunFolder

log = logging.getLogger("lmlab")


def find_runs(given: Any) -> list[Finished]:
    """Of one or several run folders, sweep folders, `Run`s or `Sweep`s."""
    places: dict[Path, Path] = {}
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        path = Path(each if isinstance(each, str | os.PathLike) else each.path).expanduser()
        if (path / SWEEP_RECORD).is_file():
            places |= {file.parent.resolve(): file.parent for file in sorted(path.glob(f"*/{RUN_CONFIG}"))}
        elif (path / RUN_CONFIG).is_file():
            places[path.resolve()] = path
        else:
            cause = "is neither a run nor a sweep" if path.exists() else "does not exist"
            raise LmlabError(f"{path} {cause}. Give folders that `lmlab train` wrote")
    runs = []
    for path in places.values():
        if RunFolder(path).metrics.exists():
            runs.append(Finished.read(path))
        else:
            log.warning(f"{path} is unfinished, and left out")
    if not runs:
        raise LmlabError("There is no finished run among them. Give folders that hold a metrics.json")
    return runs


def require_same_exam(runs: list[Finished], metric: str, way_out: str | None) -> None:
    """Without a `way_out` they have been scored anew, on one text."""
    _require_same(runs, lambda run: run.task, "were trained for different tasks. Give runs of one task")
    if way_out:
        for run in runs:
            if not run.text():
                raise LmlabError(f"{run.path} has no validation split to be ranked on. {way_out}")
    _require_same(
        runs,
        lambda run: run.rule(metric),
        f"measure {metric} in different ways. Give them the same reward, beta, kind of noise and tokenizer "
        "(tokenizer.source=RUN), as far as they have these",
    )
    if way_out:
        _require_same(runs, Finished.text, f"were scored on different text, and so can't be ranked. {way_out}")


def _require_same(runs: list[Finished], trait: Callable[[Finished], Hashable], cause: str) -> None:
    for run in runs:
        if trait(run) != trait(runs[0]):
            raise LmlabError(f"{runs[0].path} and {run.path} {cause}")
