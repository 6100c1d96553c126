"""Running a plan in Lightning's Trainer."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy, Strategy
from lightning.pytorch.utilities.exceptions import SIGTERMException

from lmlab.messages import command
from lmlab.processes import stop
from lmlab.training.budget import Progress
from lmlab.training.checkpoints import Checkpoints, Signals
from lmlab.training.folder import RunFolder
from lmlab.training.module import TrainingModule
from lmlab.training.plan import Plan
from lmlab.training.progress_bar import ProgressBar
from lmlab.training.ranks import Ranks
from lmlab.training.state import read_state
from lmlab.training.tracking import Tracker
from lmlab.training.validation import KeepBest

log = logging.getLogger("lmlab")

_PRECISIONS: dict[torch.dtype, Any] = {
    torch.float32: "32-true",
    torch.bfloat16: "bf16-mixed",
    torch.float16: "16-mixed",
}


class _Cluster(LightningEnvironment):
    """The ranks are running and have met, so Lightning has no cluster to look for and nothing to start."""

    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self.ranks = ranks

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.ranks.local

    def node_rank(self) -> int:
        return self.ranks.node

    def teardown(self) -> None:
        """Lightning's own would take WORLD_SIZE out of the environment."""


def fit(plan: Plan, folder: RunFolder, tracker: Tracker) -> Progress:
    """Train to the end of the budget, from the folder's checkpoint if it has one."""
    hardware, ranks = plan.hardware, plan.ranks
    module = TrainingModule(plan, read_state(folder.checkpoint) if ranks.lead(folder.checkpoint.exists) else None)
    if module.progress.steps:
        log.info(f"Resuming after step {module.progress.steps:,}")
    # A failed compilation changes the stance, which must not outlast the run. Blocks are compiled one by one, so
    # DDP needs no cuts in their graphs to overlap its exchange.
    with _quiet_libraries(), torch.compiler.set_stance("default"), torch._dynamo.config.patch(optimize_ddp=False):
        trainer = Trainer(
            accelerator=hardware.device.type,
            devices=[hardware.device.index] if hardware.device.type == "cuda" else 1,
            num_nodes=ranks.nodes,
            strategy=_strategy(plan),
            precision=_PRECISIONS[hardware.dtype],
            plugins=[_Cluster(ranks)],
            callbacks=[Signals(), KeepBest(folder), Checkpoints(folder, tracker), ProgressBar()],
            max_epochs=-1,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
            use_distributed_sampler=False,
        )
        interrupt = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit(module)
        except SIGTERMException:  # It came before the first step.
            stop(signal.SIGTERM)
        except SystemExit:
            # Lightning's answer to the KeyboardInterrupt of a second Ctrl-C, after which it ignores them.
            signal.signal(signal.SIGINT, interrupt)
            raise KeyboardInterrupt from None
    if module.stopped_by:
        log.info(f"Saved at step {module.progress.steps:,}. Go on with\n  {command('train', f'resume={folder.path}')}")
        ranks.exchange([0])  # Lest a launcher kill the first rank before it has said so.
        stop(module.stopped_by)
    return module.progress


def _strategy(plan: Plan) -> Strategy | str:
    if plan.ranks.count == 1:
        return "auto"
    devices = [plan.hardware.device] * plan.ranks.per_node  # Each rank looks up only its own.
    if not plan.sharded:
        # Some networks leave weights unused. Looking for them also fixes the order of the sums, as resuming needs.
        return DDPStrategy(
            parallel_devices=devices, broadcast_buffers=False, find_unused_parameters=True, gradient_as_bucket_view=True
        )
    strategy = ModelParallelStrategy(data_parallel_size=plan.ranks.count, tensor_parallel_size=1)
    strategy.parallel_devices = devices
    return strategy


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Lightning's tips and its warnings about choices that lmlab makes on purpose are no concern of the user's."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, ["lightning.pytorch", "lightning.fabric"])}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(lightning|torch\._inductor|torch\._dynamo)\.")
        warnings.filterwarnings("ignore", "RNN module weights are not part")  # Weight drop makes new ones each step.
        warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")  # torch 2.11 lacks what replaces it.
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in loggers.items():
                logger.setLevel(level)
