"""The verbs of a language model: generate, next, fill and score."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import accumulate, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from lmlab.api.base import DEFAULT_TOP, Loaded, listed, positive, tell, with_masks
from lmlab.decoding.settings import Settings
from lmlab.errors import LmlabError
from lmlab.interfaces import LanguageModel

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from lmlab.decoding.generator import Generator
    from lmlab.evaluation.scoring import PseudoScore, Score, Scorer, Scores

Unit = Literal["line", "document"]


@dataclass(frozen=True)
class Generation:
    prompt: str
    text: str  # the continuation alone


@dataclass(frozen=True)
class Prediction:
    token: str
    probability: float


@dataclass(frozen=True)
class Filling(Prediction):
    mask: int  # which of the text's masks, from 0


class LanguageVerbs(Loaded):
    @property
    def language_model(self) -> LanguageModel:
        self.require("generate")
        assert self.parts.language_model is not None
        return self.parts.language_model

    @overload
    def generate(self, prompts: str = ..., **settings: Any) -> Generation: ...
    @overload
    def generate(self, prompts: list[str], **settings: Any) -> list[Generation]: ...
    def generate(self, prompts: str | list[str] = "", **settings: Any) -> Generation | list[Generation]:
        """Continue each prompt.

        The settings are max_tokens, temperature, top_k, top_p, repetition_penalty, no_repeat, beams, length_penalty,
        stop and seed.
        """
        texts = listed(prompts)
        results = list(map(Generation, texts, self._generator("generate").generate(texts, Settings(**settings))))
        return results[0] if isinstance(prompts, str) else results

    def stream(self, prompt: str = "", **settings: Any) -> Iterator[str]:
        """The text of `generate`, part by part as it is made."""
        return self._generator("generate").stream(prompt, Settings(**settings))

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
            for best in self._generator("next").next(listed(contexts), positive("top", top))
        ]
        return results[0] if isinstance(contexts, str) else results

    @overload
    def fill(self, texts: str, *, top: int = ...) -> list[Filling]: ...
    @overload
    def fill(self, texts: list[str], *, top: int = ...) -> list[list[Filling]]: ...
    def fill(self, texts: str | list[str], *, top: int = DEFAULT_TOP) -> list[Filling] | list[list[Filling]]:
        """The likeliest tokens for each [MASK] or <mask> in each text: mask by mask, and for each the best first."""
        self.require("fill")
        model, tokenizer = self.parts.masked, self.tokenizer
        assert model is not None
        sequences = []
        for text in listed(texts):
            sequences.append(with_masks(tokenizer, text, model.masker.mask))
            if model.masker.mask not in sequences[-1]:
                raise LmlabError(f'"{text[:60]}" has nothing to fill. Write [MASK] in place of a token')
        results = [
            [
                Filling(piece.lstrip(" ") or piece, probability, mask)
                for mask, best in enumerate(masks)
                for token, probability in best
                for piece in [tokenizer.piece(token)]
            ]
            for masks in model.best(sequences, positive("top", top))
        ]
        return results[0] if isinstance(texts, str) else results

    @overload
    def score(self, texts: str, *, unit: Unit | None = ..., **options: bool) -> Score | PseudoScore: ...
    @overload
    def score(self, texts: list[str], *, unit: Unit | None = ..., **options: bool) -> list[Score | PseudoScore]: ...
    def score(
        self, texts: str | list[str], *, unit: Unit | None = None, **options: bool
    ) -> Score | PseudoScore | list[Score | PseudoScore]:
        """Score each text on its own. `unit` is what an end token closes; by default as in training.

        The options are bos=False and eos=False, to leave out the start and end tokens, and tokens=True, to list each
        token's log-probability. A masked model gives pseudo-likelihoods, by default of each line apart.
        """
        results = list(self.score_columns(listed(texts), unit=unit, **options))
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
        sheet: str | int | None = None,
        **options: bool,
    ) -> Score | PseudoScore:
        """Score a file as a run scores its test split: all records in one sequence. Takes the options of `score`."""
        scorer = self._scorer(unit, options)
        [score] = scorer.score(_records(path, scorer.unit, column, encoding=encoding, format=format, sheet=sheet), [0])
        _check_filled(path, getattr(score, "bytes", score.tokens))
        return score

    def evaluate_tasks(
        self,
        tasks: str | Path | Sequence[str | Path],
        *,
        shots: int | None = None,
        limit: int | None = None,
        encoding: str | None = None,
        format: str | None = None,
        sheet: str | int | None = None,
    ) -> dict[str, dict[str, float]]:
        """The figures of each exam: a task of lm-evaluation-harness, or a file. `limit` asks only so many questions."""
        model, names = self.language_model, [str(tasks)] if isinstance(tasks, str | Path) else list(map(str, tasks))
        if (shots or 0) < 0:
            raise LmlabError(f"shots is {shots}, but can't be negative")
        if not find_spec("lm_eval"):
            raise LmlabError('Few-shot exams need lm-evaluation-harness. In a checkout, run pip install ".[eval]"')
        from lmlab.evaluation.exams import sit_exams
        from lmlab.evaluation.harness import Adapter

        adapter, limit = (
            Adapter(model, self.tokenizer, self.batch_size),
            limit if limit is None else positive("limit", limit),
        )
        found = sit_exams(
            adapter, list(dict.fromkeys(names)), shots, limit, {"encoding": encoding, "format": format, "sheet": sheet}
        )
        tell(adapter.notes)
        return found

    def _measure_file(self, path: Path, column: str | None, reading: dict[str, Any]) -> dict[str, float]:
        """What a run reports for a split."""
        if self.parts.language_model:
            return cast("Score", self.score_file(path, column=column, **reading)).metrics()
        from lmlab.evaluation.scoring import encode_records

        encoded = encode_records(_records(path, self.unit, column, **reading), self.tokenizer, self.unit)
        _check_filled(path, encoded.tokens.sum())
        return self.restoration(encoded.ids[1:])

    def restoration(self, tokens: NDArray[np.integer]) -> dict[str, float]:
        """How well a masked or denoising model restores these tokens."""
        if self.parts.masked:
            return self.parts.masked.evaluate(tokens)
        from lmlab.objectives.denoiser import evaluate_denoising

        assert self.parts.translator
        return evaluate_denoising(self.parts.translator, tokens)

    def _scorer(self, unit: Unit | None, options: dict[str, bool]) -> Scorer:
        from lmlab.evaluation.scoring import Scorer

        if unit not in (None, "line", "document"):
            raise LmlabError(f'unit: "{unit}" is not known. Choose from line, document')
        self.require("score")
        if self.parts.masked is None:
            return Scorer(self.language_model, self.tokenizer, unit or self.unit, **options)
        if not options.get("bos", True):
            raise LmlabError("A masked model reads every text between its start and end tokens. Leave out --no-bos")
        return Scorer(self.parts.masked, self.tokenizer, unit or "line", **options | {"eos": False, "pseudo": True})

    def _generator(self, verb: str) -> Generator:
        self.require(verb)
        return self._decoder

    @cached_property
    def _decoder(self) -> Generator:
        from lmlab.decoding.generator import Generator

        return Generator(self.language_model, self.tokenizer, self.batch_size)


def _records(path: str | Path, unit: str, column: str | None, **reading: Any) -> Iterable[str]:
    from lmlab.data import read_texts

    return read_texts(Path(path), unit=unit, text=column, in_runs=True, **reading)


def _check_filled(path: str | Path, size: int) -> None:
    if not size:
        raise LmlabError(f"{path} holds no text to score. Check that it is the right file")


def split_lines(text: str) -> list[str]:
    """Only a newline ends a line, as in files. The empty text is one empty line."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")
