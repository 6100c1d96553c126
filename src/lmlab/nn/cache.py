"""The keys and values of the tokens read so far, so that decoding computes each only once.

Shapes: B sequences, G key-value heads, T new positions, S positions in all, C capacity, K features a head.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from lmlab.nn.layout import Layout

_GROWTH = 4, 128  # the bounds of the room that is added at once


@dataclass
class LayerCache:
    """A token's entry is at its position. What lies past a row's end is masked, and overwritten in time."""

    memory: Tensor | None = None  # (2, B, G, C, K): keys, then values
    searched = False  # whether a beam search copies all of it at each step, so that spare room costs

    def extend(self, keys: Tensor, values: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """Store the new (B, G, T, K) entries and give all (B, G, S, K) of them."""
        new = torch.stack([keys, values])
        if self.memory is None:
            self.memory = new[:, :, :, :0]
        if layout.span > self.memory.shape[3]:
            spare = layout.span // 4 if self.searched or not self.memory.shape[3] else 2 * layout.span
            self.memory = _with_capacity(self.memory, layout.span + min(max(spare, _GROWTH[0]), _GROWTH[1]))
        if len(layout.positions) == 1:
            self.memory[:, :, :, layout.span - layout.columns : layout.span] = new
        else:
            rows = torch.arange(layout.rows, device=new.device)[:, None]
            self.memory[:, rows, :, layout.positions] = new.permute(1, 3, 0, 2, 4)
        keys, values = self.memory[:, :, :, : layout.span]
        return keys, values


@dataclass
class Cache:
    layers: list[LayerCache]

    def select(self, rows: Tensor) -> Self:
        for layer in self.layers:
            assert layer.memory is not None
            layer.searched |= len(rows) >= layer.memory.shape[1]
            layer.memory = layer.memory.index_select(1, rows.to(layer.memory.device))
        return self

    def overwrite(self, rows: Tensor, other: Self) -> None:
        """Replace these rows by all those of `other`."""
        for layer, source in zip(self.layers, other.layers, strict=True):
            assert layer.memory is not None and source.memory is not None
            layer.memory[:, rows] = _with_capacity(source.memory, layer.memory.shape[3])


def _with_capacity(memory: Tensor, capacity: int) -> Tensor:
    return F.pad(memory, (0, 0, 0, capacity - memory.shape[3]))
