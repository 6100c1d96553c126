"""Linear layers for using a network in bfloat16 on a CPU.

oneDNN reads weights in blocks, and PyTorch has it rearrange them for every product. Here that is done once, and an
activation is applied to each block of the output while it is still in the cache.
"""

from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn

from lmlab.nn.feed_forward import ACTIVATIONS, FeedForward
from lmlab.nn.linear import Projections

_USUAL_ROWS = 2048  # by which oneDNN chooses the blocks; they serve any number
_FUSED = {ACTIVATIONS["relu"]: ("relu", ""), ACTIVATIONS["gelu"]: ("gelu", "none")}
_FUSED[ACTIVATIONS["gelu_tanh"]] = ("gelu", "tanh")


class PrepackedLinear(nn.Linear):
    then = ("none", "")  # the activation and its variant, by oneDNN's names

    @cached_property
    def blocks(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight, _USUAL_ROWS)

    def forward(self, x: Tensor) -> Tensor:
        activation, variant = self.then
        return torch.ops.mkldnn._linear_pointwise(x.bfloat16(), self.blocks, self.bias, activation, [], variant)


class PrepackedProjections(PrepackedLinear, Projections):
    pass


_PREPACKED: dict[type, type] = {nn.Linear: PrepackedLinear, Projections: PrepackedProjections}


def convert(network: nn.Module) -> None:
    """Each layer changes its class in place. Its weights must not change afterwards."""
    layer: Any
    for layer in network.modules():
        layer.__class__ = _PREPACKED.get(type(layer), type(layer))
    for layer in network.modules():
        if type(layer) is FeedForward and not layer.gated and layer.activation in _FUSED:
            cast(PrepackedLinear, layer.up).then, layer.activation = _FUSED[layer.activation], nn.Identity()
