"""Root-mean-square normalisation (Zhang and Sennrich, 2019)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class RMSNorm(nn.Module):
    """weight * x / sqrt(mean(x^2) + eps), in float32."""

    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and x.requires_grad and not torch.compiler.is_compiling():
            return _Normalise.apply(x.float(), self.eps) * self.weight
        return F.rms_norm(x.float(), self.weight.shape, self.weight, self.eps)


class _Normalise(torch.autograd.Function):
    """On a CPU, PyTorch differentiates the formula term by term, in many more passes over memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, eps: float) -> Tensor:
        factor = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(x.shape[-1]).add_(eps).rsqrt_()
        y = x * factor
        ctx.save_for_backward(y, factor)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor, None]:
        y, factor = ctx.saved_tensors
        return torch.addcmul(d_y, y, (d_y * y).mean(-1, keepdim=True), value=-1).mul_(factor), None
