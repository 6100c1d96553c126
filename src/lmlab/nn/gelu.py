"""GPT-2's activation: the tanh approximation of GELU (Hendrycks and Gimpel, 2016).

It equals x * sigmoid(a x + b x^3). On a CPU, where tanh is slow and PyTorch computes it in both passes, training takes
that form and keeps the sigmoid.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_A = 2 * math.sqrt(2 / math.pi)
_CUBE = 0.044715
_B = _CUBE * _A


def gelu_tanh(x: Tensor) -> Tensor:
    if x.is_cpu and x.requires_grad:
        return _BySigmoid.apply(x)
    if x.is_cpu and x.dtype == torch.float32:
        # Term by term as published, and so rounded as elsewhere: GPT-2's logits are so large that this shows at 1e-4.
        return x.pow(3).mul_(_CUBE).add_(x).mul_(_A / 2).tanh_().add_(1).mul_(x).mul_(0.5)
    return F.gelu(x, approximate="tanh")


class _BySigmoid(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        gate = _cubic(x, _B).sigmoid_()
        ctx.save_for_backward(x, gate)
        return x * gate

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> Tensor:
        x, gate = ctx.saved_tensors
        return torch.ops.aten.sigmoid_backward(_cubic(x, 3 * _B), gate).add_(gate).mul_(d_y)


def _cubic(x: Tensor, b: float) -> Tensor:
    return torch.addcmul(x.new_full((), _A), x, x, value=b).mul_(x)
