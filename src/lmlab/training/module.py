"""The LightningModule for every network and task.

One Lightning batch is one optimizer step, however many micro-batches it takes, so every interval counts steps.
"""

import logging
import math
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import asdict, replace
from itertools import count
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch._dynamo.exc import BackendCompilerFailed

from lmlab.errors import LmlabError
from lmlab.hardware import autocast
from lmlab.objectives.batch import Batch
from lmlab.objectives.causal import CausalBatch
from lmlab.training.averaging import Average
from lmlab.training.budget import Progress
from lmlab.training.muon import UNSHARDED
from lmlab.training.optimizers import bias_masks, build_optimizer, clip_gradients, set_rate
from lmlab.training.plan import Plan
from lmlab.training.sharding import gathered, laid_out_like, shard, whole
from lmlab.training.state import FORMAT, State

log = logging.getLogger("lmlab")

_HISTORY_ROWS = 500
_CARRIED_STEPS = 64  # Then a row starts afresh, or the network would never learn to begin a text.


class TrainingModule(LightningModule):
    memory: Tensor | None  # the state that each row carries from step to step

    def __init__(self, plan: Plan, resumed: State | None) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.plan, self.network = plan, plan.course.network
        carried = plan.course.carried
        self.register_buffer("memory", None if carried is None else torch.zeros(plan.course.batch_size, carried))
        self.average: Average | None = None
        self.progress = Progress(**resumed["progress"]) if resumed else Progress()
        self.progress.validations = plan.budget.marks_passed(self.progress, plan.validations)  # It may be a new budget.
        self.signalled: signal.Signals | None = None  # what this rank got
        self.stopped_by: int | None = None  # what any rank had got by the end of the last step
        self._resumed = resumed
        self._masks: dict[Any, Tensor] = {}
        self.loss = self.rate = math.nan  # of the last step
        self._rows = 0
        self._clock = 0.0

    @property
    def finished(self) -> bool:
        return self.plan.budget.spent(self.progress) >= 1 or self.progress.setbacks == self.plan.trainer.patience

    @property
    def closes(self) -> bool:
        """Whether the next step prepares for the budget's end."""
        return self.plan.budget.spent(self.progress, ahead=1) > self.plan.optim.closing

    @contextmanager
    def as_saved(self) -> Iterator[None]:
        """Within it the course's network has the weights that would be saved."""
        averaged = self.average.applied() if self.average and self.progress.averaged else nullcontext()
        plan = self.plan
        with (
            averaged,
            gathered(self.network, plan.course.network, not plan.ranks.rank) if plan.sharded else nullcontext(),
        ):
            yield

    def start_clock(self) -> None:
        """The time since the last step was not training."""
        self._clock = time.perf_counter()

    def configure_model(self) -> None:
        if self.plan.sharded:
            self.network = deepcopy(self.network)
            shard(self.network, self.device_mesh["data_parallel"])  # type: ignore[index]
        self.average = Average(self.network) if self.plan.optim.average else None

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self._masks = bias_masks(self.network)
        return build_optimizer(self.plan.optim, self.network, self.plan.hardware.dtype)

    def train_dataloader(self) -> Iterator[Batch]:
        """The next batch is read during the step, so that a GPU waits neither for it nor for the disk."""
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self.plan.course.batch, self.progress.steps)
            for step in count(self.progress.steps + 1):
                ready, coming = coming.result(), reader.submit(self.plan.course.batch, step)
                yield ready

    def on_train_start(self) -> None:
        if self._resumed:
            self._restore(self._resumed)
            self._resumed = None
        self.trainer.should_stop = self.finished
        self._rows = self.plan.budget.marks_passed(self.progress, _HISTORY_ROWS)
        self.start_clock()
        self.network.accelerate(self.plan.hardware)

    def training_step(self, batch: Batch) -> None:
        optimizer: Any = self.optimizers()
        spent, progress = self.plan.budget.spent(self.progress, ahead=0.5), self.progress
        progress.warm |= spent >= self.plan.optim.warmup
        progress.closing |= self.closes
        self.rate = self.plan.optim.rate(spent, progress.warm)
        set_rate(optimizer, self.rate)
        # Lightning wraps the whole step in autocast, which is meant for the forward pass alone.
        with autocast(self.device, torch.float32):
            batch = self.plan.course.complete(batch, progress.steps, self.plan.hardware, self.plan.ranks)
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
        if masked := [bias for bias in self._masks if bias.grad is not None]:
            torch._foreach_mul_([bias.grad for bias in masked], [self._masks[bias] for bias in masked])
        if self.plan.optim.clip:
            # Under float16, Lightning leaves it to a fused optimizer to unscale, which would be after clipping.
            if self._scaler and getattr(optimizer, "_step_supports_amp_scaling", False):
                self._scaler.unscale_(optimizer)
            clip_gradients(optimizer, self.plan.optim.clip)

    def state(self) -> State:
        """All ranks must ask, and only the first gets the tensors."""
        ranks = self.plan.ranks

        def on_cpu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
            wholes = ((name, whole(tensor.detach())) for name, tensor in tensors.items())
            return {name: tensor.cpu() for name, tensor in wholes if not ranks.rank}

        if self.memory is not None and ranks.count > 1:  # Each rank has moved only its own rows on.
            rows = torch.zeros_like(self.memory)
            rows[ranks.share] = self.memory[ranks.share]
            self.memory.copy_(self.trainer.strategy.reduce(rows, reduce_op="sum"))
        optimizer = self.trainer.optimizers[0].state_dict()["state"]
        return State(
            format=FORMAT,
            progress=asdict(self.progress),
            state_dict=on_cpu(self._changing()),
            optimizer={place: on_cpu(optimizer[place]) for place in sorted(optimizer)},
            scaler=self._scaler.state_dict() if self._scaler else {},
            notes=self.plan.course.notes,
        )

    @property
    def _scaler(self) -> Any:
        return getattr(self.trainer.precision_plugin, "scaler", None)

    def _changing(self) -> dict[str, Tensor]:
        named = self.state_dict(keep_vars=True).items()
        return {name: own for name, own in named if own.requires_grad or not isinstance(own, torch.nn.Parameter)}

    @torch.no_grad()
    def _restore(self, state: State) -> None:
        for name, own in self._changing().items():
            own.copy_(laid_out_like(state["state_dict"][name], own))
        optimizer = self.trainer.optimizers[0]
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        for place, saved in state["optimizer"].items():
            weight = weights[place]
            optimizer.state[weight] = {
                name: part.to(weight.device, copy=True) if name in UNSHARDED else laid_out_like(part.clone(), weight)
                for name, part in saved.items()
            }
        if notes := state["notes"]:
            self.plan.course.notes = notes
        if self._scaler and state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])

    def _gradients(self, batch: Batch) -> Tensor:
        """The gradient of the mean loss over the whole batch, however it is split. Gives this rank's part of it."""
        plan, ranks, count = self.plan, self.plan.ranks, batch.count
        self.network.zero_grad()
        # Dropout depends on the seed, the step and the rank alone, so a resumed run needs no saved generator.
        reseed = torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed
        reseed(hash((plan.course.seed, self.progress.steps)) + ranks.rank)
        stand_in = batch.take(slice(1))  # A rank that has no rows must still take part in the exchange.
        if self.memory is not None:
            assert isinstance(batch, CausalBatch)
            self.memory[self.progress.steps % _CARRIED_STEPS :: _CARRIED_STEPS] = 0
            batch = replace(batch, memory=self.memory)
        parts = [part for part in batch.take(ranks.share).split(plan.passes) if len(part) or ranks.count > 1]
        strategy: Any = self.trainer.strategy
        losses = []
        for part in parts:
            with strategy.block_backward_sync() if ranks.count > 1 and part is not parts[-1] else nullcontext():
                with autocast(self.device, plan.hardware.dtype):
                    loss = self.network(part) / count if len(part) else self.network(stand_in) * 0
                self.manual_backward(loss * ranks.count)  # The strategies take the mean over the ranks.
            losses.append(loss.detach())
        return torch.stack(losses).sum()

    def _record(self, own_loss: float, tokens: int) -> None:
        """The first rank's clock counts for all."""
        progress, now = self.progress, time.perf_counter()
        told = self.plan.ranks.exchange([own_loss, self.signalled or 0, now - self._clock])
        losses, signals, seconds = zip(*told, strict=True)
        if not math.isfinite(loss := sum(losses)):
            raise LmlabError(f"The loss became {loss} at step {progress.steps + 1}. Lower optim.lr in a new run")
        self.stopped_by = int(max(signals)) or None
        progress.steps += 1
        progress.tokens += tokens
        progress.seconds += seconds[0]
        progress.first_step_seconds = progress.first_step_seconds or progress.seconds
        progress.losses.append(loss)
        self._clock, self.loss = now, loss
        if (rows := self.plan.budget.marks_passed(progress, _HISTORY_ROWS)) > self._rows:
            self._rows = rows
            progress.current_row(self.rate)
