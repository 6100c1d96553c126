"""Vectors of texts, and of words in their context, from a network's hidden states.

A text is the mean of the states of all its tokens, the frame included (Reimers and Gurevych, 2019). A word is the mean
of the states of its pieces.

Shapes: T tokens, D features.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from lmlab.api.base import tell
from lmlab.bundles.loading import Parts
from lmlab.errors import LmlabError
from lmlab.hardware import autocast
from lmlab.models.word2vec.vectors import Embedding, Floats, unit
from lmlab.nn.layout import Layout, lay_out
from lmlab.objectives.rows import Tally, in_like_lengths
from lmlab.text.words import Spans, WordRule


@dataclass(frozen=True)
class ContextualVectors:
    parts: Parts
    batch_size: int | None
    layer: int | None
    word: str | None  # that stands for a text in `similarity`

    def embed(self, texts: list[str], tokens: bool = False) -> list[Embedding]:
        if not tokens:
            ids, _ = self._encode(self.parts.tokenizer.encode_batch(texts))
            return list(map(Embedding, texts, self._pooled(ids, lambda _, states: states.mean(0))))
        usual = WordRule("segmented" if self.parts.tokenizer.kind in ("segmented", "cased") else "word")
        rule = self.parts.predictor.spec.words if self.parts.predictor else usual
        return self._words(texts, list(map(rule.spans, texts)))

    def similarity(self, pairs: list[tuple[str, str]]) -> list[float]:
        texts = list(dict.fromkeys(text for pair in pairs for text in pair))
        found = self.embed(texts) if self.word is None else self._words(texts, [[_find(self.word, t)] for t in texts])
        if lost := next((each.text for each in found if not each.vector.size), None):
            raise LmlabError(f'"{self.word}" comes later in "{lost[:40]}..." than the model can read. Shorten the text')
        vectors = {each.text: unit(each.vector.ravel()) for each in found}
        return [float(np.clip(vectors[one] @ vectors[other], -1, 1)) for one, other in pairs]

    def _words(self, texts: list[str], words: list[Spans]) -> list[Embedding]:
        """Those past the network's limit are left out. One that the tokenizer drops gets zeros."""
        encoded = self.parts.tokenizer.encode_with_offsets(texts)
        ids, room = self._encode([ids for ids, _ in encoded])
        before, pieces = len(self.parts.tokenizer.frame.start), []
        for spans, (_, offsets) in zip(words, encoded, strict=True):
            starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
            ranges = ((bisect_right(ends, start), bisect_left(starts, end)) for start, end in spans)
            pieces.append([slice(before + first, before + end) for first, end in ranges if room is None or end <= room])

        def pool(index: int, states: Floats) -> Floats:
            means = [states[own].sum(0) / max(own.stop - own.start, 1) for own in pieces[index]]
            return np.array(means, np.float32).reshape(-1, states.shape[1])

        return [
            Embedding(text, matrix, [text[start:end] for start, end in spans[: len(matrix)]])
            for text, matrix, spans in zip(texts, self._pooled(ids, pool), words, strict=True)
        ]

    def _encode(self, encoded: list[list[int]]) -> tuple[list[list[int]], int | None]:
        """The framed sequences, and how many of a text's tokens they have room for."""
        assert self.parts.network is not None
        tokenizer, limit, tally = self.parts.tokenizer, self.parts.network.architecture.limit, Tally()
        start, end = tokenizer.frame.start, tokenizer.frame.end
        room = limit and max(limit - len(start) - len(end), 0)
        tally.add(encoded, tokenizer.specials.unk)
        cut = Counter(f"texts cut short at {limit} tokens" for ids in encoded if room is not None and len(ids) > room)
        tell(cut, tally.oov_rate)
        return [[*start, *ids[:room], *end] or [tokenizer.specials.eos] for ids in encoded], room

    def _pooled(self, sequences: list[list[int]], pool: Callable[[int, Floats], Floats]) -> list[Floats]:
        """`pool` takes a sequence's number and its states (T, D)."""
        assert self.parts.network is not None
        device = self.parts.network.backbone.device

        def run(batch: list[int]) -> list[Floats]:
            tokens, layout = lay_out([sequences[index] for index in batch], device)
            with torch.inference_mode(), autocast(device, self.parts.dtype or torch.float32):
                states = self._states(tokens, layout).float().cpu().split(list(layout.sizes))
            return [pool(index, own.numpy()) for index, own in zip(batch, states, strict=True)]

        return in_like_lengths(run, list(map(len, sequences)), device, self.batch_size)

    def _states(self, tokens: torch.Tensor, layout: Layout) -> torch.Tensor:
        assert self.parts.network is not None
        backbone = self.parts.network.backbone
        if self.layer is None:
            return backbone.encode(tokens, layout)
        output = backbone(tokens, layout, trace=True)
        layers = [*output.layers[:-1], output.hidden]  # The last comes after any final norm or projection.
        if not -len(layers) <= self.layer < len(layers):
            raise LmlabError(f"There is no layer {self.layer}. Choose from 0 (the embeddings) to {len(layers) - 1}")
        return layers[self.layer]


def _find(word: str, text: str) -> tuple[int, int]:
    """Where it first stands, in any case, and not as part of a longer word."""
    edges = {edge for span in WordRule(cuts=("punctuation", "clitic", "hyphen", "slash")).spans(text) for edge in span}
    for match in re.finditer(re.escape(word.strip()) or "(?!)", text, re.IGNORECASE):
        if edges.issuperset(match.span()):
            return match.span()
    raise LmlabError(f'"{word}" is not a word of "{text[:80]}". Give one that stands in both texts')
