"""Validation during training, which decides what model is saved, and when to stop early."""

import logging
import math
from functools import partial
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from lmlab.bundles.neural import write_bundle
from lmlab.training.budget import Progress
from lmlab.training.folder import RunFolder
from lmlab.training.module import TrainingModule
from lmlab.training.settings import LANGUAGE_METRICS
from lmlab.training.state import overflow

log = logging.getLogger("lmlab")


class KeepBest(Callback):
    """Saves the bundle whenever the monitored metric is the best so far, or every time if there is no split."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """If training only harms a model that knew the task already, it is saved as it was."""
        if module.plan.course.continued and not module.progress.steps:
            module.progress.history.append({"step": 0, "tokens": 0, "seconds": 0.0})
            self._judge(module, module.progress.history[-1])

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        assert isinstance(module, TrainingModule)
        plan, progress = module.plan, module.progress
        if (due := plan.budget.marks_passed(progress, plan.validations)) == progress.validations:
            return
        progress.validations = due
        self._judge(module, progress.current_row(module.rate))
        if module.finished and not trainer.should_stop:
            log.info(
                f"Stopping early: {plan.trainer.patience} validations in a row fell short of the best {plan.monitor}"
            )
            trainer.should_stop = True

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        plan, progress = module.plan, module.progress
        if plan.course.continued and module.finished:
            before = progress.history[0][f"val/{plan.monitor}"]
            if progress.best == before:
                log.warning(
                    f"No admissible model beat the source's {plan.monitor}, so it is saved unchanged. Lower optim.lr"
                )
            else:
                log.info(f"On the validation sample, {plan.monitor} went from {before:.3f} to {progress.best:.3f}")

    def _judge(self, module: TrainingModule, row: dict[str, float]) -> None:
        """One rank reads the whole sample, so the figures are the same for any number of them."""
        with module.as_saved():
            module.progress = module.plan.ranks.lead(partial(self._validate, module, row))

    def _validate(self, module: TrainingModule, row: dict[str, float]) -> Progress:
        plan, progress, network = module.plan, module.progress, module.plan.course.network
        if not all(weight.isfinite().all() for weight in network.parameters() if weight.requires_grad):
            raise overflow(progress.steps)
        network.eval()
        with torch.compiler.set_stance("force_eager"):  # Compiling again for these few batches would not pay.
            metrics = plan.course.validate(plan.hardware, plan.val_tokens)
        network.train()
        line, value = "Before the first step", None
        if progress.steps:
            line = f"Step {progress.steps:,}, {progress.seconds:.0f} s: train loss {row['train/loss']:.3f}"
        if metrics is not None:
            row |= {f"val/{name}": metric for name, metric in metrics.items()}
            shown = {
                name: metrics.get(name, math.nan)
                for name in (next(iter(metrics)), plan.monitor, *{"kl"} & metrics.keys())
            }
            line += "".join(f", val {name} {metric:.3f}" for name, metric in shown.items())
            value = shown[plan.monitor]
        sign = -1 if plan.monitor in LANGUAGE_METRICS else 1  # Of the tasks' metrics only the loss is among them.
        gain = math.inf if value is None or progress.best is None else sign * (value - progress.best)
        at_source = plan.course.continued and progress.best == progress.history[0].get(f"val/{plan.monitor}")
        # Of two equals the later is kept, unless the other is the source.
        better = gain > 0 or (value == progress.best and not at_source) or math.isnan(progress.best or 0)
        if better and metrics and progress.steps and (objection := plan.course.objection(metrics)):
            line, better = f"{line}; not saved, since {objection}", False
        if better:
            write_bundle(self.folder.bundle, plan.course.stored())
            progress.best, progress.setbacks = value, 0
        else:
            progress.setbacks += 1
        log.info(line)
        return progress
