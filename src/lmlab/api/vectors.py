"""The verbs that give or compare vectors: neighbors, embed and similarity."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, overload

from lmlab.api.base import DEFAULT_TOP, Loaded, listed, log, positive
from lmlab.errors import LmlabError

if TYPE_CHECKING:
    from lmlab.api.contextual import ContextualVectors
    from lmlab.models.word2vec.vectors import Embedding, Neighbor, WordVectors


class VectorVerbs(Loaded):
    @cached_property
    def vectors(self) -> WordVectors:
        """Word vectors, or a network's embedding table."""
        self.require("neighbors")
        assert self.parts.vectors is not None
        return self.parts.vectors()

    @overload
    def neighbors(self, queries: str, *, top: int = ...) -> list[Neighbor]: ...
    @overload
    def neighbors(self, queries: list[str], *, top: int = ...) -> list[list[Neighbor]]: ...
    def neighbors(self, queries: str | list[str], *, top: int = DEFAULT_TOP) -> list[Neighbor] | list[list[Neighbor]]:
        """The words nearest to a word, or to a sum such as "king - man + woman". Its own words are left out."""
        results = self.vectors.neighbors(listed(queries), positive("top", top))
        return results[0] if isinstance(queries, str) else results

    @overload
    def embed(self, texts: str, *, tokens: bool = ..., layer: int | None = ...) -> Embedding: ...
    @overload
    def embed(self, texts: list[str], *, tokens: bool = ..., layer: int | None = ...) -> list[Embedding]: ...
    def embed(
        self, texts: str | list[str], *, tokens: bool = False, layer: int | None = None
    ) -> Embedding | list[Embedding]:
        """The mean of a text's word vectors or of a network's states, or with `tokens` a vector for each word.

        A network's `layer` is the last unless given: 0 is the embeddings, and -2 the last but one.
        """
        results = self._text_vectors("embed", layer, None).embed(listed(texts), tokens)
        return results[0] if isinstance(texts, str) else results

    @overload
    def similarity(self, one: str, other: str, *, word: str | None = ..., layer: int | None = ...) -> float: ...
    @overload
    def similarity(
        self, one: list[str], other: list[str], *, word: str | None = ..., layer: int | None = ...
    ) -> list[float]: ...
    def similarity(
        self, one: str | list[str], other: str | list[str], *, word: str | None = None, layer: int | None = None
    ) -> float | list[float]:
        """The cosine of two texts' vectors, or of each pair from two lists; with `word`, of that word in each text."""
        ones, others = listed(one), listed(other)
        if len(ones) != len(others):
            raise LmlabError(f"similarity compares texts in pairs, but got {len(ones)} and {len(others)}")
        if self.parts.predictor and self.parts.predictor.spec.task == "similarity" and word is None:
            log.info("This is the cosine of two vectors. For the score that the model was trained to give, use predict")
        results = self._text_vectors("similarity", layer, word).similarity(list(zip(ones, others, strict=True)))
        return results[0] if isinstance(one, str) else results

    def _text_vectors(self, verb: str, layer: int | None, word: str | None) -> WordVectors | ContextualVectors:
        self.require(verb)
        if self.parts.network is not None:
            from lmlab.api.contextual import ContextualVectors

            return ContextualVectors(self.parts, self.batch_size, layer, word)
        if layer is not None or word is not None:
            raise LmlabError("Word vectors have no layers, and are the same in every context. Leave out word and layer")
        return self.vectors
