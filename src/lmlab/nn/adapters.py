"""Layers that stand in for plain ones while a network is fine-tuned. Each can be merged into plain weights again.

Shapes: N tokens, I input features, O output features, R the rank, V vocabulary entries.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class Adapter(nn.Module, ABC):
    @abstractmethod
    def merged(self) -> dict[str, Tensor]:
        """The weights of the plain layer that computes the same."""


class LowRank(Adapter):
    """W x + (alpha / R) B A x, with W frozen and B zero at first (Hu et al., 2022, section 4.1)."""

    def __init__(self, plain: nn.Linear, rank: int, alpha: float) -> None:
        super().__init__()
        self.plain, self.scale = plain, alpha / rank
        self.down = nn.Parameter(torch.empty(rank, plain.in_features).uniform_(-1, 1) / plain.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(plain.out_features, rank))
        self.split = getattr(plain, "split", None)

    def forward(self, x: Tensor) -> Tensor:  # (N, I) -> (N, O)
        return torch.addmm(self.plain(x), x @ self.down.T, self.up.T, alpha=self.scale)

    def merged(self) -> dict[str, Tensor]:
        weight = torch.addmm(self.plain.weight, self.up, self.down, alpha=self.scale)
        return dict(self.plain.named_parameters()) | {"weight": weight}


class UsedRows(Adapter):
    """An embedding table of which only the rows that the training data uses are parameters.

    The others would never get a gradient, yet the optimizer would go over them in every step.
    """

    slots: Tensor  # (V,): each token's row among the used, or -1

    def __init__(self, plain: nn.Embedding, used: Tensor) -> None:
        super().__init__()
        self.weight = plain.weight.requires_grad_(False)
        self.used = nn.Embedding.from_pretrained(plain.weight[used], freeze=False)
        self.register_buffer("slots", torch.full([len(plain.weight)], -1), persistent=False)
        self.slots[used] = torch.arange(len(used))

    def forward(self, tokens: Tensor) -> Tensor:
        slots = self.slots[tokens]
        return torch.where(slots[:, None] < 0, self.weight[tokens], self.used(slots.clamp(min=0)))

    def merged(self) -> dict[str, Tensor]:
        return {"weight": self(torch.arange(len(self.slots), device=self.slots.device))}


class Rescaled(Adapter):
    """A regression's output in the units of its targets, so that one learning rate suits stars and prices alike."""

    def __init__(self, plain: nn.Linear, targets: Tensor) -> None:
        super().__init__()
        self.plain = plain
        self.shift = 0.0 if plain.bias is None else targets.mean().item()
        self.scale = (targets - self.shift).square().mean().sqrt().item() or 1.0

    def forward(self, x: Tensor) -> Tensor:
        return self.plain(x) * self.scale + self.shift

    def merged(self) -> dict[str, Tensor]:
        named = self.plain.named_parameters()
        return {name: weight * self.scale + (self.shift if name == "bias" else 0.0) for name, weight in named}


@torch.no_grad()
def plain_weights(network: nn.Module) -> dict[str, Tensor]:
    """By the names that they have without adapters. A tied table stands once, under its first name."""
    weights: dict[str, Tensor] = dict(network.named_parameters())
    for prefix, module in network.named_modules():
        if isinstance(module, Adapter):
            for name, _ in module.named_parameters(prefix):
                del weights[name]
            weights |= {f"{prefix}.{name}": weight for name, weight in module.merged().items()}
    return weights
