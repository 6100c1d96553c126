"""Use a trained model from Python. The commands are thin calls of these verbs.

Each verb takes one text and gives one result, or takes a list and gives a list in the same order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from lmlab.bundles.loading import Parts, open_model
from lmlab.decoding.settings import Settings
from lmlab.errors import LmlabError
from lmlab.interfaces import LanguageModel, Tokenizer

# The command line reads its defaults from this module, so numpy and torch wait for the verb that needs them.
if TYPE_CHECKING:
    from lmlab.decoding.generator import Generator
    from lmlab.evaluation.scoring import Score, Scorer, Scores
    from lmlab.models.word2vec.vectors import Embedding, Neighbor, WordVectors

Unit = Literal["line", "document"]
ExportFormat = Literal["arpa", "word2vec", "bundle"]

AUTO = "auto"
DEFAULT_TOP = 10


@dataclass(frozen=True)
class Generation:
    prompt: str
    text: str  # the continuation alone


@dataclass(frozen=True)
class Prediction:
    token: str
    probability: float


def load(source: str | Path, *, device: str = AUTO, precision: str = AUTO, batch_size: int | None = None) -> Model:
    """Open a run folder, a bundle, an ARPA file, or a word2vec or GloVe file."""
    if batch_size is not None:
        _positive("batch-size", batch_size)
    return Model(**vars(open_model(Path(source).expanduser(), device, precision, batch_size)), batch_size=batch_size)


class Model:
    def __init__(
        self, language_model: LanguageModel | None, tokenizer: Tokenizer, batch_size: int | None = None, **parts: Any
    ) -> None:
        self.parts = Parts(tokenizer, language_model, **parts)
        self.tokenizer = tokenizer
        self.batch_size = batch_size
        self.unit = self.parts.unit or tokenizer.unit

    @property
    def language_model(self) -> LanguageModel:
        if self.parts.language_model is None:
            raise LmlabError("Word vectors give no probabilities. Use neighbors, embed or similarity on this model")
        return self.parts.language_model

    @cached_property
    def vectors(self) -> WordVectors:
        """Word vectors, or a network's embedding table."""
        if self.parts.vectors is None:
            raise LmlabError("An n-gram model has no vectors. Use generate, score or next on it")
        return self.parts.vectors()

    @overload
    def generate(self, prompts: str = ..., **settings: Any) -> Generation: ...
    @overload
    def generate(self, prompts: list[str], **settings: Any) -> list[Generation]: ...
    def generate(self, prompts: str | list[str] = "", **settings: Any) -> Generation | list[Generation]:
        """Continue each prompt.

        The settings are max_tokens, temperature, top_k, top_p, repetition_penalty, beams, stop and seed.
        """
        texts = _listed(prompts)
        results = list(map(Generation, texts, self._generator.generate(texts, Settings(**settings))))
        return results[0] if isinstance(prompts, str) else results

    def stream(self, prompt: str = "", **settings: Any) -> Iterator[str]:
        """The text of `generate`, part by part as it is made."""
        return self._generator.stream(prompt, Settings(**settings))

    @overload
    def next(self, contexts: str = ..., *, top: int = ...) -> list[Prediction]: ...
    @overload
    def next(self, contexts: list[str], *, top: int = ...) -> list[list[Prediction]]: ...
    def next(
        self, contexts: str | list[str] = "", *, top: int = DEFAULT_TOP
    ) -> list[Prediction] | list[list[Prediction]]:
        """The likeliest tokens to follow each context, best first."""
        results = [
            [Prediction(self.tokenizer.piece(token), probability) for token, probability in best]
            for best in self._generator.next(_listed(contexts), _positive("top", top))
        ]
        return results[0] if isinstance(contexts, str) else results

    @overload
    def score(self, texts: str, *, unit: Unit | None = ..., **options: bool) -> Score: ...
    @overload
    def score(self, texts: list[str], *, unit: Unit | None = ..., **options: bool) -> list[Score]: ...
    def score(self, texts: str | list[str], *, unit: Unit | None = None, **options: bool) -> Score | list[Score]:
        """Score each text on its own. `unit` is what an end token closes; by default as in training.

        The options are bos=False and eos=False, to leave out the start and end tokens, and tokens=True, to list each
        token's log-probability.
        """
        results = list(self.score_columns(_listed(texts), unit=unit, **options))
        return results[0] if isinstance(texts, str) else results

    def score_columns(self, texts: list[str], *, unit: Unit | None = None, **options: bool) -> Scores:
        """`score` for very many texts: each measure of the result's `totals` is an array."""
        scorer = self._scorer(unit, options)
        if scorer.unit == "document" or not any("\n" in text for text in texts):
            return scorer.score(texts, range(len(texts)))
        lines = list(map(split_lines, texts))
        return scorer.score(chain.from_iterable(lines), list(accumulate(map(len, lines[:-1]), initial=0)))

    def score_file(
        self,
        path: str | Path,
        *,
        unit: Unit | None = None,
        column: str | None = None,
        encoding: str | None = None,
        format: str | None = None,
        **options: bool,
    ) -> Score:
        """Score a file as a run scores its test split: all records in one sequence. Takes the options of `score`."""
        from lmlab.data import read_texts

        scorer = self._scorer(unit, options)
        records = read_texts(Path(path), unit=scorer.unit, text=column, encoding=encoding, format=format, in_runs=True)
        [score] = scorer.score(records, [0])
        if not score.bytes:
            raise LmlabError(f"{path} holds no text to score. Check that it is the right file")
        return score

    @overload
    def neighbors(self, queries: str, *, top: int = ...) -> list[Neighbor]: ...
    @overload
    def neighbors(self, queries: list[str], *, top: int = ...) -> list[list[Neighbor]]: ...
    def neighbors(self, queries: str | list[str], *, top: int = DEFAULT_TOP) -> list[Neighbor] | list[list[Neighbor]]:
        """The words nearest to a word, or to a sum such as "king - man + woman". Its own words are left out."""
        results = self.vectors.neighbors(_listed(queries), _positive("top", top))
        return results[0] if isinstance(queries, str) else results

    @overload
    def embed(self, texts: str, *, tokens: bool = ...) -> Embedding: ...
    @overload
    def embed(self, texts: list[str], *, tokens: bool = ...) -> list[Embedding]: ...
    def embed(self, texts: str | list[str], *, tokens: bool = False) -> Embedding | list[Embedding]:
        """The mean of a text's word vectors, or with `tokens` each of them."""
        results = self._text_vectors().embed(_listed(texts), tokens)
        return results[0] if isinstance(texts, str) else results

    @overload
    def similarity(self, one: str, other: str) -> float: ...
    @overload
    def similarity(self, one: list[str], other: list[str]) -> list[float]: ...
    def similarity(self, one: str | list[str], other: str | list[str]) -> float | list[float]:
        """The cosine of two texts' vectors, or of each pair from two lists."""
        ones, others = _listed(one), _listed(other)
        if len(ones) != len(others):
            raise LmlabError(f"similarity compares texts in pairs, but got {len(ones)} and {len(others)}")
        results = self._text_vectors().similarity(list(zip(ones, others, strict=True)))
        return results[0] if isinstance(one, str) else results

    def export(self, path: str | Path, format: ExportFormat, *, pieces: bool = False) -> None:
        """Write the model for other programs, or as a bundle, which opens at once. Nothing is overwritten.

        A name that ends in .gz or the like is compressed, and word vectors whose name has .bin are binary. `pieces`
        allows an ARPA file whose "words" are subword pieces or characters.
        """
        from lmlab.bundles.export import export

        export(self.parts, Path(path).expanduser(), format, pieces)

    def _text_vectors(self) -> WordVectors:
        if self.parts.language_model is not None:
            raise LmlabError("embed and similarity need word vectors: a word2vec run, or a word2vec or GloVe file")
        return self.vectors

    def _scorer(self, unit: Unit | None, options: dict[str, bool]) -> Scorer:
        from lmlab.evaluation.scoring import Scorer

        if unit not in (None, "line", "document"):
            raise LmlabError(f'unit: "{unit}" is not known. Choose from line, document')
        return Scorer(self.language_model, self.tokenizer, unit or self.unit, **options)

    @cached_property
    def _generator(self) -> Generator:
        from lmlab.decoding.generator import Generator

        return Generator(self.language_model, self.tokenizer, self.batch_size)


def split_lines(text: str) -> list[str]:
    """Only a newline ends a line, as in files. The empty text is one empty line."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _positive(name: str, value: int) -> int:
    if value < 1:
        raise LmlabError(f"{name} is {value}, but must be at least 1")
    return value


def _listed(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
