"""One recurrent layer, through PyTorch's fused loop over time.

Shapes: B sequences, T positions, D features, H outputs.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lmlab.hardware import recurrent_precision


def recur(
    loop: Any, weights: Sequence[Tensor], x: Tensor, before: Sequence[Tensor], lengths: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The outputs (B, T, H) for `x` (B, T, D), and the state after each row's last token, its parts side by side.

    `before` is h, or h and c, each with B rows. Padding comes after a row's tokens, so it can only spoil the final
    state: `lengths` are needed only where that is used.
    """
    settings = (list(weights), True, 1, 0.0, torch.is_grad_enabled(), False)  # biases, layers, dropout, train, two-way

    def start(order: Tensor | slice | None) -> Tensor | list[Tensor]:
        parts = [part[order][None].contiguous() for part in before]
        return parts if len(parts) > 1 else parts[0]

    with recurrent_precision(x.device):
        if lengths is None:
            output, *after = loop(x, start(slice(None)), *settings, True)
            return output.float(), torch.cat(after, 2)[0].float()
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        output, *after = loop(packed.data, packed.batch_sizes, start(packed.sorted_indices), *settings)
    output = pad_packed_sequence(packed._replace(data=output), batch_first=True)[0]
    return output.float(), torch.cat(after, 2)[0, packed.unsorted_indices].float()
