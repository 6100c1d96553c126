"""The Transformer block. Its norms come after each part (Vaswani et al., 2017) or before it (Radford et al., 2019)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from lmlab.nn.attention import Attention, CrossAttention, View
from lmlab.nn.cache import LayerCache
from lmlab.nn.dropout import Dropout
from lmlab.nn.feed_forward import FeedForward

Source = tuple[View, Tensor, Tensor]  # what cross-attention takes


class Block(nn.Module):
    recomputed = False  # whether it keeps only its input for the backward pass, and runs again (Chen et al., 2016)

    def __init__(
        self,
        attention: Attention,
        cross: CrossAttention | None,
        feed_forward: FeedForward,
        norm: Callable[[], nn.Module],
        dropout: float,
        post_norm: bool,
    ) -> None:
        super().__init__()
        self.attention, self.cross, self.feed_forward = attention, cross, feed_forward
        self.attention_norm, self.feed_forward_norm = norm(), norm()
        if cross is not None:
            self.cross_norm = norm()
        self.dropout = Dropout(dropout)
        self.post_norm = post_norm

    def forward(
        self,
        x: Tensor,
        view: View,
        cache: LayerCache | None,
        wanted: Tensor | None = None,
        source: Source | None = None,
    ) -> Tensor:
        """If only some tokens' outputs are `wanted`, the others serve as keys and values and go no further."""
        if self.recomputed and torch.is_grad_enabled():
            return checkpoint(self._run, x, view, cache, wanted, source, use_reentrant=False)
        return self._run(x, view, cache, wanted, source)

    def _run(
        self, x: Tensor, view: View, cache: LayerCache | None, wanted: Tensor | None, source: Source | None
    ) -> Tensor:
        change = self.attention(self._before(self.attention_norm, x), view, cache, wanted)
        x = self._after(self.attention_norm, x if wanted is None else x[wanted], change)
        if self.cross is not None and source is not None:
            x = self._after(self.cross_norm, x, self.cross(self._before(self.cross_norm, x), *source))
        return self._after(self.feed_forward_norm, x, self.feed_forward(self._before(self.feed_forward_norm, x)))

    def _before(self, norm: nn.Module, x: Tensor) -> Tensor:
        return x if self.post_norm else norm(x)

    def _after(self, norm: nn.Module, x: Tensor, change: Tensor) -> Tensor:
        x = x + self.dropout(change)
        return norm(x) if self.post_norm else x
