"""Muon (Jordan et al., 2024): a matrix moves along its momentum with all singular values set near one.

Each output neuron's step is then divided by its running size, as in NorMuon (Li et al., 2025).

Shapes: M matrices of equal shape, R rows, C columns.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lmlab.training.sharding import is_sharded, laid_out_like, whole

_QUINTIC = (3.4445, -4.775, 2.0315)  # Jordan's: as steep as can be at zero, and within 30% of one at the end
_NEURON_DECAY = 0.95
UNSHARDED = ("step", "neurons")  # the parts of its state, and of AdamW's, that do not have their weight's shape


class Muon(torch.optim.AdamW):
    """One optimizer for a whole network. Groups with `parts` take Muon's step, and the others AdamW's.

    A group's `parts` gives, for each of its weights, the row counts of the matrices that are stacked in it.
    """

    def __init__(self, groups: list[dict[str, Any]], *, momentum: float, dtype: torch.dtype, **adamw: Any) -> None:
        super().__init__(groups, **adamw)
        self.momentum, self.dtype = momentum, dtype
        self._step_supports_amp_scaling = False  # Under float16, gradients must arrive unscaled.

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            if "parts" in group:
                self._orthogonal_step(group)
        super().step()
        return loss

    @torch.no_grad()
    def _orthogonal_step(self, group: dict[str, Any]) -> None:
        parts = {w: sizes for w, sizes in zip(group["params"], group["parts"], strict=True) if w.grad is not None}
        if not (weights := list(parts)):
            return
        for weight in weights:
            if not (state := self.state[weight]):  # AdamW looks for "step" when it loads a state.
                state.update(step=torch.zeros(()), velocity=torch.zeros_like(weight))
                state.update(neurons=torch.zeros(len(weight), 1, dtype=weight.dtype, device=weight.device))
        gradients, velocities = [w.grad for w in weights], [self.state[w]["velocity"] for w in weights]
        torch._foreach_lerp_(velocities, gradients, 1 - self.momentum)
        torch._foreach_lerp_(gradients, velocities, self.momentum)  # Nesterov's look ahead
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        if is_sharded(weights[0]):  # One at a time is put together, since all would not fit.
            for weight in weights:
                direction = whole(weight.grad)
                change = torch.zeros_like(direction)
                self._move([(change, direction, self.state[weight]["neurons"], parts[weight])], group["lr"])
                weight.add_(laid_out_like(change, weight))
        else:
            self._move([(w, w.grad, self.state[w]["neurons"], parts[w]) for w in weights], group["lr"])
        for weight in weights:
            weight.grad = None  # so that AdamW passes it by

    def _move(self, stacks: list[tuple[Tensor, Tensor, Tensor, list[int]]], rate: float) -> None:
        """Of each: the weight, the direction, its neurons' running sizes, and the parts."""
        alike = defaultdict(list)
        for *tensors, parts in stacks:
            for matrix in zip(*(tensor.split_with_sizes(parts) for tensor in tensors), strict=True):
                alike[matrix[0].shape].append(matrix)
        for (rows, _), matrices in alike.items():
            weights, directions, neurons = map(list, zip(*matrices, strict=True))
            update = orthogonalise(torch.stack(directions), self.dtype)

            squares = torch.linalg.vector_norm(update, dim=2, keepdim=True).square_()  # (M, R, 1)
            torch._foreach_lerp_(neurons, squares.unbind(), 1 - _NEURON_DECAY)
            factor = torch.stack(neurons).add_(1e-20).rsqrt_()
            # Rows of length one on average, whatever the shape.
            factor *= (rows / (squares * factor * factor).sum(1, keepdim=True).add_(1e-20)).sqrt_()
            torch._foreach_add_(weights, update.mul_(factor).unbind(), alpha=-rate)


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:  # (M, R, C)
    """Roughly U V^T, where U S V^T is the matrix, by Newton-Schulz iteration in `dtype`."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT.contiguous()
    a, b, c = _QUINTIC
    x = (matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_(min=1e-20)).to(dtype)
    # A larger matrix has smaller singular values to raise.
    for iteration in range(3 + (x.shape[1] > 128) + (x.shape[1] > 256)):
        gram = x @ x.mT
        if iteration == 0:  # The Gram matrix bounds the largest singular value more tightly, which saves a round.
            bound = torch.linalg.matrix_norm(gram, keepdim=True).clamp_(min=1e-20)
            gram, x = gram / bound, x * bound.rsqrt()
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)
