"""The n-gram model as a LanguageModel, and its files in a bundle: one array an order, mapped and not read.

Shapes: B sequences, V vocabulary entries.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from lmlab.errors import LmlabError
from lmlab.interfaces import Specials, Tokenizer
from lmlab.models.ngram.counting import Tokens
from lmlab.models.ngram.tables import ABSENT, Floats, Slots, Tables
from lmlab.text.hash_table import Rows, map_rows, stamp

if TYPE_CHECKING:
    from torch import Tensor

    from lmlab.models.ngram import NgramSpec

INDEX_FILE = "ngrams.json"
# As a logit this is a probability of exactly 0. But where decoding allows only tokens that MLE rules out, as when it
# completes a prompt's last piece, they are still ranked, by the shorter contexts.
_LEAST_LOGIT = -1000.0


class _Index(msgspec.Struct):
    """What ties the files of a bundle together."""

    sizes: list[int]  # n-grams by order
    stamps: list[int]
    tokenizer: int


@dataclass(frozen=True)
class History:
    contexts: Slots  # (B, order - 1), as in `Tables.advance`

    def select(self, rows: Tensor) -> Self:
        return type(self)(self.contexts[rows.tolist()])


class NgramModel:
    def __init__(self, spec: NgramSpec, tokenizer: Tokenizer, rows: Sequence[Rows], sizes: list[int]) -> None:
        self.spec, self.tokenizer, self.sizes = spec, tokenizer, sizes
        self.parameters = sum(sizes) + sum(sizes[:-1])  # probabilities and back-offs
        self._rows = rows

    @cached_property
    def tables(self) -> Tables:
        return Tables(self._rows, nested=self.spec.smoothing is not None)

    def score(self, sequences: Sequence[Tokens]) -> list[Floats]:
        if not sequences:
            return []
        tokens = np.concatenate(sequences) if len(sequences) > 1 else np.asarray(sequences[0])
        bounds = np.cumsum([0, *map(len, sequences)])
        fresh = np.zeros(len(tokens) + 1, bool)
        fresh[bounds] = True
        scores = self.tables.score(one_boundary(tokens, self.tokenizer.specials), fresh[:-1])
        return [scores[start + 1 : stop] for start, stop in pairwise(bounds.tolist())]

    def start(self, prompts: Sequence[Sequence[int]]) -> tuple[Tensor, History]:
        width = self.spec.order - 1
        ends = np.array([[*[ABSENT] * width, *prompt][len(prompt) :] for prompt in prompts], np.int64)
        contexts = np.full_like(ends, ABSENT)
        for words in one_boundary(ends, self.tokenizer.specials).T:
            contexts = self.tables.advance(contexts, words)
        return self._predict(contexts)

    def step(self, tokens: Tensor, state: Any) -> tuple[Tensor, History]:
        words = one_boundary(tokens.cpu().numpy(), self.tokenizer.specials)
        return self._predict(self.tables.advance(state.contexts, words))

    def _predict(self, contexts: Slots) -> tuple[Tensor, History]:
        import torch

        logits = np.stack([self.tables.distribution(row, _LEAST_LOGIT) for row in contexts])
        np.nan_to_num(logits, copy=False, neginf=_LEAST_LOGIT * self.spec.order)
        logits[:, list(self.tokenizer.unused)] = -np.inf
        return torch.from_numpy(logits), History(contexts)

    def save(self, folder: Path) -> None:
        stamps = []
        for n in range(1, self.spec.order + 1):
            rows = self._rows[n - 1]
            np.save(_file(folder, n), rows)
            stamps.append(stamp(rows))
        (folder / INDEX_FILE).write_bytes(msgspec.json.encode(_Index(self.sizes, stamps, _reading(self.tokenizer))))

    @classmethod
    def open(cls, spec: NgramSpec, folder: Path, tokenizer: Tokenizer) -> Self:
        try:
            index = msgspec.json.decode((folder / INDEX_FILE).read_bytes(), type=_Index)
            if not len(index.sizes) == len(index.stamps) == spec.order:
                raise ValueError(f"{INDEX_FILE} does not describe a model of order {spec.order}")
            rows = [map_rows(_file(folder, n), expected) for n, expected in enumerate(index.stamps, 1)]
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise LmlabError(
                f"The n-grams in {folder} are missing or damaged ({error}). Copy the model again"
            ) from None
        if (tokenizer.size, _reading(tokenizer)) != (len(rows[0]), index.tokenizer):
            raise LmlabError(f"The tokenizer in {folder} is not that of its n-grams. Copy the model again")
        return cls(spec, tokenizer, rows, index.sizes)


def one_boundary(tokens: Tokens, specials: Specials) -> Tokens:
    """Hugging Face tokenizers may have a start token of their own. Here it is the end token, as in lmlab's."""
    return tokens if specials.bos == specials.eos else np.where(tokens == specials.bos, specials.eos, tokens)


def _file(folder: Path, n: int) -> Path:
    return folder / f"{n}-grams.npy"


def _reading(tokenizer: Tokenizer) -> int:
    """A checksum of some of the vocabulary."""
    tokens = np.linspace(0, tokenizer.size - 1, 1024, dtype=int).tolist()
    return zlib.crc32("\0".join(map(tokenizer.piece, tokens)).encode())
