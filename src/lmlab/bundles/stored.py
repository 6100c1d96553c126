"""A network as plain data: what a bundle and a Hugging Face folder are both read into, and written from."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from lmlab.interfaces import Tokenizer
from lmlab.models.backbone import Architecture
from lmlab.objectives.head import HeadSpec
from lmlab.objectives.pair_spec import PairSpec

TABLE = "backbone.embedding.weight"
PAIR_WEIGHTS = ("pooler.", "follows.")  # BERT's head for next-sentence prediction, which only training reads


@dataclass(frozen=True)
class Stored:
    architecture: Architecture
    tokenizer: Tokenizer
    # By their names in the network: backbone.*, head.*, and a masked model's transform.*. A tied table stands once, as
    # TABLE, and may have more rows than the tokenizer has entries. A bare or masked model may bring PAIR_WEIGHTS.
    weights: dict[str, Tensor]
    task: str | None  # clm, mlm, bilm, translate, denoise, the head's task, or None for a bare encoder
    head: HeadSpec | None = None
    unit: str = "document"  # what an end token closed in training
    family: str | None = None  # Hugging Face's model_type, if it descends from such a model
    parent: str | None = None  # the model that its training started from
    pairs: PairSpec | None = None  # of an encoder-decoder
    chat: str | None = None  # the Jinja template of its conversations

    @property
    def vocabulary(self) -> int:
        if TABLE in self.weights:
            return len(self.weights[TABLE])
        return max(self.tokenizer.size, self.pairs.rows if self.pairs else 0)

    def part(self, prefix: str | tuple[str, ...]) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.weights.items() if name.startswith(prefix)}

    def without(self, prefix: str | tuple[str, ...]) -> Self:
        return replace(self, weights={name: w for name, w in self.weights.items() if not name.startswith(prefix)})
