"""Self-attention with a step of the user's own. Projections, rotation, cache and masks stay those of nn/attention.

Shapes: B sequences, T query positions, S key positions, H query heads, G key-value heads, K features a head.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from lmlab.errors import LmlabError
from lmlab.nn.attention import Attention, HeadShape, View
from lmlab.nn.dropout import dropout
from lmlab.specs import Registry, Spec, parse

STANDARD = "softmax"


class AttentionVariant(Attention):
    """Override `weigh`, or for full control `attend`. Its view always has a `bias`."""

    packs: ClassVar[bool] = False  # whether it stays right where sequences share a row, which only the bias tells

    class Settings(Spec, frozen=True):
        """The keys under model.attention, besides the kind."""

    def __init__(self, shape: HeadShape, settings: Any) -> None:
        super().__init__(shape)
        self.settings = settings

    def attend(self, q: Tensor, k: Tensor, v: Tensor, view: View) -> Tensor:  # q (B, H, T, K); k, v (B, G, S, K)
        weights = self.weigh((self.scale * q @ self.ungrouped(k).mT).float(), view)
        if view.weights is not None:
            view.weights.append(weights)
        return dropout(weights, self.dropout if self.training else 0.0).to(v.dtype) @ self.ungrouped(v)

    def weigh(self, scores: Tensor, view: View) -> Tensor:  # (B, H, T, S), with nothing hidden yet
        assert view.bias is not None
        return (scores + view.bias).softmax(-1)


ATTENTIONS: Registry[AttentionVariant] = Registry("model.attention", AttentionVariant)
ATTENTIONS.register(STANDARD)(AttentionVariant)  # A network takes plain Attention for it: the same, on faster kernels.


def parse_variant(values: Mapping[str, Any]) -> tuple[type[AttentionVariant], Spec]:
    if "kind" not in values:
        raise LmlabError(f"{ATTENTIONS.key} has no kind. Write it as {{kind: NAME, KEY: VALUE}}, or give only the name")
    variant = ATTENTIONS[str(values["kind"])]
    return variant, parse(variant.Settings, {key: values[key] for key in values if key != "kind"}, ATTENTIONS.key)
