"""Saving and loading the bundle of a neural model."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn
from torch.overrides import TorchFunctionMode

from lmlab.bundles.manifest import Manifest, damaged, new_bundle
from lmlab.errors import LmlabError
from lmlab.hardware import choose_device, choose_precision
from lmlab.interfaces import Tokenizer
from lmlab.models.networks import parse_architecture
from lmlab.nn.vocabulary import VocabularyHead
from lmlab.objectives.causal import CausalModel
from lmlab.objectives.language_model import NeuralLanguageModel

_WEIGHTS = "weights.safetensors"
_HALF_PRECISION_FROM = 20_000_000  # parameters. A smaller model gains little, and keeps float32's repeatable scores.


class _NoRandomWeights(TorchFunctionMode):
    """Skips draws that loading would replace. The meta device would too, but importing its kernels takes a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def save_bundle(folder: Path, network: CausalModel, tokenizer: Tokenizer, unit: str) -> None:
    with new_bundle(folder, "clm", network.architecture, tokenizer, unit) as draft:
        # A tied table is stored once, under its first name. On a GPU, a recurrent layer's weights share their memory.
        save_file({name: weight.detach().cpu() for name, weight in network.named_parameters()}, draft / _WEIGHTS)


def load_network(folder: Path, manifest: Manifest, vocabulary: int) -> CausalModel:
    try:
        architecture = parse_architecture(manifest.architecture)
        weights = load_file(folder / _WEIGHTS)
    except (LmlabError, OSError, SafetensorError) as error:
        raise damaged(folder, error) from None
    with _NoRandomWeights():
        network = CausalModel(architecture, vocabulary)
    expected = dict(network.named_parameters())
    for name in sorted(expected.keys() | weights.keys()):
        if name not in expected or name not in weights or expected[name].shape != weights[name].shape:
            raise LmlabError(f"The weights in {folder} do not fit its model and tokenizer ({name}). Copy it again")
        expected[name].data = weights[name].float()
    return network.eval()


def load_language_model(
    folder: Path, manifest: Manifest, vocabulary: int, device: str, precision: str, batch_size: int | None
) -> NeuralLanguageModel:
    place = choose_device(device)
    dtype = choose_precision(place, precision)
    network = load_network(folder, manifest, vocabulary)
    if precision == "auto" and network.count_parameters() < _HALF_PRECISION_FROM:
        dtype = torch.float32
    network.to(place)
    # Cast the matrices once, or autocast would for every token. Embeddings and norms stay in float32.
    for module in network.modules():
        if isinstance(module, nn.Linear | VocabularyHead):
            for name, weight in list(module.named_parameters()):
                setattr(module, name, nn.Parameter(weight.to(dtype), requires_grad=False))
    return NeuralLanguageModel(network, dtype, batch_size)
