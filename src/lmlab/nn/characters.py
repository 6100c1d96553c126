"""A word's vector from its spelling (Kim et al., 2016): filters over its UTF-8 bytes, the greatest answer of each,
highway layers (Srivastava et al., 2015) and a projection.

Each distinct word of a batch is read once, and the words lie end to end, so that none is padded to the longest.

Shapes: N tokens, U distinct words, M bytes of them all, K bytes of the widest filter, E features of a byte, F filters,
D features.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lmlab.interfaces import Tokenizer

_START, _END, _SPECIAL, _PAD = b"\xff", b"\xfe", b"\xfd", 0xFC  # bytes that UTF-8 never has
_LONGEST = 48  # bytes of a word that are read


class Highway(nn.Module):
    """g * x + (1 - g) * relu(W x), where the gate g starts open."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change, self.gate = nn.Linear(width, width), nn.Linear(width, width)
        nn.init.constant_(self.gate.bias, 2)

    def forward(self, x: Tensor) -> Tensor:
        return torch.lerp(self.change(x).relu(), x, self.gate(x).sigmoid())


class CharacterCNN(nn.Module):
    """Stands in for an embedding table. `filters` gives the number of each width, from one byte on."""

    spell: Callable[[int], bytes]

    def __init__(self, features: int, filters: Sequence[int], highways: int, width: int) -> None:
        super().__init__()
        self.table = nn.Embedding(256, features)
        self.filters = nn.ModuleList(nn.Linear(span * features, count) for span, count in enumerate(filters, 1))
        self.highways = nn.Sequential(*(Highway(sum(filters)) for _ in range(highways)))
        self.projection = nn.Linear(sum(filters), width)

    def bind(self, tokenizer: Tokenizer) -> None:
        specials = tokenizer.specials
        marked = {specials.bos, specials.eos, specials.unk, specials.pad, specials.mask}
        self.spell = lambda token: _SPECIAL * (token in marked) + tokenizer.piece(token).encode()[:_LONGEST]

    def forward(self, tokens: Tensor) -> Tensor:  # (N,) -> (N, D)
        distinct, places = tokens.unique(return_inverse=True)
        windows, starts = (torch.from_numpy(part).to(tokens.device) for part in self._windows(distinct.tolist()))
        x = self.table(windows).flatten(1)  # (M, K * E)
        answers = torch.cat([bank(x[:, : bank.in_features]) for bank in self.filters], 1)  # (M, F)
        # A GPU has no gradient for this in bfloat16.
        greatest = F.embedding_bag(torch.arange(len(x), device=x.device), answers.float(), starts, mode="max")  # (U, F)
        return F.embedding(places, self.projection(self.highways(greatest.relu().to(answers.dtype))).float())

    def _windows(self, tokens: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The K bytes from each on, padded past its word's end (M, K), and where each word starts (U,)."""
        words = [_START + self.spell(token) + _END for token in tokens]
        lengths = np.fromiter(map(len, words), np.int64, len(words))
        text, ends = np.frombuffer(b"".join(words), np.uint8).astype(np.int64), lengths.cumsum()
        places = np.arange(len(text))[:, None] + np.arange(len(self.filters))
        return np.where(places < ends.repeat(lengths)[:, None], text.take(places, mode="clip"), _PAD), ends - lengths
