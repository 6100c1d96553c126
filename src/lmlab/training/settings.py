"""The settings under `trainer`, `logger`, `head`, `adapter` and `optim`. Reading them needs no torch."""

import math
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from lmlab.errors import LmlabError
from lmlab.resources import HardwareSpec
from lmlab.specs import Count, Fraction, NonNegative, Positive, Share, Spec
from lmlab.text.chat import OURS, PLAIN

LANGUAGE_METRICS = ("loss", "perplexity", "word_perplexity", "bits_per_byte")  # that can be monitored
MASKED_METRICS = ("loss", "accuracy")


class TrainerSpec(HardwareSpec, frozen=True):
    devices: Count | Literal["auto"]
    nodes: Count | Literal["auto"]
    strategy: Literal["ddp", "fsdp"]
    activation_checkpointing: bool
    validations: Count | Literal["auto"]
    val_tokens: Count | Literal["auto"]
    patience: Count | None
    checkpoint_seconds: Positive

    def shards(self, ranks: int) -> bool:
        return ranks > 1 and self.strategy == "fsdp"


class LoggerSpec(Spec, frozen=True):
    kind: Literal["local", "wandb"]
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    tags: tuple[str, ...] = ()
    mode: Literal["online", "offline", "disabled"] | None = None


class HeadSettings(Spec, frozen=True):
    length: Count
    pooling: Literal["first", "last", "mean"] | None
    reader: Annotated[int, msgspec.Meta(ge=0)] | None
    dropout: Fraction
    crop: bool


class PairSettings(Spec, frozen=True):
    batch_tokens: Count | Literal["auto"]
    smoothing: Fraction
    prefix: str | int | None


class ChatSettings(Spec, frozen=True):
    template: str | None
    beta: Positive = 1.0
    centring: NonNegative = 0.0

    def read_template(self) -> str | None:
        if (name := self.template) is None:
            return None
        try:
            return {"lmlab": OURS, "plain": PLAIN}.get(name) or Path(name).expanduser().read_text("utf-8-sig")
        except (OSError, UnicodeError):
            raise LmlabError(f"chat.template={name} is no file in UTF-8. Give one, or lmlab or plain") from None


class PPOSettings(Spec, frozen=True):
    reward: str | int | None
    label: str | int | bool | None
    max_tokens: Count
    batches: Count
    passes: Count
    kl: Positive
    penalty: Positive
    clip: Positive
    trace: Share
    value_weight: NonNegative

    def __post_init__(self) -> None:
        if self.reward is None:
            raise LmlabError("task=ppo needs ppo.reward: a reward model, a classifier, or a function as FILE.py:NAME")


class AdapterSpec(Spec, frozen=True):
    kind: Literal["none", "frozen", "lora"]
    rank: Count = 1
    alpha: Positive = 1.0


class OptimSpec(Spec, frozen=True):
    kind: Literal["muon", "adamw", "sgd"]
    lr: Positive
    embedding_scale: NonNegative
    head_scale: NonNegative
    vector_scale: NonNegative
    momentum: Fraction
    betas: tuple[Fraction, Fraction]
    weight_decay: NonNegative
    table_decay: NonNegative
    clip: Positive | None
    warmup: Share
    decay: Share
    schedule: Literal["linear", "cosine", "constant"]
    average: Share

    @property
    def closing(self) -> float:
        """The share of the budget from which steps prepare for its end, by a falling rate or an average."""
        return 1 - max(self.decay * (self.schedule != "constant"), self.average)

    def rate(self, progress: float, warm: bool = False) -> float:
        """The learning rate when this share of the budget is spent. A longer budget does not undo a warm-up."""
        rise = min(1.0, progress / self.warmup) if self.warmup and not warm else 1.0
        left = min(1.0, max(0.0, 1 - progress) / self.decay) if self.decay else 1.0
        fall = {"linear": left, "cosine": (1 - math.cos(math.pi * left)) / 2, "constant": 1.0}[self.schedule]
        return self.lr * min(rise, fall)
