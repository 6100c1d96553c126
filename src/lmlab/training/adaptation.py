"""Which of a network's weights learn, and the rates that suit them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lmlab.errors import LmlabError
from lmlab.models.transformer import TransformerSpec
from lmlab.nn.adapters import LowRank
from lmlab.nn.vocabulary import VocabularyHead
from lmlab.objectives.network import Network
from lmlab.objectives.task_model import TaskModel
from lmlab.training.settings import AdapterSpec

# AdamW moves each weight by about its rate in a step, and a layer's output by that times its width. So a gentle rate
# is the weights' own size over the width: BERT gets 7e-5, and SmolLM2, whose weights are five times larger, 4e-4.
_GENTLE = 1.3
_BOLD = {False: 0.5, True: 0.15}  # over the width, for a network from scratch, by whether it is a post-norm one
_LOW_RANK_GAIN = 8  # LoRA's factors start at zero and move the product slowly.
_HEAD_ALONE = 1e-3
_MOST_TABLE_GAIN = 30


def adapt(network: Network, spec: AdapterSpec, trained: bool) -> dict[str, float]:
    """Put the adapter in place. Gives the usual rates."""
    rates = _usual_rates(network, spec, trained)
    _freeze(network, spec, trained)
    if isinstance(network, TaskModel):
        return rates
    return rates | {"head_scale": rates["embedding_scale"]}  # A vocabulary head is no newer than the table.


def _freeze(network: Network, spec: AdapterSpec, trained: bool) -> None:
    """Freeze the backbone, and for LoRA give each of its matrices a low-rank update."""
    if spec.kind == "none":
        return
    if not trained:
        raise LmlabError(
            f"adapter={spec.kind} would freeze random weights. Start from model=pretrained, or leave it out"
        )
    backbone = network.backbone
    for name, part in network.named_children():
        if name in ("backbone", "transform") or isinstance(part, VocabularyHead):  # Any other head is the task's.
            part.requires_grad_(False)
    if spec.kind == "lora":
        if not isinstance(network.architecture, TransformerSpec):
            raise LmlabError(
                "adapter=lora needs a Transformer. Leave it out, or under a new head choose adapter=frozen"
            )
        for name, module in list(backbone.named_modules()):
            if isinstance(module, nn.Linear):
                backbone.set_submodule(name, LowRank(module, spec.rank, spec.alpha))


@torch.no_grad()
def _usual_rates(network: Network, adapter: AdapterSpec, trained: bool) -> dict[str, float]:
    """What `auto` stands for under optim, for AdamW."""
    backbone, width = network.backbone, network.backbone.width
    matrices = backbone.matrices()
    table = next(backbone.embedding.parameters())
    if not matrices or adapter.kind == "frozen":
        return {"lr": 3 * _HEAD_ALONE, "embedding_scale": 1 if trained else 10, "head_scale": 1}
    size = _size(matrices)
    bold = _BOLD[getattr(network.architecture, "post_norm", False)]
    rate = (min(_GENTLE * size, bold) if trained else bold) / width
    rate *= _LOW_RANK_GAIN if adapter.kind == "lora" else 1
    return {
        "lr": rate,
        "embedding_scale": min(max(1.0, _size([table]) / size), _MOST_TABLE_GAIN),
        "head_scale": max(1.0, (_HEAD_ALONE / rate) ** 0.5),
    }


def _size(weights: Sequence[Tensor]) -> float:
    """The root of the mean square of their entries."""
    return (sum(weight.norm().item() ** 2 for weight in weights) / sum(weight.numel() for weight in weights)) ** 0.5
