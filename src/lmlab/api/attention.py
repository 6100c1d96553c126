"""The verb that shows where a network looks: attention.

Shapes: L layers, H heads, Q tokens that attend, K tokens that are attended to.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, overload

from lmlab.api.base import Loaded, listed, positive
from lmlab.errors import LmlabError
from lmlab.files import replace_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmlab.models.word2vec.vectors import Floats

MOST_TOKENS = 256  # The weights grow with the square of it.
PICTURES = (".png", ".svg", ".pdf")
KINDS = {
    "self": "Self-attention: each row attends to the columns",
    "alignment": "Alignment: what is written (rows) attends to the source (columns)",
    "encoder": "The encoder's self-attention: each row attends to the columns",
    "decoder": "The decoder's self-attention: each row attends to the columns",
}


@dataclass(frozen=True)
class Attention:
    kind: str
    queries: list[str]
    keys: list[str]
    layers: list[int]  # their numbers, from 1
    heads: list[int]
    weights: Floats  # (L, H, Q, K); each row adds up to 1

    def figure(self) -> Figure:
        """A panel for each head of a single layer; else one for each layer, with the mean of its heads."""
        from lmlab.report.heatmaps import draw

        if len(self.layers) == 1:
            names, maps = [f"layer {self.layers[0]}, head {head}" for head in self.heads], self.weights[0]
        else:
            heads = "mean of heads" if len(self.heads) > 1 else f"head {self.heads[0]}"
            names, maps = [f"layer {layer}, {heads}" for layer in self.layers], self.weights.mean(1)
        return draw(dict(zip(names, maps, strict=True)), self.queries, self.keys, KINDS[self.kind])

    def save(self, path: str | Path) -> None:
        """The figure, as PNG, SVG or PDF by the name's ending."""
        path = Path(path).expanduser()
        format = picture_format(path)
        with replace_file(path) as draft, draft.open("wb") as file:
            self.write(file, format)

    def write(self, file: IO[bytes], format: str) -> None:
        self.figure().savefig(file, format=format)


class AttentionVerbs(Loaded):
    @overload
    def attention(self, texts: str, other: str | None = ..., **choices: Any) -> Attention: ...
    @overload
    def attention(self, texts: list[str], other: list[str] | None = ..., **choices: Any) -> list[Attention]: ...
    def attention(  # type: ignore[misc]
        self,
        texts: str | list[str],
        other: str | list[str] | None = None,
        *,
        layer: int | None = None,
        head: int | None = None,
        kind: str | None = None,
        prefix: str | None = None,
        max_tokens: int = MOST_TOKENS,
    ) -> Attention | list[Attention]:
        """The weights of every layer and head, or of the chosen ones: 1 is the first, and -1 the last.

        `other` is the second text of a pair or, for an encoder-decoder, the target in place of its own translation.
        Such a model also takes a `prefix`, and a `kind`: alignment (the default), encoder or decoder.
        """
        self.require("attention")
        from lmlab.api.tracing import Tracer

        firsts = listed(texts)
        seconds = [None] * len(firsts) if other is None else listed(other)
        if len(firsts) != len(seconds):
            raise LmlabError(f"There are {len(firsts)} texts and {len(seconds)} second ones. Give one for each")
        tracer, results = Tracer(self.parts, kind, prefix, positive("max-tokens", max_tokens)), []
        for first, second in zip(firsts, seconds, strict=True):
            queries, keys, weights = tracer.trace(first, second)
            layers, heads = _chosen("layer", layer, weights.shape[0]), _chosen("head", head, weights.shape[1])
            own = weights[layers[0] - 1 : layers[-1], heads[0] - 1 : heads[-1]].copy()
            results.append(Attention(tracer.kind, queries, keys, layers, heads, own))
        tracer.tell()
        return results[0] if isinstance(texts, str) else results


def picture_format(path: Path) -> str:
    if path.suffix.lower() not in PICTURES:
        raise LmlabError(f"{path} does not name a kind of picture. End it in one of {', '.join(PICTURES)}")
    return path.suffix.lower()[1:]


def _chosen(name: str, number: int | None, count: int) -> list[int]:
    numbers = list(range(1, count + 1))
    if number is None:
        return numbers
    if abs(number) not in numbers:
        choice = f"Choose from 1 to {count}, or from -1 for the last" if count > 1 else "There is only one, number 1"
        raise LmlabError(f"There is no {name} {number} of this attention. {choice}")
    return [number if number > 0 else numbers[number]]
