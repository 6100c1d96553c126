"""How T5, BART and UL2 turn plain text into a source and a target. With "a b c d e f" as the text:

    spans      (Raffel et al., 2020)   a <1> d e <2>     ->  <1> b c <2> f
    infilling  (Lewis et al., 2020)    a <mask> d e f    ->  a b c d e f, with the source's sentences shuffled
    mixture    (Tay et al., 2023)      [R] a <1> d e f   ->  <1> b c

A mixture draws one of seven denoisers for each text, and a token names its mode: R for short and few spans, S for the
rest of the text, X for long or many spans.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.random import Generator

from lmlab.data.masking import Ids, Masker, MaskingSpec
from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.specs import Spec

Kind = Literal["spans", "infilling", "mixture"]

SENTINELS, MODES = 100, "RSX"
_USUAL = {"spans": (0.15, 3.0), "infilling": (0.3, 3.0)}  # the share that is hidden, and a span's mean length
_MIXTURE = [
    ("R", 0.15, 3),
    ("R", 0.15, 8),
    ("S", 0.25, 0),
    ("X", 0.5, 3),
    ("X", 0.5, 8),
    ("X", 0.15, 64),
    ("X", 0.5, 64),
]


class NoiseSpec(Spec, frozen=True):
    kind: Kind | None = None
    share: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    span: Annotated[float, msgspec.Meta(ge=1, le=1e6)] | None = None


class Noise:
    def __init__(self, spec: NoiseSpec, tokenizer: Tokenizer, sentinels: Sequence[int], modes: Sequence[int]) -> None:
        if spec.kind == "mixture" and (spec.share or spec.span):
            raise LmlabError("UL2's denoisers have their own shares and spans. Leave out noise.share and noise.span")
        self.kind, self.sentinels, self.modes = spec.kind, np.array(sentinels, np.int64), modes
        share, span = _USUAL.get(str(spec.kind), (0.0, 0.0))
        self.share, self.span = spec.share or share, spec.span or span
        self.masker = Masker(tokenizer, MaskingSpec()) if spec.kind == "infilling" else None

    def __call__(self, text: Ids, draw: Generator) -> tuple[Ids, Ids]:
        """The source, which is at most one token longer than the text, and the target."""
        if self.masker:
            return self._infilling(text, self.masker, draw), text
        if self.kind == "spans":
            return self._spans(text, self.share, self.span, draw)
        mode, share, span = _MIXTURE[draw.integers(len(_MIXTURE))]
        if mode == "S":
            cut = len(text) - 1 - draw.integers(max(1, round(2 * share * len(text))))
            source, target = np.r_[text[:cut], self.sentinels[:1]], np.r_[self.sentinels[:1], text[cut:]]
        else:
            source, target = self._spans(text, share, span, draw)
        return np.r_[self.modes[MODES.index(mode)], source], target

    def _spans(self, text: Ids, share: float, span: float, draw: Generator) -> tuple[Ids, Ids]:
        hidden = max(1, round(share * len(text)))
        count = min(max(1, round(hidden / span)), len(text) - hidden + 1, len(self.sentinels))
        firsts = np.r_[0, 1 + np.sort(draw.choice(hidden - 1, count - 1, replace=False))]
        kept, taken, gaps = _take(text, np.diff(firsts, append=hidden), draw)
        return np.insert(kept, gaps, self.sentinels[:count]), np.insert(taken, firsts, self.sentinels[:count])

    def _infilling(self, text: Ids, masker: Masker, draw: Generator) -> Ids:
        """A span may be empty, so that a mask does not tell how much is missing, or whether anything is."""
        sentences = np.split(text, 1 + np.flatnonzero(masker.ends_sentence[text[:-1]]))
        shuffled = np.concatenate([sentences[index] for index in draw.permutation(len(sentences))])
        hidden = max(1, round(self.share * len(text)))
        ends = draw.poisson(self.span, hidden).cumsum()
        lengths = np.diff(ends[ends < hidden][: min(hidden - 1, len(text) - hidden)], prepend=0, append=hidden)
        kept, _, gaps = _take(shuffled, lengths, draw)
        return np.insert(kept, gaps, masker.mask)


def _take(text: Ids, lengths: Ids, draw: Generator) -> tuple[Ids, Ids, Ids]:
    """Remove spans of these lengths, which never touch, from anywhere. Gives the rest, them, and their places in it."""
    gaps = np.sort(draw.choice(len(text) - lengths.sum() + 1, len(lengths), replace=False))
    taken = gaps.repeat(lengths) + np.arange(lengths.sum())
    return np.delete(text, taken), text[taken], gaps
