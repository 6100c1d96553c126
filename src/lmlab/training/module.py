"""The LightningModule for every network and task.

One Lightning batch is one optimizer step, however many micro-batches it takes, so every interval counts steps.
"""

import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from itertools import count
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch._dynamo.exc import BackendCompilerFailed

from lmlab.errors import LmlabError
from lmlab.hardware import autocast
from lmlab.objectives.causal import CausalBatch
from lmlab.training.averaging import Average
from lmlab.training.budget import Progress
from lmlab.training.optimizers import build_optimizer, clip_gradients, set_rate
from lmlab.training.plan import Batch, Plan

log = logging.getLogger("lmlab")

_HISTORY_ROWS = 500
_CARRIED_STEPS = 64  # Then a row starts afresh, or the network would never learn to begin a text.


class TrainingModule(LightningModule):
    memory: Tensor | None  # the state that each row carries from step to step

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.plan, self.network = plan, plan.course.network
        self.strict_loading = False  # Checkpoints leave out frozen weights.
        carried = plan.course.carried
        self.register_buffer("memory", None if carried is None else torch.zeros(plan.course.batch_size, carried))
        self.average = Average(self.network) if plan.optim.average else None
        self.progress = Progress()
        self.loss = self.rate = math.nan  # of the last step
        self._rows = 0
        self._clock = 0.0

    @property
    def finished(self) -> bool:
        return self.plan.budget.spent(self.progress) >= 1 or self.progress.setbacks == self.plan.trainer.patience

    def as_saved(self) -> AbstractContextManager[None]:
        """Within it the network has the weights that would be saved."""
        return self.average.applied() if self.average and self.progress.averaged else nullcontext()

    def start_clock(self) -> None:
        """The time since the last step was not training."""
        self._clock = time.perf_counter()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return build_optimizer(self.plan.optim, self.network, self.plan.hardware.dtype)

    def train_dataloader(self) -> Iterator[Batch]:
        """The next batch is read during the step, so that a GPU waits neither for it nor for the disk."""
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self.plan.course.batch, self.progress.steps)
            for step in count(self.progress.steps + 1):
                ready, coming = coming.result(), reader.submit(self.plan.course.batch, step)
                yield ready

    def on_train_start(self) -> None:
        self.trainer.should_stop = self.finished
        self._rows = self.plan.budget.marks_passed(self.progress, _HISTORY_ROWS)
        self.start_clock()
        self.network.accelerate(self.plan.hardware)

    def training_step(self, batch: Batch) -> None:
        optimizer: Any = self.optimizers()
        self.rate = self.plan.optim.rate(self.plan.budget.spent(self.progress, ahead=0.5))
        set_rate(optimizer, self.rate)
        # Lightning wraps the whole step in autocast, which is meant for the forward pass alone.
        with autocast(self.device, torch.float32):
            try:
                loss = self._gradients(batch)
            except BackendCompilerFailed as error:
                log.info(f"Training without compilation, which failed: {str(error).strip().splitlines()[0]}")
                torch.compiler.set_stance("force_eager")
                loss = self._gradients(batch)
            optimizer.step()
        self._record(loss.item(), batch.tokens)
        if self.average and self.plan.budget.spent(self.progress) > 1 - self.plan.optim.average:
            self.progress.averaged += 1
            self.average.add(self.progress.averaged)
        self.trainer.should_stop = self.finished

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.plan.optim.clip:
            # Under float16, Lightning leaves it to a fused optimizer to unscale, which would be after clipping.
            scaler = getattr(self.trainer.precision_plugin, "scaler", None)
            if scaler and getattr(optimizer, "_step_supports_amp_scaling", False):
                scaler.unscale_(optimizer)
            clip_gradients(optimizer, self.plan.optim.clip)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = asdict(self.progress)
        for name, weight in self.named_parameters():
            if not weight.requires_grad:  # The run's fingerprint vouches that its source still has them.
                del checkpoint["state_dict"][name]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = Progress(**checkpoint["progress"])

    def _gradients(self, batch: Batch) -> Tensor:
        """The gradient of the mean loss over the whole batch, however it is split."""
        self.network.zero_grad()
        # Dropout depends on the seed and the step alone, so a resumed run needs no saved generator.
        reseed = torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed
        reseed(hash((self.plan.course.seed, self.progress.steps)))
        if self.memory is not None:
            assert isinstance(batch, CausalBatch)
            self.memory[self.progress.steps % _CARRIED_STEPS :: _CARRIED_STEPS] = 0
            batch.memory = self.memory
        losses = []
        for part in batch.split(self.plan.hardware.micro_batch):
            with autocast(self.device, self.plan.hardware.dtype):
                loss = self.network(part) / batch.count
            self.manual_backward(loss)
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _record(self, loss: float, tokens: int) -> None:
        progress, now = self.progress, time.perf_counter()
        if not math.isfinite(loss):
            raise LmlabError(f"The loss became {loss} at step {progress.steps + 1}. Lower optim.lr in a new run")
        progress.steps += 1
        progress.tokens += tokens
        progress.seconds += now - self._clock
        progress.first_step_seconds = progress.first_step_seconds or progress.seconds
        progress.losses.append(loss)
        self._clock, self.loss = now, loss
        if (rows := self.plan.budget.marks_passed(progress, _HISTORY_ROWS)) > self._rows:
            self._rows = rows
            progress.current_row(self.rate)
