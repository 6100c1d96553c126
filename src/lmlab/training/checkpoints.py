"""Saving what a run needs to go on: now and then, with every validation, and when it is told to stop."""

import os
import signal
from contextlib import ExitStack
from functools import partial
from typing import Any

from lightning.pytorch import Callback, Trainer

from lmlab.processes import on_stop
from lmlab.training.folder import RunFolder
from lmlab.training.module import TrainingModule
from lmlab.training.state import State, write_state
from lmlab.training.tracking import Tracker

_WORTH_KEEPING = 0.1  # If the rate falls before this share of the budget, a longer run may as well start afresh.


class Signals(Callback):
    """A signal to any rank ends the run after the step in hand. A second Ctrl-C ends it at once."""

    def __init__(self) -> None:
        self.handlers = ExitStack()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.handlers.enter_context(on_stop(partial(_stop, module)))

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.handlers.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.handlers.close()


class Checkpoints(Callback):
    def __init__(self, folder: RunFolder, tracker: Tracker) -> None:
        self.folder, self.tracker = folder, tracker
        self._saved = 0.0
        self._validations = 0

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._saved, self._validations = module.progress.seconds, module.progress.validations

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        assert isinstance(module, TrainingModule)
        plan, progress = module.plan, module.progress
        self.tracker.curves(progress.history)
        trainer.should_stop |= module.stopped_by is not None
        # A validation may have saved a model, which a run that resumed from before it would overwrite with a worse one.
        validated = progress.validations > self._validations
        overdue = progress.seconds - self._saved >= plan.trainer.checkpoint_seconds
        turning = module.closes and not progress.closing and plan.budget.spent(progress) >= _WORTH_KEEPING
        if trainer.should_stop or validated or overdue or turning:
            plan.ranks.lead(partial(self._save, module.state(), turning))
            self._saved, self._validations = progress.seconds, progress.validations
        if validated:
            module.start_clock()

    def _save(self, state: State, turning: bool) -> None:
        if turning:
            write_state(self.folder.before_decay, state)
        write_state(self.folder.checkpoint, state)
        self.folder.write_history(state["progress"]["history"])


def _stop(module: TrainingModule, number: signal.Signals) -> None:
    if module.signalled and number == signal.SIGINT:
        raise KeyboardInterrupt
    module.signalled = number
    if number == signal.SIGINT and not module.plan.ranks.rank:
        os.write(2, b"\nSaving after this step. Ctrl-C again quits without saving\n")  # Logging is not reentrant.
