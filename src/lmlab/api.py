"""Use a trained model from Python. The commands are thin calls of these verbs.

Each verb takes one text and gives one result, or takes a list and gives a list in the same order.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from lmlab.bundles.manifest import find_bundle
from lmlab.decoding.settings import Settings
from lmlab.errors import LmlabError
from lmlab.interfaces import LanguageModel, Tokenizer

# The command line reads its defaults from this module, so numpy and torch wait for the verb that needs them.
if TYPE_CHECKING:
    from lmlab.decoding.generator import Generator
    from lmlab.evaluation.scoring import Score, Scorer

Unit = Literal["line", "document"]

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
    """Open a run folder or a bundle."""
    if batch_size is not None and batch_size < 1:
        raise LmlabError(f"batch-size is {batch_size}, but must be at least 1")
    folder, manifest = find_bundle(Path(source).expanduser())
    from lmlab.bundles.neural import load_language_model

    language_model, tokenizer = load_language_model(folder, manifest, device, precision, batch_size)
    return Model(language_model, tokenizer, batch_size, manifest.unit)


class Model:
    def __init__(
        self,
        language_model: LanguageModel,
        tokenizer: Tokenizer,
        batch_size: int | None = None,
        unit: str | None = None,
    ) -> None:
        self.language_model = language_model
        self.tokenizer = tokenizer
        self.batch_size = batch_size
        self.unit = unit or tokenizer.unit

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
        if top < 1:
            raise LmlabError(f"top is {top}, but must be at least 1")
        results = [
            [Prediction(self.tokenizer.piece(token), probability) for token, probability in best]
            for best in self._generator.next(_listed(contexts), top)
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
        scorer = self._scorer(unit, options)
        results = scorer.score(split_lines(text) if scorer.unit == "line" else [text] for text in _listed(texts))
        return results[0] if isinstance(texts, str) else results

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
        [score] = scorer.score(
            [read_texts(Path(path), unit=scorer.unit, text=column, encoding=encoding, format=format)]
        )
        if not score.bytes:
            raise LmlabError(f"{path} holds no text to score. Check that it is the right file")
        return score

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


def _listed(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
