"""Saving what a run needs to go on: now and then, with every validation, and when it is told to stop."""

import os
import signal
import threading
import time
from types import FrameType
from typing import Any

from lightning.pytorch import Callback, Trainer

from lmlab.files import replace_file
from lmlab.training.folder import RunFolder
from lmlab.training.module import TrainingModule

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Checkpoints(Callback):
    """Ctrl-C, SIGTERM and a closed terminal end the run after the step in hand. A second Ctrl-C ends it at once."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.stopped_by: signal.Signals | None = None
        self._saved = time.monotonic()
        self._validations = 0
        self._handlers: dict[signal.Signals, Any] = {}

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._validations = module.progress.validations
        if threading.current_thread() is threading.main_thread():
            heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # nohup holds
            self._handlers = {number: signal.signal(number, self._stop) for number in heeded}

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        assert isinstance(module, TrainingModule)
        trainer.should_stop |= self.stopped_by is not None
        # A validation may have saved a model, which a run that resumed from before it would overwrite with a worse one.
        validated = module.progress.validations > self._validations
        overdue = time.monotonic() - self._saved >= module.plan.trainer.checkpoint_seconds
        if trainer.should_stop or validated or overdue:
            with replace_file(self.folder.checkpoint) as draft:
                trainer.save_checkpoint(draft, weights_only=False)  # with the optimizer
            self.folder.write_history(module.progress.history)
            self._saved, self._validations = time.monotonic(), module.progress.validations
        if validated:
            module.start_clock()

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.restore_handlers()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.restore_handlers()

    def _stop(self, number: int, frame: FrameType | None) -> None:
        if self.stopped_by and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.stopped_by = signal.Signals(number)
        if number == signal.SIGINT:
            os.write(2, b"\nSaving after this step. Ctrl-C again quits without saving\n")  # Logging is not reentrant.

    def restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
