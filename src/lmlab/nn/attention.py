"""Multi-head attention (Vaswani et al., 2017, section 3.2), with grouped heads (Ainslie et al., 2023).

Shapes: N tokens, B sequences, T query positions, S key positions, D features, H query heads, G key-value heads,
K features a head.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lmlab.hardware import KEPT_SPAN, Kernel, autocast
from lmlab.nn.blocked_attention import BlockedAttention
from lmlab.nn.cache import LayerCache
from lmlab.nn.dropout import dropout
from lmlab.nn.layout import Layout
from lmlab.nn.linear import Projections
from lmlab.nn.positions import Positions, Rotation

_SHORT = 48  # keys


@dataclass(frozen=True)
class View:
    """What each query sees, worked out once for all layers."""

    layout: Layout
    rotation: Rotation | None
    bias: Tensor | None  # (B or 1, H or 1, T, S), -inf at what is hidden; None where the kernels need no mask
    causal: bool
    weights: list[Tensor] | None  # if a list, each layer adds its (B, H, T, S) attention weights

    @classmethod
    def of(
        cls, layout: Layout, positions: Positions, causal: bool, weights: list[Tensor] | None, explicit: bool = False
    ) -> Self:
        """An `explicit` one always has a bias. There padding sees itself, so that a narrower mask leaves it a key."""
        bias, hidden = positions.bias(layout), None
        from_the_start = layout.span == layout.columns
        sees_everything = layout.positions.numel() == 1
        if layout.owners is not None:
            hidden = layout.owners[:, None, None, :] != layout.owners[:, None, :, None]
            if causal:
                hidden |= layout.positions[:, None, None, :] > layout.positions[:, None, :, None]
        elif not causal:
            if explicit or layout.slots is not None or weights is not None:
                hidden = layout.positions >= layout.lengths()[:, None, None, None]
                hidden = hidden & (layout.distances() != 0) if explicit else hidden
        elif explicit or bias is not None or weights is not None or not (from_the_start or sees_everything):
            hidden = torch.arange(layout.span, device=layout.positions.device) > layout.positions[:, None, :, None]
        if hidden is not None:
            bias = torch.where(hidden, -torch.inf, 0.0 if bias is None else bias)
        return cls(layout, positions.rotation(layout), bias, causal, weights)


@dataclass(frozen=True)
class HeadShape:
    width: int
    heads: int
    kv_heads: int
    head_width: int
    scale: float
    head_norm: Callable[[int], nn.Module]
    bias: bool
    dropout: float


class Heads(nn.Module):
    """softmax(scale * q k^T) v in each head, wherever the queries, keys and values come from."""

    def __init__(self, shape: HeadShape) -> None:
        super().__init__()
        self.query_norm, self.key_norm = shape.head_norm(shape.head_width), shape.head_norm(shape.head_width)
        self.out = nn.Linear(shape.heads * shape.head_width, shape.width, shape.bias)
        self.head_width, self.group = shape.head_width, shape.heads // shape.kv_heads
        self.scale, self.dropout = shape.scale, shape.dropout
        self.kernel: Kernel = "fused"

    def attend(self, q: Tensor, k: Tensor, v: Tensor, view: View) -> Tensor:  # q (B, H, T, K); k, v (B, G, S, K)
        rate = self.dropout if self.training else 0.0
        if view.weights is not None:
            view.weights.append(self._weights(q, k, view.bias))
        causal = view.causal and view.bias is None and q.shape[2] > 1
        if self.kernel == "blocked" and q.requires_grad and causal and not rate:
            matrices = (part.flatten(0, 1) for part in (q, self.ungrouped(k), self.ungrouped(v)))
            return BlockedAttention.apply(*matrices, self.scale).view_as(q)
        half = q.is_cpu and q.dtype == torch.bfloat16
        if half and (k.shape[2] <= _SHORT or q.shape[2] == 1):  # Products this small are several times slower in it.
            with autocast(q.device, torch.float32):
                return self.attend(q.float(), k.float(), v.float(), replace(view, weights=None)).to(q.dtype)
        # A CPU's fused kernel has no dropout, and in bfloat16 its backward pass takes twice as long as this one.
        if q.is_cpu and not causal and (rate or (half and q.requires_grad and k.shape[2] <= KEPT_SPAN)):
            return dropout(self._weights(q, k, view.bias), rate) @ self.ungrouped(v)
        return F.scaled_dot_product_attention(
            q, k, v, view.bias, rate, causal, scale=self.scale, enable_gqa=self.group > 1
        )

    def _weights(self, q: Tensor, k: Tensor, bias: Tensor | None) -> Tensor:
        scores = self.scale * q @ self.ungrouped(k).mT
        return (scores if bias is None else scores + bias.to(scores.dtype)).softmax(-1)

    def ungrouped(self, x: Tensor) -> Tensor:
        return x.repeat_interleave(self.group, 1) if self.group > 1 else x


class Attention(Heads):
    """A sequence attends to itself."""

    def __init__(self, shape: HeadShape) -> None:
        super().__init__(shape)
        counts = (shape.heads, shape.kv_heads, shape.kv_heads)
        self.qkv = Projections(shape.width, [count * shape.head_width for count in counts], shape.bias)

    def forward(self, x: Tensor, view: View, cache: LayerCache | None, wanted: Tensor | None = None) -> Tensor:
        """(N, D) -> (N, D), or only the `wanted` tokens of these."""
        q, k, v = (part.unflatten(-1, (-1, self.head_width)) for part in self.qkv.split(view.layout.pad(self.qkv(x))))
        q, k = self.query_norm(q), self.key_norm(k)
        if view.rotation is not None:
            q, k = view.rotation(q), view.rotation(k)
        q, k, v = (part.to(v.dtype).transpose(1, 2) for part in (q, k, v))
        if cache is not None:
            k, v = cache.extend(k, v, view.layout)
        mixed = view.layout.unpad(self.attend(q, k, v, view).transpose(1, 2))
        return self.out(mixed if wanted is None else mixed[wanted])


class CrossAttention(Heads):
    """A decoder attends to its source. The view's layout has a row for each source, and all its readers are in it."""

    def __init__(self, shape: HeadShape) -> None:
        super().__init__(shape)
        self.query = nn.Linear(shape.width, shape.heads * shape.head_width, shape.bias)
        self.kv = Projections(shape.width, [shape.kv_heads * shape.head_width] * 2, shape.bias)

    def remember(self, source: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """The keys and values (B, G, S, K) of the encoder's states (N, D)."""
        k, v = (part.unflatten(-1, (-1, self.head_width)) for part in self.kv.split(layout.pad(self.kv(source))))
        return self.key_norm(k).to(v.dtype).transpose(1, 2), v.transpose(1, 2)

    def forward(self, x: Tensor, view: View, keys: Tensor, values: Tensor) -> Tensor:  # (N, D) -> (N, D)
        q = self.query_norm(view.layout.pad(self.query(x)).unflatten(-1, (-1, self.head_width)))
        mixed = self.attend(q.to(values.dtype).transpose(1, 2), keys, values, view)
        return self.out(view.layout.unpad(mixed.transpose(1, 2)))
