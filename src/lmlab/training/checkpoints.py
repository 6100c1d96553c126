"""Saving what a run needs to go on: now and then, at the end, and when it is told to stop."""

import signal
import threading
import time
from types import FrameType
from typing import Any

from lightning.pytorch import Callback, Trainer

from lmlab.files import replace_file
from lmlab.training.folder import RunFolder
from lmlab.training.module import CausalModule


class Checkpoints(Callback):
    """Ctrl-C and SIGTERM end the run after the step in hand. A second one ends it at once."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.stopped_by: signal.Signals | None = None
        self._saved = time.monotonic()
        self._handlers: dict[signal.Signals, Any] = {}

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._stop) for number in (signal.SIGINT, signal.SIGTERM)}

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        assert isinstance(module, CausalModule)
        trainer.should_stop |= self.stopped_by is not None
        if trainer.should_stop or time.monotonic() - self._saved >= module.plan.trainer.checkpoint_seconds:
            with replace_file(self.folder.checkpoint) as draft:
                trainer.save_checkpoint(draft, weights_only=False)  # with the optimizer
            self.folder.write_history(module.progress.history)
            self._saved = time.monotonic()

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._restore_handlers()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self._restore_handlers()

    def _stop(self, number: int, frame: FrameType | None) -> None:
        if self.stopped_by:
            raise KeyboardInterrupt
        self.stopped_by = signal.Signals(number)

    def _restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
