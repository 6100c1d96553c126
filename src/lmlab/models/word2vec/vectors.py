"""Nearest words, analogies and vectors of texts, from any table with a row for each token.

Words are compared by the cosine of their vectors. "king - man + woman" adds and subtracts vectors of length one
(Mikolov et al., 2013c). A text is the mean of its words. A row of zeros is a token without a vector.

Shapes: V tokens, D features, Q queries.
"""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice

import numpy as np
from numpy.typing import NDArray

from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.models.word2vec.lookup import Lookup, Part

log = logging.getLogger("lmlab")

Floats = NDArray[np.float32]

_SCORES = 1 << 24  # cosines held at a time
# A sign stands between spaces, so that "well-known" and "c++" are words; or it opens a word, as in "king -man".
_SIGN = re.compile(r"(?<!\S)([-+−])(?:\s+|(?=[^\W\d]))(?=\S)")
_TIGHT_SIGN = re.compile(r"(?<=\w)([-+−])(?=\w)")


@dataclass(frozen=True)
class Neighbor:
    word: str
    similarity: float


@dataclass(frozen=True)
class Embedding:
    text: str
    vector: Floats  # (D,), or a row for each of `tokens`
    tokens: list[str] | None = None


class WordVectors:
    """An unknown word is an error if it spoils the only question asked. Among several it is a warning."""

    def __init__(self, table: NDArray[np.floating], tokenizer: Tokenizer) -> None:
        self.table: Floats = np.asarray(table[: tokenizer.size], np.float32)  # (V, D); a model may pad its table
        self.tokenizer = tokenizer
        self.lookup = Lookup.of(tokenizer)

    def neighbors(self, queries: list[str], top: int) -> list[list[Neighbor]]:
        """The nearest words to each word or sum of words, best first, without the query's own."""
        targets, own = np.zeros((len(queries), self.table.shape[1]), np.float32), []
        for target, query in zip(targets, queries, strict=True):
            signs, terms = self._terms(query)
            parts = list(self.lookup.parts(terms))
            unknown = [part.text for term in parts for part in term if part.token is None]
            own.append(
                {*terms, *(self.lookup.word(part.token) for term in parts for part in term if part.token is not None)}
            )
            if unknown or not all(parts):
                _no_answer(_not_known(unknown) if unknown else "The query is empty. Give a word", len(queries))
                continue
            target[:] = np.array(signs) @ unit(np.stack([self._mean(term) for term in parts]))
            if not target.any():
                _no_answer(f'"{query}" comes to a vector of zeros, which has no neighbors. Try others', len(queries))
        return [
            list(islice(self._ranked(scores, skip, top), top)) if target.any() else []
            for target, skip, scores in zip(targets, own, self.cosines(targets), strict=True)
        ]

    def embed(self, texts: list[str], tokens: bool = False) -> list[Embedding]:
        """A vector for each text, or with `tokens` for each word of each text. Zeros where no word is known."""
        parts = list(self.lookup.parts(texts))
        vectors = self._means([[part] for text in parts for part in text] if tokens else parts)
        if empty := np.count_nonzero(~vectors.any(1)):
            cause = "words are not known" if tokens else "texts have no known word"
            log.warning(f"{empty:,} of {len(vectors):,} {cause}, and got vectors of zeros")
        if not tokens:
            return list(map(Embedding, texts, vectors))
        matrices = np.split(vectors, list(accumulate(map(len, parts))))
        return list(map(Embedding, texts, matrices, ([part.text for part in text] for text in parts)))

    def similarity(self, pairs: list[tuple[str, str]]) -> list[float]:
        """The cosine of each pair of texts. NaN where one of them has no known word."""
        texts = [text for pair in pairs for text in pair]
        vectors = unit(self._means(list(self.lookup.parts(texts))))
        if empty := np.flatnonzero(~vectors.any(1)).tolist():
            _no_answer(_not_known([texts[index] for index in empty]), len(pairs))
            vectors[empty] = math.nan
        return np.einsum("qd,qd->q", vectors[::2], vectors[1::2]).clip(-1, 1).tolist()

    def cosines(self, targets: Floats, limit: int | None = None) -> Iterator[Floats]:
        """For each of the targets (Q, D), its cosine with each of the first `limit` tokens; 0 for those without."""
        table, scale = self.table[:limit], self._inverse_lengths[:limit]
        block = max(_SCORES // len(table), 1)
        for start in range(0, len(targets), block):
            scores = unit(targets[start : start + block]) @ table.T
            scores *= scale
            yield from scores

    @cached_property
    def _inverse_lengths(self) -> Floats:
        lengths = _checked(np.sqrt(np.einsum("vd,vd->v", self.table, self.table)))
        return np.reciprocal(np.where(lengths > 0, lengths, np.inf))

    def _terms(self, query: str) -> tuple[list[int], list[str]]:
        """The words of a sum, and their signs. "king-man+woman" is a sum too, unless it is a word."""
        fields = _SIGN.split(query.strip())
        if len(fields) == 1 and "+" in query and [len(parts) for parts in self.lookup.parts(fields)] != [1]:
            fields = _TIGHT_SIGN.split(query)
        fields = fields[1:] if len(fields) > 1 and not fields[0] else ["+", *fields]
        return [1 if sign == "+" else -1 for sign in fields[::2]], [term.strip() for term in fields[1::2]]

    def _ranked(self, scores: Floats, skip: set[str | None], expected: int) -> Iterator[Neighbor]:
        """Words from the nearest on, each once. Only as many tokens are sorted as it takes."""
        skip, wanted = {None, *skip}, 0
        while wanted < len(scores):
            wanted = min(max(8 * wanted, 2 * expected + len(skip)), len(scores))
            best = np.argpartition(scores, -wanted)[-wanted:]
            for token in best[np.lexsort((best, -scores[best]))].tolist():
                if (word := self.lookup.word(token)) not in skip and self._inverse_lengths[token]:
                    skip.add(word)
                    yield Neighbor(str(word), min(float(scores[token]), 1.0))

    def _mean(self, parts: list[Part]) -> Floats:
        ids = [part.token for part in parts if part.token is not None]
        return self.table.take(ids, 0).sum(0) / np.float32(max(len(ids), 1))

    def _means(self, texts: list[list[Part]]) -> Floats:
        vectors = np.empty((len(texts), self.table.shape[1]), np.float32)
        for index, parts in enumerate(texts):
            vectors[index] = self._mean(parts)
        known = (texts[index] for index in np.flatnonzero(vectors.any(1)))
        if skipped := [part.text for parts in known for part in parts if part.token is None]:
            log.warning(f"Words that are not known were left out ({len(skipped):,} in all): {_listed(skipped)}")
        return _checked(vectors)


def unit(vectors: Floats) -> Floats:
    """Each row scaled to length one. Zeros stay zeros."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths != 0)


def _checked(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise LmlabError("The model's vectors hold infinity or NaN, so it is damaged. Copy or train it again")
    return values


def _no_answer(cause: str, questions: int) -> None:
    if questions == 1:
        raise LmlabError(cause)
    log.warning(cause)


def _not_known(words: list[str]) -> str:
    return f"The model has no vector for {_listed(words)}. Check the spelling, or try a more common word"


def _listed(words: list[str]) -> str:
    distinct = list(dict.fromkeys(words))
    return ", ".join(f'"{word}"' for word in distinct[:5]) + (f" and {len(distinct) - 5:,} more" * (len(distinct) > 5))
