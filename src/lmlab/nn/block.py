"""The Transformer block. Its norms come after each half (Vaswani et al., 2017) or before it (Radford et al., 2019)."""

from torch import Tensor, nn

from lmlab.nn.attention import Attention, View
from lmlab.nn.cache import LayerCache
from lmlab.nn.dropout import Dropout
from lmlab.nn.feed_forward import FeedForward


class Block(nn.Module):
    def __init__(
        self,
        attention: Attention,
        feed_forward: FeedForward,
        norms: tuple[nn.Module, nn.Module],
        dropout: float,
        post_norm: bool,
    ) -> None:
        super().__init__()
        self.attention, self.feed_forward = attention, feed_forward
        self.attention_norm, self.feed_forward_norm = norms
        self.dropout = Dropout(dropout)
        self.post_norm = post_norm

    def forward(self, x: Tensor, view: View, cache: LayerCache | None, wanted: Tensor | None = None) -> Tensor:
        """If only some tokens' outputs are `wanted`, the others serve as keys and values and go no further."""
        residual = x if wanted is None else x[wanted]
        if self.post_norm:
            x = self.attention_norm(residual + self.dropout(self.attention(x, view, cache, wanted)))
            return self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))
        x = residual + self.dropout(self.attention(self.attention_norm(x), view, cache, wanted))
        return x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))
