"""Running a plan in Lightning's Trainer."""

import logging
import pickle
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from lmlab.errors import LmlabError
from lmlab.messages import command
from lmlab.training.budget import Progress
from lmlab.training.checkpoints import Checkpoints
from lmlab.training.folder import RunFolder
from lmlab.training.module import TrainingModule
from lmlab.training.plan import Plan
from lmlab.training.progress_bar import ProgressBar
from lmlab.training.validation import KeepBest

log = logging.getLogger("lmlab")

_PRECISIONS: dict[torch.dtype, Any] = {
    torch.float32: "32-true",
    torch.bfloat16: "bf16-mixed",
    torch.float16: "16-mixed",
}


def fit(plan: Plan, folder: RunFolder) -> Progress:
    """Train to the end of the budget, from the folder's checkpoint if it has one."""
    module, checkpoints, hardware = TrainingModule(plan), Checkpoints(folder), plan.hardware
    resume = folder.checkpoint if folder.checkpoint.exists() else None
    if resume:
        log.info(f"Resuming after step {_saved_steps(folder):,}")
    # A failed compilation changes the stance, which must not outlast the run.
    with _quiet_libraries(), torch.compiler.set_stance("default"):
        trainer = Trainer(
            accelerator=hardware.device.type,
            devices=[hardware.device.index] if hardware.device.type == "cuda" else 1,
            precision=_PRECISIONS[hardware.dtype],
            plugins=[LightningEnvironment()],  # One process: no cluster to look for.
            callbacks=[KeepBest(folder), checkpoints, ProgressBar()],
            max_epochs=-1,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        try:
            trainer.fit(module, ckpt_path=resume, weights_only=True)
        except SystemExit:
            # Lightning's answer to the KeyboardInterrupt of a second Ctrl-C, after which it ignores them.
            checkpoints.restore_handlers()
            raise KeyboardInterrupt from None
        except torch.OutOfMemoryError:
            raise LmlabError(
                f"Out of memory. Set trainer.micro_batch below {hardware.micro_batch}, which does not change the "
                "result, or choose a smaller size or model.context"
            ) from None
    if checkpoints.stopped_by:
        log.info(f"Saved at step {module.progress.steps:,}. Go on with\n  {command('train', f'resume={folder.path}')}")
        raise KeyboardInterrupt if checkpoints.stopped_by == signal.SIGINT else SystemExit(128 + checkpoints.stopped_by)
    return module.progress


def _saved_steps(folder: RunFolder) -> int:
    try:
        return torch.load(folder.checkpoint, "cpu", weights_only=True, mmap=True)["progress"]["steps"]
    except (RuntimeError, OSError, KeyError, pickle.UnpicklingError):
        raise LmlabError(f"{folder.checkpoint} is damaged. Copy it again, or delete it to start afresh") from None


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Lightning's tips and its warnings about choices that lmlab makes on purpose are no concern of the user's."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, ["lightning.pytorch", "lightning.fabric"])}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(lightning|torch\._inductor|torch\._dynamo)\.")
        warnings.filterwarnings("ignore", "RNN module weights are not part")  # Weight drop makes new ones each step.
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in loggers.items():
                logger.setLevel(level)
