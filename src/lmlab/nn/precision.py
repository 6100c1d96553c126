"""Giving a network's matrix products the precision that was chosen for them."""

import torch
from torch import nn

from lmlab.hardware import Hardware, choose_device, choose_precision, keep_freed_memory, prepacks, uses_int16
from lmlab.nn import prepacked
from lmlab.nn.linear import Exact
from lmlab.nn.vocabulary import VocabularyHead, centre

_ROUNDED_FROM = 20_000_000  # parameters. A smaller model gains little, and keeps float32's repeatable scores.


def for_training(network: nn.Module, hardware: Hardware) -> None:
    """Autocast does the rest."""
    if hardware.int16:
        _to_int16(network)


def for_use(network: nn.Module, device: str, precision: str) -> torch.dtype:
    """Move a network that will not be trained to its device. Gives the dtype for autocast."""
    place = choose_device(device)
    dtype = choose_precision(place, precision)
    large = sum(weight.numel() for weight in network.parameters()) >= _ROUNDED_FROM
    if precision == "auto" and not large:
        dtype = torch.float32
    if large:
        keep_freed_memory(place)
    network.to(place)
    # Cast the matrices once, or autocast would for every token. Embeddings and norms stay in float32.
    for module in network.modules():
        if isinstance(module, nn.Linear | VocabularyHead) and not isinstance(module, Exact):
            for name, weight in list(module.named_parameters()):
                centred = isinstance(module, VocabularyHead) and name == "weight" and dtype != torch.float32
                setattr(module, name, nn.Parameter((centre(weight) if centred else weight).to(dtype), False))
    if uses_int16(place, precision, large):
        _to_int16(network)
    elif prepacks(place, dtype) and (dtype != torch.float32 or (precision == "auto" and not large)):
        # It takes a second copy of the weights. Float32 that was asked for stays the reference.
        prepacked.convert(network)
    return dtype


def _to_int16(network: nn.Module) -> None:
    from lmlab.nn.int16.layers import convert  # It loads LLVM, and only where it can run.

    convert(network)
