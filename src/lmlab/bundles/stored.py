"""A network as plain data: what a bundle and a Hugging Face folder are both read into, and written from."""

from dataclasses import dataclass

from torch import Tensor

from lmlab.interfaces import Tokenizer
from lmlab.models.backbone import Architecture
from lmlab.objectives.head import HeadSpec

TABLE = "backbone.embedding.weight"


@dataclass(frozen=True)
class Stored:
    architecture: Architecture
    tokenizer: Tokenizer
    # By their names in the network: backbone.*, and head.*. A tied table stands once, as backbone.embedding.weight.
    # The table may have more rows than the tokenizer has entries. A bare encoder may bring a trained head.dense.*.
    weights: dict[str, Tensor]
    task: str | None  # clm, the head's task, or None for a bare encoder
    head: HeadSpec | None = None
    unit: str = "document"  # what an end token closed in training
    family: str | None = None  # Hugging Face's model_type, if it descends from such a model
    parent: str | None = None  # the model that its training started from

    @property
    def vocabulary(self) -> int:
        return len(self.weights[TABLE])

    def part(self, prefix: str) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.weights.items() if name.startswith(prefix)}
