"""Models that are fitted without autograd. They share data, run folder, bundle and evaluation with the networks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from lmlab.interfaces import Tokenizer
from lmlab.specs import Spec, parse

if TYPE_CHECKING:
    from lmlab.data import TokenStore

# By name, so that using one loads no other.
ESTIMATORS = {"ngram": "lmlab.models.ngram:NgramSpec", "word2vec": "lmlab.models.word2vec:Word2VecSpec"}


@dataclass(frozen=True)
class Job:
    """What to fit to. Of `epochs` and `seconds` at least one is set, and the first to run out ends the job."""

    train: TokenStore
    tokenizer: Tokenizer
    seed: int
    threads: int
    rate: float
    epochs: float | None
    seconds: float | None
    record: Callable[[int, int, float, float], None]  # steps and tokens so far, rate, and mean loss since the last call


class Estimate(Protocol):
    """A fitted model: a `LanguageModel` if its task is clm, and `WordVectors` if it is embed."""

    @property
    def spec(self) -> Estimator: ...

    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def parameters(self) -> int: ...

    def save(self, folder: Path) -> None:
        """Write what `spec.open` reads, apart from the tokenizer."""


class Estimator(Spec, frozen=True):
    """The settings under `model`. Bundles store them, so a field's meaning never changes."""

    kind: str
    task: ClassVar[str]

    def fit(self, job: Job) -> Estimate:
        raise NotImplementedError

    def open(self, folder: Path, tokenizer: Tokenizer) -> Estimate:
        raise NotImplementedError


def parse_estimator(values: Mapping[str, Any]) -> Estimator | None:
    """None if the kind is not an estimator's."""
    name = ESTIMATORS.get(str(values.get("kind")))
    return parse(resolve_name(name), values, "model") if name else None
