"""ELMo's mix of layers, which each task learns for itself (Peters et al., 2018, equation 1).

Shapes: L layers, N tokens, D features.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ScalarMix(nn.Module):
    """gamma * sum_j s_j * h_j, with s a softmax. Each layer is normalised first, so that s tells how much it counts."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.zeros(layers))
        self.gamma = nn.Parameter(torch.ones(1))

    @property
    def shares(self) -> Tensor:  # (L,)
        return self.scores.softmax(0)

    def forward(self, layers: Sequence[Tensor]) -> Tensor:  # L of (N, D) -> (N, D)
        stacked = torch.stack(list(layers))
        return (self.gamma * self.shares[:, None, None] * F.layer_norm(stacked, stacked.shape[2:])).sum(0)
