"""A training job, checked and ready. Nothing here imports Lightning, so a mistake is reported without that wait."""

from dataclasses import dataclass

from lmlab.data import Corpus
from lmlab.data.windows import Windows
from lmlab.hardware import Hardware, HardwareSpec
from lmlab.objectives.causal import CausalModel
from lmlab.specs import Count, Positive
from lmlab.training.budget import Budget
from lmlab.training.optimizers import OptimSpec


class TrainerSpec(HardwareSpec, frozen=True):
    validations: Count
    val_tokens: Count
    checkpoint_seconds: Positive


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
