"""The Transformer block, with its norms before each half (Radford et al., 2019, section 2.3)."""

from torch import Tensor, nn

from lmlab.nn.attention import Attention, View
from lmlab.nn.cache import LayerCache
from lmlab.nn.feed_forward import FeedForward


class Block(nn.Module):
    def __init__(
        self, attention: Attention, feed_forward: FeedForward, norms: tuple[nn.Module, nn.Module], dropout: float
    ) -> None:
        super().__init__()
        self.attention, self.feed_forward = attention, feed_forward
        self.attention_norm, self.feed_forward_norm = norms
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, view: View, cache: LayerCache | None) -> Tensor:
        x = x + self.dropout(self.attention(self.attention_norm(x), view, cache))
        return x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))
