"""Word vectors as a backbone: a token's state is its vector, whatever stands around it."""

from typing import Any

from torch import Tensor, nn

from lmlab.models.backbone import ARCHITECTURES, Architecture, Backbone, Output
from lmlab.models.streaming import Carry
from lmlab.nn.layout import Layout
from lmlab.specs import Count

SPREAD = 0.5  # of the table's entries


@ARCHITECTURES.register("static")
class StaticSpec(Architecture, frozen=True):
    context: Count = 1
    tied: bool = False

    @property
    def limit(self) -> None:
        return None

    def build(self, vocabulary: int) -> "Static":
        return Static(self, vocabulary)


class Static(Backbone):
    direction = "none"

    def __init__(self, spec: StaticSpec, vocabulary: int) -> None:
        super().__init__()
        self.width = spec.width
        self.embedding = nn.Embedding(vocabulary, spec.width)
        nn.init.normal_(self.embedding.weight, std=SPREAD)

    def forward(self, tokens: Tensor, layout: Layout, state: Any = None, *, trace: bool = False) -> Output:
        hidden = self.embedding(tokens)
        return Output(hidden, state, [hidden] if trace else None, None)

    def empty_state(self) -> Carry:
        return Carry(None)
