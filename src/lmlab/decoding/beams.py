"""Beam search: keep each prompt's most probable beginnings, and rank the texts that end by logprob / length ** penalty.

Every token lowers a log-probability, so with no penalty short texts win. At 1 it is the mean that counts.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from torch import Tensor

from lmlab.decoding.draft import Draft
from lmlab.decoding.filters import best


class Hypothesis(NamedTuple):
    score: float  # while it grows, its log-probability
    prompt: int
    draft: Draft


class BeamSearch:
    """A prompt is done when `width` texts have ended and, unless the search is `hasty`, none that goes on is ahead."""

    adds_up = True

    def __init__(
        self,
        drafts: Sequence[Draft],
        width: int,
        length_penalty: float = 0.0,
        *,
        wanted: int = 1,
        hasty: bool = False,
        given: int = 0,
    ) -> None:
        """`given` tokens of the prompt count towards the length."""
        self.drafts = list(drafts)
        self.width, self.penalty, self.wanted, self.hasty, self.length = width, length_penalty, wanted, hasty, given
        self.live = [Hypothesis(0.0, index, draft) for index, draft in enumerate(drafts)]
        self.ended: list[list[Hypothesis]] = [[] for _ in drafts]  # best first

    def advance(self, logits: Tensor) -> list[tuple[int, int]]:
        # Twice the width, so that it can be filled even if every beam ends.
        logprobs, tokens = (part.tolist() for part in best(logits, 2 * self.width))
        parents, self.live, moves = self.live, [], []
        self.length += 1
        for prompt, rows in groupby(range(len(parents)), lambda row: parents[row].prompt):
            options = [
                (parents[row].score + logprob, row, token)
                for row in rows
                for logprob, token in zip(logprobs[row], tokens[row], strict=True)
            ]
            options.sort(key=itemgetter(0), reverse=True)
            live: list[Hypothesis] = []
            steps, ended = [], self.ended[prompt]
            for rank, (logprob, row, token) in enumerate(options[: 2 * self.width]):
                if len(live) == self.width or logprob == -math.inf:
                    break
                draft = parents[row].draft.fork()
                draft.append(token)
                if not draft.done:
                    live.append(Hypothesis(logprob, prompt, draft))
                    steps.append((row, token))
                elif rank < self.width:
                    ended.append(Hypothesis(logprob / self.length**self.penalty, prompt, draft))
            ended[:] = sorted(ended, key=itemgetter(0), reverse=True)[: self.width]
            if ended or live:
                self.drafts[prompt] = (ended or live)[0].draft
            if live and not self._is_settled(ended, live[0]):
                self.live += live
                moves += steps
        return moves

    def _is_settled(self, ended: list[Hypothesis], leader: Hypothesis) -> bool:
        now = leader.score / self.length**self.penalty
        if len(ended) == self.width and (self.hasty or now <= ended[-1].score):
            return True
        at_best = max(now, leader.score / (self.length + leader.draft.left) ** self.penalty)
        return len(ended) >= self.wanted and at_best <= ended[self.wanted - 1].score
