"""The progress bar. Where standard error is no terminal, it gives way to a line every half minute."""

import logging
import time
from datetime import timedelta
from typing import Any

from lightning.pytorch import Callback, Trainer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn

from lmlab.training.module import TrainingModule

log = logging.getLogger("lmlab")

_BAR_SECONDS = 0.25
_LINE_SECONDS = 30


class ProgressBar(Callback):
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._live = (console.is_interactive or console.is_jupyter) and log.isEnabledFor(logging.INFO)
        columns = (BarColumn(bar_width=20), TaskProgressColumn(), "{task.description}")
        self._bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
        self._task = self._bar.add_task("starting", total=1)
        self._shown = time.monotonic()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._shown = time.monotonic()
        if self._live:
            self._bar.start()

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        assert isinstance(module, TrainingModule)
        progress = module.progress
        if time.monotonic() - self._shown < (_BAR_SECONDS if self._live else _LINE_SECONDS) or progress.steps < 2:
            return
        self._shown = time.monotonic()
        spent = module.plan.budget.spent(progress)
        steady = progress.seconds - progress.first_step_seconds  # The first step may include compilation.
        speed = (progress.tokens - module.plan.course.batch_tokens) / steady
        left = timedelta(seconds=round(steady * (1 - spent) / spent))
        status = f"loss {module.loss:.3f}, {speed:,.0f} tokens/s, {left} left"
        if self._live:
            self._bar.update(self._task, completed=spent, description=status, refresh=True)
        else:
            log.info(f"{spent:.0%}: {status}")

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self._live:
            self._bar.stop()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.on_train_end(trainer, module)
