"""Sending a run to Weights & Biases, if the user chose `logger=wandb`. Nothing that goes wrong here ends the run."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lmlab.training.folder import RunFolder
from lmlab.training.settings import LoggerSpec

log = logging.getLogger("lmlab")

_START_SECONDS, _FINISH_SECONDS = 20, 60  # to wait for the server


class Tracker:
    """Until it is started, and after a failure, it does nothing."""

    def __init__(self) -> None:
        self._run: Any = None
        self._rows = self._first = 0

    @contextmanager
    def started(self, spec: LoggerSpec, folder: RunFolder, config: Mapping[str, Any]) -> Iterator[None]:
        run, failed = None, True
        if spec.kind == "wandb":
            with self._harmless():
                self._run = run = _start(spec, folder, config)
                self._first = self._run.step
        try:
            yield
            failed = False
        finally:
            if run:
                with self._harmless():
                    run.finish(exit_code=int(failed))

    def curves(self, history: Sequence[dict[str, float]]) -> None:
        """Send the rows that are new. A resumed run sends all that the server lacks; offline, that is all."""
        if self._run:
            with self._harmless():
                for row in history[self._rows :]:
                    if row["step"] >= self._first:
                        self._run.log({key: row[key] for key in row if key != "step"}, int(row["step"]), commit=True)
                self._rows = len(history)

    def results(self, metrics: Mapping[str, float], rows: list[dict[str, str]]) -> None:
        if self._run:
            with self._harmless():
                import wandb

                self._run.summary.update(dict(metrics))
                if rows:
                    self._run.log({"samples": wandb.Table(list(rows[0]), [list(row.values()) for row in rows])})

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._run = None
            log.warning(f"Going on without wandb, which failed: {error}")


def _start(spec: LoggerSpec, folder: RunFolder, config: Mapping[str, Any]) -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # Its own crash reports would go out even offline.
    import wandb

    def init(mode: Any) -> Any:
        settings = wandb.Settings(
            console="off", silent=True, init_timeout=_START_SECONDS, finish_timeout=_FINISH_SECONDS
        )
        return wandb.init(
            entity=spec.entity,
            project=spec.project,
            group=spec.group,
            name=spec.name or folder.path.resolve().name,
            tags=spec.tags,
            id=config["id"],
            resume="allow" if mode == "online" else None,
            dir=folder.path,
            config=dict(config),
            mode=mode,
            reinit="create_new",  # The caller may have a run of its own.
            settings=settings,
        )

    mode = spec.mode or os.environ.get("WANDB_MODE") or "online"
    if mode == "online" and (wandb.run or wandb.login(prompt=False, verify=False)):
        try:
            run = init(mode)
            log.info(f"Weights & Biases: {run.url}")
            return run
        except wandb.Error as error:
            log.warning(f"wandb can't be reached: {error}")
    run = init("offline" if mode == "online" else mode)
    if mode != "disabled":
        log.info(f"Weights & Biases: offline. Upload it later with `wandb sync {Path(run.dir).parent}`")
    return run
