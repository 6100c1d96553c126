"""A training job, checked and ready. Nothing here imports Lightning, so a mistake is reported without that wait."""

from dataclasses import dataclass

from lmlab.data import Corpus
from lmlab.data.windows import Windows
from lmlab.hardware import Hardware
from lmlab.objectives.causal import CausalModel
from lmlab.training.budget import Budget
from lmlab.training.settings import OptimSpec, TrainerSpec


@dataclass(frozen=True)
class Plan:
    network: CausalModel
    corpus: Corpus
    windows: Windows
    optim: OptimSpec
    budget: Budget
    trainer: TrainerSpec
    hardware: Hardware
    monitor: str

    def __str__(self) -> str:
        return (
            f"Model: {self.network.count_parameters():,} parameters\n"
            f"Budget: {self.budget}, {self.windows.batch_tokens:,} tokens a step\n"
            f"Hardware: {self.hardware}"
        )
