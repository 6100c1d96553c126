"""How a batch's tokens are laid out.

Sequences travel end to end as N flat tokens, so that no layer spends work on padding. Only attention and recurrence
need them as a grid of B rows by T columns, padded on the right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Tokens = NDArray[np.integer] | Sequence[int]


@dataclass(frozen=True)
class Layout:
    rows: int
    columns: int
    positions: Tensor  # (B, T), or (1, T) if all rows start together: each cell's place in its sequence
    slots: Tensor | None  # (N,): each token's cell in the flattened grid; None if the grid is full
    span: int  # one more than the greatest position
    sizes: Sequence[int]  # each sequence's length
    segments: Tensor | None = None  # (N,): 1 in the second text of a pair; None: all 0
    owners: Tensor | None = None  # (B, T): if sequences share rows, each cell's sequence, and -1 for padding

    @classmethod
    def of(
        cls, lengths: Sequence[int], device: torch.device, starts: Sequence[int] = (0,), segments: Tensor | None = None
    ) -> Self:
        """Sequences of these lengths, which follow `starts` tokens that are already in a cache."""
        columns, first = max(lengths), max(starts)
        if min(starts) == first:
            positions = torch.arange(first, first + columns, device=device)[None]
        else:
            positions = (torch.tensor(starts)[:, None] + torch.arange(columns)).to(device)
        slots = None
        if min(lengths) < columns:
            slots = (torch.arange(columns) < torch.tensor(lengths)[:, None]).flatten().nonzero()[:, 0].to(device)
        return cls(len(lengths), columns, positions, slots, first + columns, lengths, segments)

    def lengths(self) -> Tensor:  # (B,)
        return torch.tensor(self.sizes, device=self.positions.device)

    def flat(self, places: Sequence[Tokens]) -> Tensor:
        """Where these places of each sequence lie among the N tokens."""
        firsts = np.cumsum(self.sizes) - self.sizes
        return joined(places, self.positions.device, firsts.repeat(list(map(len, places))))

    def distances(self) -> Tensor:  # (B or 1, 1, T, S)
        """How far each of the S keys, the cached ones too, stands before each query. Negative for a later one."""
        keys = torch.arange(self.span, device=self.positions.device)[None] if self.owners is None else self.positions
        return self.positions[:, None, :, None] - keys[:, None, None, :]

    def mirror(self) -> Tensor:  # (N,)
        """The order that reverses each sequence in its place, and so also undoes itself."""
        sizes = np.array(self.sizes)
        order = (2 * sizes.cumsum() - sizes - 1).repeat(sizes) - np.arange(sizes.sum())
        return torch.from_numpy(order).to(self.positions.device)

    def packed(self) -> Self:
        """The same tokens on a smaller grid, where short sequences share a row. Only a mask can keep them apart."""
        sizes, firsts = np.array(self.sizes), np.zeros(len(self.sizes), np.int64)
        used = np.zeros_like(firsts)
        for index in np.argsort(-sizes, kind="stable"):  # Each goes into the first row that has room.
            row = np.argmax(used + sizes[index] <= self.columns)
            firsts[index] = row * self.columns + used[row]
            used[row] += sizes[index]
        if (rows := int(np.count_nonzero(used))) == self.rows:
            return self
        owners = np.repeat(np.arange(len(sizes)), sizes)
        places = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
        slots, grids = firsts[owners] + places, np.array([[0], [-1]]).repeat(rows * self.columns, 1)
        grids[:, slots] = places, owners
        device = self.positions.device
        positions, cells = torch.from_numpy(grids).to(device).view(2, rows, -1)
        return replace(self, rows=rows, positions=positions, slots=torch.from_numpy(slots).to(device), owners=cells)

    def pad(self, flat: Tensor) -> Tensor:  # (N, D) -> (B, T, D)
        if self.slots is not None:
            flat = flat.new_zeros(self.rows * self.columns, flat.shape[1]).index_copy_(0, self.slots, flat)
        return flat.view(self.rows, self.columns, -1)

    def unpad(self, grid: Tensor) -> Tensor:  # (B or 1, T, ...) -> (N, D)
        flat = grid.expand(self.rows, *grid.shape[1:]).reshape(self.rows * self.columns, -1)
        return flat if self.slots is None else flat.index_select(0, self.slots)


def joined(sequences: Sequence[Tokens], device: torch.device, offsets: Tokens | int = 0) -> Tensor:
    return torch.from_numpy(np.concatenate(sequences, dtype=np.int64, casting="unsafe") + offsets).to(device)


def lay_out(sequences: Sequence[Tokens], device: torch.device, segments: Tensor | None = None) -> tuple[Tensor, Layout]:
    return joined(sequences, device), Layout.of(list(map(len, sequences)), device, segments=segments)
