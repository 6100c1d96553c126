"""How a batch's tokens are laid out.

Sequences travel end to end as N flat tokens, so that no layer spends work on padding. Only attention and recurrence
need them as a grid of B rows by T columns, padded on the right.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Layout:
    rows: int
    columns: int
    positions: Tensor  # (B, T), or (1, T) if all rows start together: each cell's place in its sequence
    slots: Tensor | None  # (N,): each token's cell in the flattened grid; None if the grid is full
    span: int  # one more than the greatest position

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device, starts: Sequence[int] = (0,)) -> Self:
        """Sequences of these lengths, which follow `starts` tokens that are already in a cache."""
        columns, first = max(lengths), max(starts)
        if min(starts) == first:
            positions = torch.arange(first, first + columns, device=device)[None]
        else:
            positions = (torch.tensor(starts)[:, None] + torch.arange(columns)).to(device)
        slots = None
        if min(lengths) < columns:
            slots = (torch.arange(columns) < torch.tensor(lengths)[:, None]).flatten().nonzero()[:, 0].to(device)
        return cls(len(lengths), columns, positions, slots, first + columns)

    def lengths(self) -> Tensor:  # (B,)
        if self.slots is None:
            return torch.full((self.rows,), self.columns, device=self.positions.device)
        return torch.bincount(self.slots // self.columns, minlength=self.rows)

    def pad(self, flat: Tensor) -> Tensor:  # (N, D) -> (B, T, D)
        if self.slots is not None:
            flat = flat.new_zeros(self.rows * self.columns, flat.shape[1]).index_copy(0, self.slots, flat)
        return flat.view(self.rows, self.columns, -1)

    def unpad(self, grid: Tensor) -> Tensor:  # (B or 1, T, ...) -> (N, D)
        flat = grid.expand(self.rows, *grid.shape[1:]).reshape(self.rows * self.columns, -1)
        return flat if self.slots is None else flat.index_select(0, self.slots)
