"""Dropout (Srivastava et al., 2014).

On a CPU PyTorch draws its masks one number at a time. Here it draws only a seed, which numpy turns into 16 bits for
each number, many times faster.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LEVELS = 1 << 16


def dropout(x: Tensor, rate: float) -> Tensor:
    if not x.is_cpu or not 0 < rate < 1 or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    words = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(-(-x.numel() // 4))
    kept = words.view(np.uint16)[: x.numel()] >= int(rate * _LEVELS)
    return (x * torch.from_numpy(kept * np.float32(1 / (1 - rate))).view(x.shape)).to(x.dtype)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p) if self.training and self.p else x
