"""The settings under `optim`: which weights learn how fast, and how the rate moves over the budget."""

import math
from typing import Any, Literal

import torch
from torch import nn

from lmlab.nn.linear import Projections
from lmlab.nn.vocabulary import VocabularyHead
from lmlab.specs import Fraction, NonNegative, Positive, Share, Spec
from lmlab.training.muon import Muon


class OptimSpec(Spec, frozen=True):
    kind: Literal["muon", "adamw", "sgd"]
    lr: Positive
    embedding_scale: NonNegative
    head_scale: NonNegative
    vector_scale: NonNegative
    momentum: Fraction
    betas: tuple[Fraction, Fraction]
    weight_decay: NonNegative
    clip: Positive | None
    warmup: Share
    decay: Share
    schedule: Literal["linear", "cosine", "constant"]

    def rate(self, progress: float) -> float:
        """The learning rate when this share of the budget is spent."""
        rise = min(1.0, progress / self.warmup) if self.warmup else 1.0
        left = min(1.0, max(0.0, 1 - progress) / self.decay) if self.decay else 1.0
        fall = {"linear": left, "cosine": (1 - math.cos(math.pi * left)) / 2, "constant": 1.0}[self.schedule]
        return self.lr * min(rise, fall)


def build_optimizer(spec: OptimSpec, network: nn.Module, dtype: torch.dtype) -> torch.optim.Optimizer:
    """Each group has a `scale`, by which `set_rate` multiplies the rate."""
    owners: dict[nn.Parameter, nn.Module] = {}
    for module in network.modules():
        for weight in module.parameters(recurse=False):
            if weight.requires_grad and not isinstance(owners.get(weight), VocabularyHead):
                owners[weight] = module
    scales = {"matrix": 1.0, "embedding": spec.embedding_scale, "head": spec.head_scale, "vector": spec.vector_scale}
    groups: list[dict[str, Any]] = []
    for role, scale in scales.items():
        if weights := [weight for weight, owner in owners.items() if _role(weight, owner) == role]:
            groups.append({"params": weights, "scale": scale, "weight_decay": spec.weight_decay * (role != "vector")})
            if role == "matrix" and spec.kind == "muon":
                groups[-1]["parts"] = [_parts(weight, owners[weight]) for weight in weights]

    if spec.kind == "sgd":
        return torch.optim.SGD(groups, lr=spec.lr, momentum=spec.momentum, fused=True)
    adamw: dict[str, Any] = {"lr": spec.lr, "betas": spec.betas, "eps": 1e-10, "fused": True}
    if spec.kind == "adamw":
        return torch.optim.AdamW(groups, **adamw)
    # float16 has too little range for the orthogonalisation.
    return Muon(groups, momentum=spec.momentum, dtype=dtype if dtype == torch.bfloat16 else torch.float32, **adamw)


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate * group["scale"]


def _role(weight: nn.Parameter, owner: nn.Module) -> str:
    if weight.ndim != 2:
        return "vector"
    if isinstance(owner, VocabularyHead):
        return "head"
    return "embedding" if isinstance(owner, nn.Embedding) else "matrix"


def _parts(weight: nn.Parameter, owner: nn.Module) -> list[int]:
    return owner.parts if isinstance(owner, Projections) else [len(weight)]
