"""The rule by which weights move, and their groups."""

from typing import Any

import torch
from torch import Tensor, nn

from lmlab.models.transformer import Stack
from lmlab.nn.linear import Projections
from lmlab.nn.vocabulary import VocabularyHead
from lmlab.objectives.task_model import TaskModel
from lmlab.training.muon import Muon
from lmlab.training.settings import OptimSpec
from lmlab.training.sharding import is_sharded, laid_out_like

_UNTURNED = ("learned", "sinusoidal", "relative")  # the position schemes that leave keys as they are


def build_optimizer(spec: OptimSpec, network: nn.Module, dtype: torch.dtype) -> torch.optim.Optimizer:
    """Each group has a `scale`, by which `set_rate` multiplies the rate."""
    owners: dict[nn.Parameter, nn.Module] = {}
    for module in network.modules():
        for weight in module.parameters(recurse=False):
            if weight.requires_grad and not isinstance(owners.get(weight), VocabularyHead):
                owners[weight] = module
    heads = set(network.head.parameters()) if isinstance(network, TaskModel) else set()
    roles = {
        weight: "head" if weight in heads and weight.ndim == 2 else _role(weight, owners[weight]) for weight in owners
    }
    scales = {"matrix": 1.0, "embedding": spec.embedding_scale, "head": spec.head_scale, "vector": spec.vector_scale}
    decays = {"matrix": 1.0, "embedding": spec.table_decay, "head": spec.table_decay, "vector": 0.0}
    groups: list[dict[str, Any]] = []
    for role, scale in scales.items():
        if weights := [weight for weight in roles if roles[weight] == role]:
            groups.append({"params": weights, "scale": scale, "weight_decay": spec.weight_decay * decays[role]})
            if role == "matrix" and spec.kind == "muon":
                groups[-1]["parts"] = [_parts(weight, owners[weight]) for weight in weights]

    if spec.kind == "sgd":
        return torch.optim.SGD(groups, lr=spec.lr, momentum=spec.momentum, fused=not is_sharded(next(iter(roles))))
    adamw: dict[str, Any] = {"lr": spec.lr, "betas": spec.betas, "fused": True}
    if spec.kind == "adamw":
        return torch.optim.AdamW(groups, **adamw)
    # float16 has too little range for the orthogonalisation.
    return Muon(groups, momentum=spec.momentum, dtype=dtype if dtype == torch.bfloat16 else torch.float32, **adamw)


def bias_masks(network: nn.Module) -> dict[Tensor, Tensor]:
    """Zero at the keys' biases, where these add the same to all scores of a query and so change nothing.

    Their gradient is then only rounding, which AdamW would scale up to whole steps, other ones on other hardware.
    """
    masks = {}
    for stack in network.modules():
        if (
            isinstance(stack, Stack)
            and stack.spec.positions in _UNTURNED
            and not (stack.spec.qk_norm or stack.spec.variant)
        ):
            for name, layer in stack.named_modules():
                if name.endswith((".qkv", ".kv")) and isinstance(layer, Projections) and layer.bias is not None:
                    mask = torch.ones(len(layer.bias))
                    layer.split(mask)[-2].zero_()
                    masks[layer.bias] = laid_out_like(mask, layer.bias)
    return {bias: mask for bias, mask in masks.items() if bias.requires_grad}


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate * group["scale"]


def clip_gradients(optimizer: Any, most: float) -> None:
    """Limit the norm of the gradients that the next step takes."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"] if weight.grad is not None]
    if type(optimizer) is torch.optim.AdamW and weights[0].is_cpu and not is_sharded(weights[0]):
        # Memory is the limit: a dot product reads at its speed, and the fused step divides as it goes.
        norm = torch.stack([torch.dot(*[weight.grad.flatten()] * 2) for weight in weights]).sum().sqrt()
        vars(optimizer)["grad_scale"] = (norm / most).clamp(min=1)
    else:
        torch.nn.utils.clip_grad_norm_(weights, most)


def _role(weight: nn.Parameter, owner: nn.Module) -> str:
    if weight.ndim != 2:
        return "vector"
    if isinstance(owner, VocabularyHead):
        return "head"
    return "embedding" if isinstance(owner, nn.Embedding) else "matrix"


def _parts(weight: nn.Parameter, owner: nn.Module) -> list[int]:
    return owner.parts if isinstance(owner, Projections) else [len(weight)]
