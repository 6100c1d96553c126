"""A network under test, and ways to read with it that are the same whatever its direction.

Shapes: T positions, D features.
"""

from collections.abc import Sequence
from typing import cast, get_args

import torch
from torch import Tensor, nn

from lmlab.bundles.neural import NoRandomWeights, assemble
from lmlab.bundles.stored import Stored
from lmlab.errors import LmlabError
from lmlab.models.backbone import Architecture, Backbone, Direction, EncoderDecoder
from lmlab.nn.layout import lay_out
from lmlab.text.segmented import SegmentedTokenizer

Text = list[int]

CPU = torch.device("cpu")
_WORDS = 96
_SHORTEST, _LONGEST = 8, 256  # tokens
_TASKS = {"causal": "clm", "two_way": "bilm", "encoder_decoder": "translate"}
_NOISE = 0.5  # on a table's entries, and on a matrix's outputs
_FAINT = 0.05  # A gain or a gate below it would hide what it multiplies.


class Subject:
    def __init__(self, architecture: Architecture, task: str) -> None:
        self.length = min(architecture.limit or _LONGEST, _LONGEST)
        if self.length < _SHORTEST:
            raise LmlabError(f"it reads only {self.length} tokens. Raise model.context to {_SHORTEST}")
        tokenizer = SegmentedTokenizer([f"w{number}" for number in range(_WORDS)])
        with NoRandomWeights():
            self.direction = _direction(architecture, architecture.build(tokenizer.size))
        # Under the task that it would be trained on, a network that reads the wrong way is refused as in training.
        head = task if task in (*_TASKS.values(), "denoise") else _TASKS.get(self.direction)
        self.stored = Stored(architecture, tokenizer, {}, head)
        self.network = assemble(self.stored, training=True).eval()
        _unsettle(self.network)
        shape = self.backbone(*lay_out([self.text(_SHORTEST)], CPU)).hidden.shape
        if shape != (wanted := (_SHORTEST, self.backbone.width)):
            raise LmlabError(f"its hidden states have the shape {tuple(shape)}. Give (tokens, width), here {wanted}")

    @property
    def backbone(self) -> Backbone:
        return self.network.backbone

    def text(self, length: int) -> Text:
        return torch.randint(self.stored.vocabulary, [length]).tolist()

    def changed(self, text: Text) -> Text:
        """With another token in every place."""
        size = self.stored.vocabulary
        return ((torch.tensor(text) + torch.randint(1, size, [len(text)])) % size).tolist()

    def read(self, texts: Sequence[Text], sources: Sequence[Text]) -> tuple[Tensor, ...]:  # each (T, D)
        """In one batch, with no state. Only an encoder-decoder reads the sources, and gives its decoder's states."""
        tokens, layout = lay_out(texts, CPU)
        if self.direction == "encoder_decoder":
            both = cast(EncoderDecoder, self.backbone)
            output = both.decode(tokens, layout, both.remember(*lay_out(sources, CPU)), layout, None)
        else:
            output = self.backbone(tokens, layout)
        return output.hidden.split(list(layout.sizes))

    def ahead(self, hidden: Tensor) -> Tensor:
        """The features that predict the next token."""
        return hidden.chunk(2, -1)[0] if self.direction == "two_way" else hidden


def _direction(architecture: Architecture, backbone: Backbone) -> Direction:
    """Of a backbone that has all that the rest of lmlab looks for."""
    if not isinstance(backbone, Backbone):
        raise LmlabError(f"its build gives a {type(backbone).__name__}. Give a Backbone")
    if getattr(backbone, "direction", None) not in get_args(Direction):
        raise LmlabError(f"it declares no direction. Set it to one of {', '.join(get_args(Direction))}")
    if not architecture.spells and not isinstance(getattr(backbone, "embedding", None), nn.Embedding):
        raise LmlabError("it has no table of tokens. Keep an nn.Embedding as self.embedding")
    return backbone.direction


@torch.no_grad()
def _unsettle(network: nn.Module) -> None:
    """Many layers start as zeros, behind which no fault would show. Other vectors stay in the range chosen for them."""
    tables = {module.weight for module in network.modules() if isinstance(module, nn.Embedding)}
    for weight in network.parameters():
        if weight.ndim > 1:
            weight.add_(torch.randn_like(weight) * _NOISE * (1 if weight in tables else weight[0].numel() ** -0.5))
        elif (weight.abs() < _FAINT).all():
            weight.add_(torch.randn_like(weight).sign() * torch.empty_like(weight).uniform_(_NOISE / 4, _NOISE / 2))
