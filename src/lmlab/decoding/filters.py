"""Changes to next-token logits. None writes to its input, which belongs to the model.

Shapes: B sequences, V vocabulary entries.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lmlab.decoding.prompts import Prompt


def penalize(logits: Tensor, seen: Tensor, penalty: float) -> Tensor:  # (B, V), bool (B, V) -> (B, V)
    """Lower the logits of tokens already in the text (Keskar et al., 2019), whichever their sign."""
    worse = torch.minimum if penalty > 1 else torch.maximum
    return torch.where(seen, worse(logits * penalty, logits / penalty), logits)


def heal(logits: Tensor, prompts: Sequence[Prompt]) -> Tensor:  # (B, V) -> (B, V)
    """Leave only the tokens that begin with what each prompt is owed."""
    logits = logits.clone()
    for row, prompt in zip(logits, prompts, strict=True):
        if prompt.openers:
            openers = torch.tensor(prompt.openers, device=logits.device)
            # The prompt is given, so it has to go on even if the model rules out every way.
            kept = row[openers].clamp(min=-1e30)
            row.fill_(-math.inf)[openers] = kept
    return logits


def truncate(logits: Tensor, top_k: int | None, top_p: float | None) -> Tensor:  # (B, V) -> (B, V)
    """Keep the k best tokens (Fan et al., 2018), then the fewest of them whose share reaches p (Holtzman et al., 2020).

    Tokens that tie with the last one stay too.
    """
    size = logits.shape[1]
    top_k, top_p = min(top_k or size, size), top_p or 1
    if top_k == size and top_p == 1:
        return logits
    best = _largest(logits, top_k)
    floor = best[:, :1]
    if top_p < 1:
        dropped = torch.searchsorted(best.softmax(1).cumsum(1), torch.full_like(floor, 1 - top_p), right=True)
        floor = best.gather(1, dropped.clamp(max=top_k - 1))
    return torch.where(logits < floor, -math.inf, logits)


def _largest(logits: Tensor, k: int) -> Tensor:  # (B, V) -> (B, k), ascending
    if logits.device.type != "cpu":
        return logits.topk(k).values.flip(1)
    # numpy sorts bare values with SIMD, many times faster than torch, which carries their indices along.
    values = logits.numpy()
    if k < values.shape[1]:
        values = np.partition(values, -k)[:, -k:]
    return torch.from_numpy(np.sort(values))


class Rules:
    """What holds under every strategy: no unused token, prompts healed, repeats penalised. Rows follow the batch's."""

    def __init__(self, prompts: Sequence[Prompt], unused: Sequence[int], penalty: float, like: Tensor) -> None:
        self.unused = torch.tensor(unused, dtype=torch.long, device=like.device)
        self.penalty = penalty
        self.unhealed = prompts if any(prompt.openers for prompt in prompts) else ()
        self.seen = None
        if penalty != 1:
            seen = np.zeros(like.shape, bool)
            for row, prompt in zip(seen, prompts, strict=True):
                # Not the start token, which is also the end token, nor a word that was read by its spelling.
                row[[token for token in prompt.ids[1:] if token < len(row)]] = True
            self.seen = torch.from_numpy(seen).to(like.device)

    def __call__(self, logits: Tensor) -> Tensor:  # (B, V) -> (B, V)
        if self.seen is not None:
            logits = penalize(logits, self.seen, self.penalty)
        if self.unhealed:
            logits = heal(logits, self.unhealed)
        return logits.index_fill(1, self.unused, -math.inf)

    def select(self, rows: Tensor) -> None:
        if self.seen is not None:
            self.seen = self.seen[rows]

    def append(self, tokens: Tensor) -> None:
        self.unhealed = ()
        if self.seen is not None:
            self.seen.scatter_(1, tokens[:, None], True)
