"""An encoder-decoder that has read some sources, as the decoding loop sees it.

Shapes: B sequences, V vocabulary entries.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lmlab.hardware import autocast
from lmlab.models.backbone import Memory, Sources
from lmlab.nn.layout import Layout, Tokens, lay_out
from lmlab.objectives.pairs import PairModel

_IDLE = 0.25  # Sources that no row reads any more are dropped, at the price of a copy, once they are this share.


@dataclass
class ConditionedState:
    """The beams of a source stand together, and share its one copy."""

    memory: Memory
    sources: Sources
    owners: NDArray[np.int64]  # (B,): each row's source
    count: int  # of the sources
    length: int  # the tokens that each row has read

    def select(self, rows: Tensor) -> Self:
        owners, sources, count = self.owners[rows.numpy(force=True)], self.sources, self.count
        assert (np.diff(owners) >= 0).all()
        read, places = np.unique(owners, return_inverse=True)
        if len(read) <= (1 - _IDLE) * count:
            owners, sources, count = places, sources.select(torch.from_numpy(read).to(rows.device)), len(read)
        return type(self)(self.memory.select(rows), sources, owners, count, self.length)


@dataclass(frozen=True)
class Conditioned:
    network: PairModel
    sources: Sequence[Tokens]
    dtype: torch.dtype

    def start(self, prompts: Sequence[Sequence[int]]) -> tuple[Tensor, ConditionedState]:
        """One prompt for each source, all of one length."""
        backbone, device, count = self.network.backbone, self.network.backbone.device, len(prompts)
        with autocast(device, self.dtype):
            sources = backbone.remember(*lay_out(self.sources, device))
        state = ConditionedState(backbone.empty_state(), sources, np.arange(count), count, 0)
        return self._read(torch.tensor(prompts, device=device), state)

    def step(self, tokens: Tensor, state: Any) -> tuple[Tensor, ConditionedState]:
        return self._read(tokens[:, None], state)

    def _read(self, tokens: Tensor, state: ConditionedState) -> tuple[Tensor, ConditionedState]:
        (rows, length), device = tokens.shape, tokens.device
        layout = Layout.of([length] * rows, device, [state.length])
        readers = Layout.of((np.bincount(state.owners, minlength=state.count) * length).tolist(), device)
        with autocast(device, self.dtype):
            output = self.network.backbone.decode(tokens.flatten(), layout, state.sources, readers, state.memory)
            logits = self.network.head(output.hidden[length - 1 :: length])
        assert output.state is not None
        return logits, ConditionedState(output.state, state.sources, state.owners, state.count, state.length + length)
