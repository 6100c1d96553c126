"""Fully sharded data parallelism (Zhao et al., 2023): each rank keeps a slice of every weight and of its optimizer's
state, and a layer is put together only while it runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from lmlab.nn.block import Block


def shard(network: nn.Module, mesh: Any) -> None:
    from torch.distributed.fsdp import fully_shard

    for module in network.modules():
        if isinstance(module, nn.RNNBase):  # cuDNN would move the weights to where FSDP does not refill them.
            vars(module)["flatten_parameters"] = lambda: None
    for block in [module for module in network.modules() if isinstance(module, Block)]:
        # The keys of a decoder's source are made outside its block, so that part stays with the network.
        for part in [block] if block.cross is None else [block.attention, block.feed_forward]:
            fully_shard(part, mesh=mesh)
    fully_shard(network, mesh=mesh)


@contextmanager
def gathered(sharded: nn.Module, plain: nn.Module, receives: bool) -> Iterator[None]:
    """All ranks enter. For the one that receives, a plain copy of the network then has its weights and its device.

    The sharded one could not run on one rank alone: it plans its exchanges by the order in which its layers last ran.
    """
    with torch.no_grad():
        for name, weight in sharded.named_parameters():
            if weight.requires_grad:
                full = whole(weight)
                if receives:
                    plain.get_parameter(name).copy_(full)
    plain.to(weight.device if receives else "meta")
    yield
    if receives:
        plain.cpu()


def is_sharded(tensor: Tensor) -> bool:
    return hasattr(tensor, "full_tensor")


def whole(tensor: Any) -> Tensor:
    """All ranks must ask."""
    return tensor.full_tensor() if is_sharded(tensor) else tensor


def laid_out_like(tensor: Tensor, other: Any) -> Tensor:
    """This rank's slice of a tensor that every rank has whole."""
    if not is_sharded(other):
        return tensor.to(other.device)
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, other.device_mesh, other.placements, src_data_rank=None)
