"""Sampled softmax (Bengio & Senecal, 2008; Jean et al., 2015): a few words stand in for a large vocabulary.

Each word is drawn independently with its own chance p, and then counts for 1 / p words, so its logit is lowered by
log p. The target, which always takes part, is lowered alike: that keeps the true distribution the optimum, however few
words are drawn.

Shapes: N tokens, V vocabulary entries.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_POWER = 0.75  # of a word's count, to which its chance is proportional
_ROUNDS = 30


class SampledSoftmax(nn.Module):
    chances: Tensor

    def __init__(self, counts: Tensor, samples: int) -> None:  # (V,)
        super().__init__()
        chances = counts.float() ** _POWER
        for _ in range(_ROUNDS):  # The commonest words are always drawn, and leave their excess to the rest.
            chances = (chances * samples / chances.sum()).clamp(max=1)
        chances[counts.argmax()] = 1  # so that no draw is empty
        self.register_buffer("chances", chances, persistent=False)

    def forward(self, hidden: Tensor, targets: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """The summed loss. Its gradient is the sampled softmax's, but its value estimates the full one's."""
        chosen = torch.rand_like(self.chances) < self.chances
        drawn = chosen.nonzero()[:, 0]
        words, sizes = torch.cat([drawn, targets]), [len(drawn), len(targets)]
        drawn_rows, target_rows = F.embedding(words, weight).split(sizes)
        drawn_bias, target_bias = (bias.index_select(0, words) - self.chances[words].log()).split(sizes)
        total = F.linear(hidden, drawn_rows, drawn_bias).float().logsumexp(1)  # (N,): the log of the softmax's sum
        target = (hidden * target_rows).sum(1) + target_bias
        loss = (torch.where(chosen[targets], total, torch.logaddexp(total, target)) - target).sum()
        full = (total - target - self.chances[targets].log()).sum()
        return loss + (full - loss).detach()
