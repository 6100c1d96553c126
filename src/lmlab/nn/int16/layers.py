"""Linear layers whose three products, forward and backward, are taken in integers. Their weights stay float32.

Shapes: N tokens, I input features, O output features.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lmlab.nn.int16.product import Packed, product
from lmlab.nn.linear import Projections
from lmlab.nn.vocabulary import VocabularyHead

_NARROWEST = 128  # A matrix with a shorter side gains less than its rounding takes.


class _Packer:
    """Packs a frozen weight once, and one that learns at each use: fused optimizers leave no sign of their steps."""

    def __init__(self) -> None:
        self._kept: dict[bool, Packed] = {}
        self._stamp: tuple[int, int] | None = None
        self._source: Tensor | None = None  # held, so that no other tensor gets its address

    def __call__(self, weight: Tensor, transposed: bool = False) -> Packed:
        if weight.requires_grad:
            self._stamp = None
            return Packed(weight.T if transposed else weight)
        if (stamp := (weight.data_ptr(), 0 if weight.is_inference() else weight._version)) != self._stamp:
            self._kept, self._stamp, self._source = {}, stamp, weight.detach()
        if transposed not in self._kept:
            self._kept[transposed] = Packed(weight.T if transposed else weight)
        return self._kept[transposed]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty, since what is kept holds addresses."""
        return type(self), ()


@torch.library.custom_op("lmlab::int16_product", mutates_args=())
def _opaque_product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    """The product as one operator, which torch.compile calls without looking inside."""
    return product(Packed(left), Packed(right), bias)


_opaque_product.register_fake(lambda left, right, bias: left.new_empty(left.shape[0], right.shape[0]))


def _times(
    left: Tensor, right: Tensor, bias: Tensor | None = None, packed: Callable[[], Packed] | None = None
) -> Tensor:
    """left @ right.T + bias"""
    if torch.compiler.is_compiling():
        return _opaque_product(left, right, bias)
    return product(Packed(left), packed() if packed else Packed(right), bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, pack: _Packer) -> Tensor:  # (N, I), (O, I)
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        ctx.pack = pack
        return _times(x, weight, bias, lambda: pack(weight))

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        by_x, by_weight, by_bias, _ = ctx.needs_input_grad
        return (
            _times(d_y, weight.T, packed=lambda: ctx.pack(weight, transposed=True)) if by_x else None,
            _times(d_y.T, x.T) if by_weight else None,
            d_y.sum(0) if by_bias else None,
            None,
        )


class Int16Linear(nn.Linear):
    pack: _Packer

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 2:
            return self.forward(x.reshape(-1, x.shape[-1])).view(*x.shape[:-1], self.out_features)
        if torch.is_grad_enabled():
            return _Linear.apply(x, self.weight, self.bias, self.pack)
        return _times(x, self.weight, self.bias, lambda: self.pack(self.weight))


class Int16Projections(Int16Linear, Projections):
    pass


class Int16Head(VocabularyHead):
    pack: _Packer
    rounded = staticmethod(_times)

    def forward(self, hidden: Tensor, part: slice = slice(None)) -> Tensor:
        if torch.is_grad_enabled() or self.weight.requires_grad:
            return super().forward(hidden, part)
        return product(Packed(hidden), self.pack(self.weight)[part], None if self.bias is None else self.bias[part])


_IN_INTEGERS: dict[type, type] = {nn.Linear: Int16Linear, Projections: Int16Projections, VocabularyHead: Int16Head}


def convert(network: nn.Module) -> None:
    """Each layer changes its class in place, so that names, ties and references to it all hold."""
    layer: Any
    for layer in network.modules():
        if type(layer) in _IN_INTEGERS and min(layer.weight.shape) >= _NARROWEST:
            layer.__class__, layer.pack = _IN_INTEGERS[type(layer)], _Packer()
