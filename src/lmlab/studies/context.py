"""How far back a model looks: its loss on the same tokens, given more and more of the text before them.

That is the loss by position in the context, without the noise of having other tokens at each position.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from lmlab.interfaces import LanguageModel, context_of
from lmlab.objectives.rows import in_like_lengths

LONGEST = 256  # tokens
_CPU = torch.device("cpu")  # whose batches are small enough for any device


def bits_by_context(model: LanguageModel, tokens: NDArray[np.integer], targets: int) -> dict[int, float]:
    """The mean bits of so many evenly spaced tokens, by the length of their context."""
    longest = min(LONGEST, len(tokens) // 2)
    places = np.unique(np.linspace(longest, len(tokens) - 1, targets).astype(int))
    lengths = [2**power for power in range(longest.bit_length()) if 2**power <= context_of(model)]

    @torch.inference_mode()
    def mean_bits(length: int) -> float:
        def run(batch: list[int]) -> list[float]:
            logits, _ = model.start([tokens[place - length : place].tolist() for place in places[batch]])
            return logits.log_softmax(1)[range(len(batch)), tokens[places[batch]].tolist()].tolist()

        return -float(np.mean(in_like_lengths(run, [max(length, 8)] * len(places), _CPU, None))) / math.log(2)

    return {length: mean_bits(length) for length in lengths}
