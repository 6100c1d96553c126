"""Validation during training, which decides what model is saved."""

import logging
import math
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer

from lmlab.bundles.neural import save_bundle
from lmlab.data import TokenStore
from lmlab.data.windows import spread_windows
from lmlab.errors import LmlabError
from lmlab.evaluation.perplexity import Likelihood
from lmlab.objectives.language_model import NeuralLanguageModel
from lmlab.training.folder import RunFolder
from lmlab.training.module import CausalModule
from lmlab.training.plan import Plan

log = logging.getLogger("lmlab")

_CARRIED_WINDOW = 512  # tokens, for a network whose context has no limit


class KeepBest(Callback):
    """Saves the bundle whenever the monitored metric is the lowest so far, or every time if there is no split."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        assert isinstance(module, CausalModule)
        plan, progress = module.plan, module.progress
        if (due := plan.budget.marks_passed(progress, plan.trainer.validations)) == progress.validations:
            return
        progress.validations = due
        row = progress.current_row(module.rate)
        if not all(weight.isfinite().all() for weight in plan.network.parameters()):
            raise LmlabError(f"The weights overflowed at step {progress.steps}. Lower optim.lr in a new run")
        line = f"Step {progress.steps:,}, {progress.seconds:.0f} s: train loss {row['train/loss']:.3f}"
        value = None
        if plan.corpus.val:
            metrics = _validate(plan, plan.corpus.val)
            row |= {f"val/{name}": metric for name, metric in metrics.items()}
            line += f", val loss {metrics['loss']:.3f}"
            value = metrics[plan.monitor]
        if value is None or progress.best is None or value <= progress.best or math.isnan(progress.best):
            save_bundle(self.folder.bundle, plan.network, plan.corpus.tokenizer, plan.corpus.unit)
            progress.best = value
        log.info(line)


def _validate(plan: Plan, store: TokenStore) -> dict[str, float]:
    """On a fixed sample of windows. Their words and bytes are estimated from the whole split's."""
    model = NeuralLanguageModel(plan.network, plan.hardware.dtype)
    length = _CARRIED_WINDOW if model.carries else model.context
    windows = spread_windows(store, length, plan.trainer.val_tokens)
    plan.network.eval()
    with torch.compiler.set_stance("force_eager"):  # Compiling again for these few batches would not pay.
        scores = np.concatenate(model.score(windows))
    plan.network.train()
    share = len(scores) / (len(store.tokens) - 1)
    total = Likelihood.of(
        np.concatenate([window[1:] for window in windows]),
        scores,
        words=math.ceil(share * (store.words + store.documents)),
        bytes=math.ceil(share * store.bytes),
        unk=plan.corpus.tokenizer.specials.unk,
    )
    return total.metrics()
