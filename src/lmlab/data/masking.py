"""Windows of a corpus, corrupted for masked modelling (Devlin et al., 2019, section 3.1).

Every visit draws afresh (Liu et al., 2019). Of the tokens that are drawn, 80% become the mask token, 10% a random
token, and 10% stay, so that a network can't trust any token that it sees.

Shapes: B sequences, T positions.
"""

import re
from functools import cached_property
from itertools import accumulate
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from lmlab.data.windows import Windows
from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.specs import Spec
from lmlab.text.words import HAN, WordRule

Ids = NDArray[np.int64]

SHARE = 0.15
_MASKED, _REPLACED = 0.8, 0.1
_WORDS = WordRule("segmented", ("punctuation", "hyphen", "slash", "handle"), ())
_SPACED_HAN = re.compile(f"^ (?=[{HAN}])")
_SENTENCE_END = re.compile(r"[.!?。！？\n]$")


class MaskingSpec(Spec, frozen=True):
    share: Annotated[float, msgspec.Meta(gt=0, le=1)] = SHARE
    whole_word: bool = False
    next_sentence: bool = False


class Masked(NamedTuple):
    inputs: Ids  # (B, T)
    targets: Ids  # (B, T): the tokens as they were
    hidden: NDArray[np.bool_]  # (B, T): whether each is to be restored
    segments: Ids | None = None  # (B, T): 1 in the second text
    foreign: Ids | None = None  # (B,): 1 if that comes from another place


class Masker:
    def __init__(self, tokenizer: Tokenizer, spec: MaskingSpec) -> None:
        specials = tokenizer.specials
        if specials.mask is None:
            raise LmlabError("This task needs a mask token, and this tokenizer has none. Choose another")
        self.tokenizer, self.spec, self.frame, self.mask = tokenizer, spec, tokenizer.frame, specials.mask
        self.text = np.ones(tokenizer.size, bool)  # whether each id can stand for text
        special = (specials.bos, specials.eos, specials.unk, specials.mask, *tokenizer.unused)
        self.text[[token for token in special if token is not None]] = False
        self._replacements = np.flatnonzero(self.text)

    def room(self, context: int) -> int:
        """For text, in a sequence of this length."""
        frame = self.frame
        room = context - len(frame.start) - len(frame.end) - self.spec.next_sentence * len(frame.between)
        if room < 2:
            raise LmlabError(f"{context} tokens leave no room for text. Raise model.context")
        return room

    def batch(self, windows: Windows, step: int) -> Masked:
        """A pure function of the tokens, the seed and the step."""
        draw, texts = np.random.default_rng([windows.seed, step]), windows.batch(step)[1]
        if not self.spec.next_sentence:
            return self.corrupt(self.framed(texts), draw)
        places = draw.integers(windows.epoch_tokens, size=len(texts))
        starts = [place + self._cut(text, draw) for place, text in zip(places, windows.read(places)[1], strict=True)]
        foreign, rows, segments = draw.integers(2, size=len(texts)), [], []
        for text, other, swapped in zip(texts, windows.read(starts)[1], foreign, strict=True):
            cut = self._cut(text, draw)
            rows.append(np.r_[text[:cut], self.frame.between, other[:-cut] if swapped else text[cut:]])
            segments.append(len(self.frame.start) + cut + len(self.frame.between))
        masked = self.corrupt(self.framed(np.array(rows, np.int64)), draw)
        second = np.arange(masked.inputs.shape[1]) >= np.array(segments)[:, None]
        return masked._replace(segments=second.astype(np.int64), foreign=foreign)

    def framed(self, texts: Ids) -> Ids:
        start, end = (np.tile(np.array(part, np.int64), (len(texts), 1)) for part in (self.frame.start, self.frame.end))
        return np.concatenate([start, texts, end], 1, dtype=np.int64)

    def corrupt(self, rows: Ids, draw: np.random.Generator) -> Masked:
        """Words, or tokens, are taken in a random order until the share is reached. Each row gives at least one."""
        text, keys = self.text[rows], draw.random(rows.shape)
        if self.spec.whole_word:
            keys = np.take_along_axis(keys, np.array(list(map(self._first_pieces, rows))), 1)
        keys[~text] = np.inf
        wanted = np.maximum(1, (self.spec.share * text.sum(1) + draw.random(len(rows))).astype(np.int64))
        hidden = text & (keys <= np.take_along_axis(np.sort(keys), wanted[:, None] - 1, 1))
        fate = draw.random(rows.shape)
        inputs = np.where(fate < _MASKED, self.mask, draw.choice(self._replacements, rows.shape))
        return Masked(np.where(hidden & (fate < _MASKED + _REPLACED), inputs, rows), rows, hidden)

    def _first_pieces(self, row: Ids) -> Ids:
        """For each token, the place where its word begins. Chinese is cut by jieba."""
        pieces = [self._surfaces[token] for token in row.tolist()]
        starts = {start for start, _ in _WORDS.spans("".join(pieces))}
        ends = accumulate(map(len, pieces))
        begins = [piece[:1].isspace() or end - len(piece) in starts for piece, end in zip(pieces, ends, strict=True)]
        return np.maximum.accumulate(np.arange(len(row)) * begins)

    def _cut(self, text: Ids, draw: np.random.Generator) -> int:
        """After one of its sentences, or anywhere if none ends in it."""
        ends = np.flatnonzero(self.ends_sentence[text[:-1]])
        return 1 + int(draw.choice(ends) if len(ends) else draw.integers(max(1, len(text) - 1)))

    @cached_property
    def _surfaces(self) -> list[str]:
        """Each id as it reads after another token. Part of a character counts as a letter."""
        tokenizer = self.tokenizer
        anchor = next((token for token in tokenizer.encode("a") if self.text[token]), self._replacements[0])
        before = len(tokenizer.decode([anchor]))
        texts = (tokenizer.decode([anchor, token])[before:] if own else "\n" for token, own in enumerate(self.text))
        return [_SPACED_HAN.sub("", text).replace("\ufffd", "x") for text in texts]

    @cached_property
    def ends_sentence(self) -> NDArray[np.bool_]:
        ends = np.array([bool(_SENTENCE_END.search(surface)) for surface in self._surfaces]) & self.text
        ends[self.tokenizer.specials.eos] = True
        return ends
