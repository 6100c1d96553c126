"""Four ways to tell attention where a token stands.

Shapes: B sequences, T query positions, S key positions, N tokens, D features, H heads, K features a head.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lmlab.nn.layout import Layout
from lmlab.specs import Registry


@dataclass(frozen=True)
class Geometry:
    """What a position scheme may need to know of its network."""

    context: int
    width: int
    heads: int
    head_width: int
    base: float  # the longest wavelength, over 2 pi
    scale: float  # the standard deviation that token embeddings start with
    offset: int = 0  # unused rows at the start of a learned table, as RoBERTa has
    causal: bool = True


@dataclass(frozen=True)
class Rotation:
    cos: Tensor  # (B or 1, T, 1, K)
    sin: Tensor  # the same, negated in the first half

    def __call__(self, x: Tensor) -> Tensor:  # (B, T, H, K)
        """Turn each pair of features (i, i + K/2) by its angle."""
        return torch.addcmul(x * self.cos, x.roll(x.shape[-1] // 2, -1), self.sin)


class Positions(nn.Module):
    """A scheme acts in one of three places: on the embeddings, on queries and keys, or on attention scores."""

    def __init__(self, geometry: Geometry) -> None:
        super().__init__()

    def embed(self, x: Tensor, layout: Layout) -> Tensor:  # (N, D)
        return x

    def rotation(self, layout: Layout) -> Rotation | None:
        return None

    def bias(self, layout: Layout) -> Tensor | None:  # (B or 1, H, T, S)
        return None

    @property
    def biased(self) -> bool:
        return type(self).bias is not Positions.bias


POSITIONS: Registry[Positions] = Registry("model.positions", Positions)


def frequencies(features: int, base: float) -> Tensor:
    """Radians a position for each pair of features, falling geometrically from 1 towards 1 / base."""
    return base ** (-torch.arange(0, features, 2) / features)


def _angles(context: int, features: int, base: float) -> Tensor:
    return torch.outer(torch.arange(context), frequencies(features, base))


@POSITIONS.register("learned")
class Learned(Positions):
    """One trained vector a position, added to the token's (Gehring et al., 2017; GPT, BERT)."""

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        self.table = nn.Embedding(geometry.offset + geometry.context, geometry.width)
        self.offset = geometry.offset
        nn.init.normal_(self.table.weight, std=geometry.scale / 2)

    def embed(self, x: Tensor, layout: Layout) -> Tensor:
        return x + layout.unpad(self.table(layout.positions + self.offset))


@POSITIONS.register("sinusoidal")
class Sinusoidal(Positions):
    """Fixed sines and cosines, added to the token's vector (Vaswani et al., 2017, section 3.5).

    The paper scales the embeddings up to the waves; here the waves are scaled down to the embeddings.
    """

    table: Tensor

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        angles = _angles(geometry.context, geometry.width, geometry.base)
        waves = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, : geometry.width]
        self.register_buffer("table", geometry.scale * waves, persistent=False)

    def embed(self, x: Tensor, layout: Layout) -> Tensor:
        return x + layout.unpad(self.table[layout.positions])


@POSITIONS.register("relative")
class Relative(Positions):
    """A trained score for each head and distance, shared by all layers (Raffel et al., 2020, section 2.1).

    Half of the buckets hold one distance each. The rest widen logarithmically, and the last takes all that is far.
    A network that reads both ways has half as many for each side.
    """

    BUCKETS = 32
    FAR = 128

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        self.table = nn.Embedding(self.BUCKETS, geometry.heads)
        self.causal = geometry.causal
        nn.init.zeros_(self.table.weight)

    def bias(self, layout: Layout) -> Tensor:
        side = self.BUCKETS if self.causal else self.BUCKETS // 2
        back = layout.distances()[:, 0]
        distance, exact = back.clamp(min=0) if self.causal else back.abs(), side // 2
        coarse = exact + ((distance.clamp(min=exact) / exact).log() / math.log(self.FAR / exact) * exact).long()
        buckets = torch.where(distance < exact, distance, coarse.clamp(max=side - 1))
        return self.table(buckets if self.causal else buckets + side * (back < 0)).permute(0, 3, 1, 2)


@POSITIONS.register("rope")
class Rotary(Positions):
    """Queries and keys turn with their position, so that their product depends on distance (Su et al., 2021)."""

    table: Tensor

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(geometry)
        angles = _angles(geometry.context, geometry.head_width, geometry.base)
        cos, sin = angles.cos(), angles.sin()
        self.register_buffer("table", torch.cat([cos, cos, -sin, sin], -1)[:, None], persistent=False)

    def rotation(self, layout: Layout) -> Rotation:
        return Rotation(*self.table[layout.positions].chunk(2, -1))
