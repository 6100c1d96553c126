"""The shortest way to a new backbone: one function from a padded batch of vectors to its hidden states.

Its state is only the tokens so far, all of which it reads again for each new one.

Shapes: N tokens, B sequences, T positions, D features.
"""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from lmlab.models import initialisation
from lmlab.models.backbone import Architecture, Backbone, Direction, Output
from lmlab.nn.cache import Cache, LayerCache
from lmlab.nn.layout import Layout


class SimpleBackbone(Backbone):
    direction: Direction = "causal"

    def __init__(self, spec: Architecture, vocabulary: int) -> None:
        super().__init__()
        self.width = spec.width
        self.embedding = nn.Embedding(vocabulary, spec.width)
        nn.init.normal_(self.embedding.weight, std=initialisation.embedding_scale("scaled", spec.tied, spec.width))

    @abstractmethod
    def read(self, x: Tensor, real: Tensor) -> Tensor:  # (B, T, D) -> (B, T, D)
        """Each row is one sequence from its start. `real` (B, T) is false at the padding that follows it."""

    def forward(self, tokens: Tensor, layout: Layout, state: Cache | None = None, *, trace: bool = False) -> Output:
        grid = layout.pad(tokens[:, None])[:, None]
        if state is not None:
            grid, _ = state.layers[0].extend(grid, grid, layout)
        x = self.embedding(grid.flatten()).unflatten(0, (layout.rows, -1))
        real = torch.arange(x.shape[1], device=x.device) < layout.positions[:, :1] + layout.lengths()[:, None]
        layers = [x, self.read(x, real)]
        if state is not None:
            rows = torch.arange(layout.rows, device=x.device)[:, None]
            layers = [layer[rows, layout.positions] for layer in layers]
        layers = [layout.unpad(layer) for layer in layers]
        return Output(layers[-1], state, layers if trace else None, None)

    def empty_state(self) -> Cache:
        return Cache([LayerCache()])
