"""Changes to next-token logits. None writes to its input, which belongs to the model.

Shapes: B sequences, V vocabulary entries.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lmlab.decoding.draft import Draft
from lmlab.decoding.prompts import Prompt

_BLOCK = 64  # tokens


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
    kept = _largest(logits, top_k)
    floor = kept[:, :1]
    if top_p < 1:
        dropped = torch.searchsorted(kept.softmax(1).cumsum(1), torch.full_like(floor, 1 - top_p), right=True)
        floor = kept.gather(1, dropped.clamp(max=top_k - 1))
    return torch.where(logits < floor, -math.inf, logits)


def _largest(logits: Tensor, k: int) -> Tensor:  # (B, V) -> (B, k), ascending
    if logits.device.type != "cpu":
        return logits.topk(k).values.flip(1)
    # numpy sorts bare values with SIMD, many times faster than torch, which carries their indices along.
    values = logits.numpy()
    if k < values.shape[1]:
        values = np.partition(values, -k)[:, -k:]
    return torch.from_numpy(np.sort(values))


def best(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:  # (B, V) -> values and tokens (B, k), descending
    """As topk, which on a CPU is several times slower: the k best lie in the k blocks with the highest maxima."""
    rows, size = scores.shape
    if not scores.is_cpu or size < 4 * k * _BLOCK:
        return scores.topk(min(k, size))
    whole = size - size % _BLOCK
    blocks = scores[:, :whole].unflatten(1, (-1, _BLOCK)).amax(2).topk(k).indices
    tokens = (blocks[:, :, None] * _BLOCK + torch.arange(_BLOCK)).flatten(1)
    tokens = torch.cat([tokens, torch.arange(whole, size).expand(rows, -1)], 1)
    values, places = scores.gather(1, tokens).topk(k)
    return values, tokens.gather(1, places)


@dataclass(frozen=True)
class Limits:
    unused: Sequence[int]
    repetition_penalty: float = 1.0
    no_repeat: int = 0  # the length of the n-grams that may occur only once; 0: any may repeat
    min_tokens: int = 0  # before an end token


class Rules:
    """What holds under every strategy: prompts healed, repeats penalised, tokens banned. Rows follow the batch's."""

    def __init__(self, drafts: Sequence[Draft], limits: Limits, like: Tensor) -> None:
        prompts, self.limits, self.count = [draft.prompt for draft in drafts], limits, 0
        self.unused = torch.tensor(limits.unused, dtype=torch.long, device=like.device)
        self.ends = list(drafts[0].ends)
        self.unhealed = prompts if any(prompt.openers for prompt in prompts) else ()
        self.seen = self.history = None
        if limits.repetition_penalty != 1:
            seen = np.zeros(like.shape, bool)
            for row, prompt in zip(seen, prompts, strict=True):
                # Not the start token, which is also the end token, nor a word that was read by its spelling.
                row[[token for token in prompt.ids[1:] if token < len(row)]] = True
            self.seen = torch.from_numpy(seen).to(like.device)
        if limits.no_repeat:
            longest = max(limits.no_repeat, *(len(prompt.ids) for prompt in prompts))
            padded = [[-1] * (longest - len(prompt.ids)) + list(prompt.ids) for prompt in prompts]
            self.history = torch.tensor(padded, device=like.device)

    def __call__(self, logits: Tensor, normalise: bool = False) -> Tensor:  # (B, V) -> (B, V)
        """With `normalise`, log-probabilities. A banned token's share is lost, and does not flatter the others."""
        if self.seen is not None:
            logits = penalize(logits, self.seen, self.limits.repetition_penalty)
        if self.unhealed:
            logits = heal(logits, self.unhealed)
        logits = (logits.log_softmax(1) if normalise else logits.clone()).index_fill_(1, self.unused, -math.inf)
        if self.count < self.limits.min_tokens:
            logits[:, self.ends] = -math.inf
        if self.history is not None:
            logits[self._repeats(self.history, logits.shape[1])] = -math.inf
        return logits

    def _repeats(self, history: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """The rows and tokens that would complete an n-gram for the second time (Paulus et al., 2018)."""
        grams = history.unfold(1, self.limits.no_repeat, 1)  # (B, places, n)
        last = grams[:, :, -1]
        again = (grams[:, :, :-1] == grams[:, -1:, 1:]).all(2) & (last >= 0) & (last < size)
        if self.limits.no_repeat == 1:  # The start token may be the end token.
            again &= last != self.ends[0]
        if self.unhealed:  # The prompt's own end is not up for choice.
            again[[bool(prompt.openers) for prompt in self.unhealed]] = False
        return again.nonzero()[:, 0], last[again]

    def select(self, rows: Tensor) -> None:
        self.seen, self.history = (None if part is None else part[rows] for part in (self.seen, self.history))

    def append(self, tokens: Tensor) -> None:
        self.unhealed, self.count = (), self.count + 1
        if self.seen is not None:
            self.seen.scatter_(1, tokens[:, None], True)
        if self.history is not None:
            self.history = torch.cat([self.history, tokens[:, None]], 1)
