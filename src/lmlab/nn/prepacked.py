"""Linear layers for using a network on a CPU with AVX-512.

oneDNN reads weights in blocks, and PyTorch has it rearrange them for every product. Here that is done once, and an
activation is applied to each block of the output while it is still in the cache. In float32 PyTorch would call MKL,
which on AMD's processors runs at a third of the speed.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn

from lmlab.nn.feed_forward import ACTIVATIONS, FeedForward
from lmlab.nn.linear import Projections
from lmlab.nn.vocabulary import VocabularyHead

_USUAL_ROWS = 2048  # by which oneDNN chooses the blocks; they serve any number
_FUSED = {ACTIVATIONS["relu"]: ("relu", ""), ACTIVATIONS["gelu"]: ("gelu", "none")}
_FUSED[ACTIVATIONS["gelu_tanh"]] = ("gelu", "tanh")


class _Blocks(dict[Any, Tensor]):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty, since oneDNN's tensors can't be copied."""
        return type(self), ()


class _Prepacked:
    weight: Any
    bias: Any
    then = ("none", "")  # the activation and its variant, by oneDNN's names
    blocks: "_Blocks"

    def product(self, x: Tensor, part: slice = slice(None)) -> Tensor:
        """With this part of the output features."""
        if (key := (part.start, part.stop)) not in self.blocks:
            self.blocks[key] = torch.ops.mkldnn._reorder_linear_weight(self.weight[part], _USUAL_ROWS)
        bias, (activation, variant) = None if self.bias is None else self.bias[part], self.then
        return torch.ops.mkldnn._linear_pointwise(
            x.to(self.weight.dtype), self.blocks[key], bias, activation, [], variant
        )


class PrepackedLinear(_Prepacked, nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return self.product(x)


class PrepackedProjections(PrepackedLinear, Projections):
    pass


class PrepackedHead(_Prepacked, VocabularyHead):
    def forward(self, hidden: Tensor, part: slice = slice(None)) -> Tensor:
        return self.product(hidden, part).float()


_PREPACKED: dict[type, type] = {
    nn.Linear: PrepackedLinear,
    Projections: PrepackedProjections,
    VocabularyHead: PrepackedHead,
}


def convert(network: nn.Module) -> None:
    """Each layer changes its class in place. Its weights must not change afterwards."""
    layer: Any
    for layer in network.modules():
        if type(layer) in _PREPACKED:
            layer.__class__, layer.blocks = _PREPACKED[type(layer)], _Blocks()
    for layer in network.modules():
        if type(layer) is FeedForward and not layer.gated and layer.activation in _FUSED:
            cast(PrepackedLinear, layer.up).then, layer.activation = _FUSED[layer.activation], nn.Identity()
