"""Causal attention for training on a CPU, from plain matrix products.

PyTorch's fused CPU kernel computes the masked half of a short context too, and everything once more in the backward
pass. Here queries go in blocks, each meets only the keys up to its own end, and the weights are kept.

Shapes: M sequences times heads, T positions, K features a head.
"""

from typing import Any

import torch
from torch import Tensor

_BLOCK = 64


class BlockedAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:  # all (M, T, K)
        length = queries.shape[1]
        future = queries.new_full((length, length), -torch.inf).triu(1)
        weights, mixed = [], []
        for start in range(0, length, _BLOCK):
            end = start + _BLOCK
            scores = torch.baddbmm(future[start:end, :end], queries[:, start:end], keys[:, :end].mT, alpha=scale)
            weights.append(scores.softmax(-1))
            mixed.append(weights[-1] @ values[:, :end])
        ctx.save_for_backward(queries, keys, values, *weights)
        ctx.scale = scale
        return torch.cat(mixed, 1)

    @staticmethod
    def backward(ctx: Any, d_mixed: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, values, *weights = ctx.saved_tensors
        d_queries, d_keys, d_values = [], torch.zeros_like(keys), torch.zeros_like(values)
        for block, weight in enumerate(weights):
            start, end = block * _BLOCK, (block + 1) * _BLOCK
            d_block = d_mixed[:, start:end]
            d_scores = torch._softmax_backward_data(d_block @ values[:, :end].mT, weight, -1, weight.dtype)
            d_queries.append(d_scores @ keys[:, :end])
            d_keys[:, :end] += d_scores.mT @ queries[:, start:end]
            d_values[:, :end] += weight.mT @ d_block
        return torch.cat(d_queries, 1) * ctx.scale, d_keys * ctx.scale, d_values, None
