"""What every network has, whatever sits on its backbone."""

from typing import Self

from torch import nn

from lmlab.errors import LmlabError
from lmlab.hardware import Hardware
from lmlab.models.backbone import Architecture
from lmlab.nn.block import Block
from lmlab.nn.precision import for_training

_READING = {
    "causal": ("left to right", "clm or task=sft"),
    "bidirectional": ("both ways at once", "mlm"),
    "two_way": ("each way apart", "bilm"),
    "encoder_decoder": ("a source and writes a target", "translate or task=denoise"),
}


class Network(nn.Module):
    """Alone, it is a backbone that came with no head."""

    unsaved: tuple[str, ...] = ()  # the prefixes of weights that only training has
    dropout = True  # whether the backbone has its dropout in training

    def __init__(self, architecture: Architecture, vocabulary: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.backbone = architecture.build(vocabulary)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and self.dropout)
        return self

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def recompute(self) -> int:
        """Have each block run again in the backward pass. Gives the numbers that a token then leaves for it."""
        if not (blocks := [module for module in self.modules() if isinstance(module, Block)]):
            raise LmlabError("trainer.activation_checkpointing is for Transformers. Lower trainer.micro_batch instead")
        for block in blocks:
            block.recomputed = True
        return self.backbone.activations_per_token() // len(blocks) + 2 * len(blocks) * self.backbone.width

    def accelerate(self, hardware: Hardware) -> None:
        """For batches that each have a shape of their own."""
        self.backbone.accelerate(hardware.attention, compiled=False)
        for_training(self, hardware)
        for module in self.modules():
            if hardware.compile and isinstance(module, Block):
                module.compile(dynamic=True)


class VocabularyNetwork(Network):
    """A backbone under a softmax over the vocabulary. If it read in another direction, it would see the answers."""

    direction: str

    def __init__(self, architecture: Architecture, vocabulary: int) -> None:
        super().__init__(architecture, vocabulary)
        if (found := self.backbone.direction) != self.direction:
            way, task = _READING[self.direction]
            hint = f"Choose task={_READING[found][1]}" if found in _READING else "Choose another model"
            raise LmlabError(f"task={task} needs a model that reads {way}, and this one does not. {hint}")
        self.head = architecture.head(self.backbone, vocabulary)

    def flops_per_token(self, length: int | None = None) -> int:
        return self.backbone.flops_per_token(length or self.architecture.context) + self.head_flops()

    def head_flops(self) -> int:
        return self.head.flops_per_token()

    def accelerate(self, hardware: Hardware) -> None:
        for_training(self, hardware)
        self.backbone.accelerate(hardware.attention, hardware.compile)
        if hardware.compile and hardware.device.type != "cpu":  # A CPU's softmax is faster as it is.
            self.head.compile(dynamic=None if self.direction == "bidirectional" else False)
