"""What word2vec leaves to counts and to chance (Mikolov et al., 2013b, sections 2.2 and 2.3)."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lmlab.data import TokenStore
from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.models.word2vec.lookup import special_ids
from lmlab.models.word2vec.spec import Word2VecSpec
from lmlab.text.base import SPECIAL_NAMES
from lmlab.text.vocabulary import ListTokenizer

Words = NDArray[np.int32]  # rows of the tables
Tokens = NDArray[np.unsignedinteger]

END = -1  # stands among the words for an end token, which no window crosses

_SPAN = 512  # tokens that are read in their own order
_GOLDEN = (math.sqrt(5) - 1) / 2
_SAMPLE = 1e-4
_DECK, _DECK_PER_WORD = 1 << 21, 32  # the least length of the noise deck: even the rarest words should be in it


class Sampler:
    def __init__(
        self, spec: Word2VecSpec, store: TokenStore, tokenizer: Tokenizer, generator: np.random.Generator
    ) -> None:
        self.window = spec.window
        counts = store.counts(tokenizer.size)
        counts[special_ids(tokenizer)] = 0
        kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= spec.min_count)]
        if len(kept) < 2:
            raise LmlabError(
                f"model.min_count={spec.min_count} leaves {len(kept)} of the corpus's {np.count_nonzero(counts):,} "
                f"distinct words, and word2vec needs at least 2. Give more text{', or lower it' * (spec.min_count > 1)}"
            )
        self.tokenizer, self.rows = _narrow(tokenizer, kept)
        self._end = np.array([tokenizer.specials.eos], store.dtype)
        self._word = np.full(tokenizer.size, END, np.int32)
        self._word[kept] = self.rows
        self._chance = np.zeros(tokenizer.size, np.float32)
        self._chance[kept] = keep_chance(counts[kept], spec.sample)
        self._chance[[tokenizer.specials.bos, tokenizer.specials.eos]] = 1
        length = max(_DECK, _DECK_PER_WORD * len(kept), 2 * spec.negatives)
        self.noise = noise_deck(self.rows, counts[kept] ** spec.noise_power, length, generator)

    def draw(self, spans: list[Tokens], generator: np.random.Generator) -> tuple[Words, NDArray[np.int32]]:
        """The words that subsampling leaves, and how far each one's window reaches.

        Words go before the windows are laid, which so span more text. A reach drawn from 1 to `window` makes near words
        count for more than far ones.
        """
        tokens = np.concatenate([self._end, *(part for span in spans for part in (span, self._end))])
        words = self._word.take(tokens.compress(generator.random(len(tokens), np.float32) < self._chance.take(tokens)))
        return words, generator.integers(1, min(self.window, len(words)), len(words), np.int32, endpoint=True)


def shuffled_spans(tokens: Tokens, generator: np.random.Generator) -> Iterator[Tokens]:
    """Every token once, in spans that are cut in new places each time.

    A long stay on one topic bends the vectors towards it. A stride with no factor in common with the number of spans
    visits them all, and keeps no list of them. At the golden section it spreads its visits most evenly.
    """
    spans, shift = len(tokens) // _SPAN + 2, int(generator.integers(_SPAN))
    stride = next(n for n in count(round(spans * _GOLDEN)) if math.gcd(n, spans) == 1)
    first = int(generator.integers(spans))
    starts = ((first + index * stride) % spans * _SPAN - shift for index in range(spans))
    return (tokens[max(start, 0) : start + _SPAN] for start in starts)


def keep_chance(counts: NDArray[np.int64], sample: float | Literal["auto"]) -> NDArray[np.float64]:
    """Frequent words say little, so most of their occurrences go. The formula is the program's, not the paper's."""
    if sample == "auto":  # Among few words, all have a large share, and none should go for that.
        sample = max(_SAMPLE, 1 / len(counts))
    if not sample:
        return np.ones(len(counts))
    ratio = sample * counts.sum() / counts
    return np.minimum(np.sqrt(ratio) + ratio, 1)


def noise_deck(words: Words, weights: NDArray[np.floating], length: int, generator: np.random.Generator) -> Words:
    """The words in proportion to their weights, shuffled. To deal from it is to sample, with the next draws known."""
    ends = np.rint(np.cumsum(weights) * (length / weights.sum())).astype(np.int64)
    deck = np.repeat(words, np.diff(ends, prepend=0))
    generator.shuffle(deck)
    return deck


def _narrow(tokenizer: Tokenizer, kept: NDArray[np.intp]) -> tuple[Tokenizer, Words]:
    """A tokenizer of the kept words alone, and their ids in it. Subword pieces depend on each other, so all stay."""
    if not isinstance(tokenizer, ListTokenizer):
        return tokenizer, kept.astype(np.int32)
    narrow = type(tokenizer)([tokenizer.piece(token) for token in kept.tolist()])
    return narrow, np.arange(len(SPECIAL_NAMES), narrow.size, dtype=np.int32)
