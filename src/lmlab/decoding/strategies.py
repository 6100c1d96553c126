"""Ways to choose the next token: the best, or a random one. `beams` follows several at once.

Shapes: B sequences, V vocabulary entries, S about the square root of V.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from lmlab.decoding.draft import Draft
from lmlab.decoding.filters import truncate
from lmlab.decoding.settings import Settings


class Strategy(Protocol):
    drafts: list[Any]  # one Draft for each prompt: the result so far
    adds_up: bool  # whether it sums the scores of a text's tokens, and so needs log-probabilities

    def advance(self, logits: Tensor) -> list[tuple[int, int]]:
        """Extend the live sequences. For each that goes on, gives the row of `logits` it comes from and its token."""


class Greedy:
    adds_up = False

    def __init__(self, drafts: Sequence[Draft]) -> None:
        self.drafts = list(drafts)
        self.live = list(range(len(drafts)))

    def choose(self, logits: Tensor) -> Tensor:  # (B, V) -> (B,)
        # numpy searches with SIMD, ten times as fast.
        return torch.from_numpy(logits.numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)

    def advance(self, logits: Tensor) -> list[tuple[int, int]]:
        moves = []
        for row, (index, token) in enumerate(zip(self.live, self.choose(logits).tolist(), strict=True)):
            self.drafts[index].append(token)
            if not self.drafts[index].done:
                moves.append((row, token))
        self.live = [self.live[row] for row, _ in moves]
        return moves


class Sampling(Greedy):
    """Each prompt has its own random numbers, so its text depends neither on the batch nor on the device's generator.

    The largest p_i / E_i, with E_i exponential, is a draw from p (the Gumbel-max trick). Unlike a search in the
    cumulative sum, it is seldom moved by the rounding that differs between batch sizes. Drawing first one of S blocks
    of tokens and then one token within it takes 2S random numbers in place of V.
    """

    def __init__(self, drafts: Sequence[Draft], settings: Settings, generators: Sequence[np.random.Generator]) -> None:
        super().__init__(drafts)
        self.settings = settings
        self.generators = generators

    def choose(self, logits: Tensor) -> Tensor:
        if self.settings.temperature:
            logits = logits / self.settings.temperature
        probs = truncate(logits, self.settings.top_k, self.settings.top_p).softmax(1)
        rows, size = probs.shape
        side = math.isqrt(size - 1) + 1
        blocks = pad(probs, (0, side * side - size)).view(rows, side, side)  # (B, S, S)
        draws = np.array([self.generators[index].standard_exponential((2, side)) for index in self.live], np.float32)
        outer, inner = torch.from_numpy(draws).to(logits.device, non_blocking=logits.is_cuda).unbind(1)
        block = (blocks.sum(2) / outer).argmax(1)
        within = (blocks[torch.arange(rows, device=logits.device), block] / inner).argmax(1)
        return within.add(block, alpha=side)
