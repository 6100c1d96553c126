"""What a user can ask of generation. The command line reads its defaults here, so this module imports nothing heavy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lmlab.errors import LmlabError

# Below this, sampling can't be told from greedy search, and dividing by it can overflow.
COLDEST = 1e-6
_STEEPEST = 10  # length penalty


@dataclass(frozen=True)
class Settings:
    """By default, sample from the very distribution that `score` scores."""

    max_tokens: int = 100
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float = 1.0
    no_repeat: int = 0
    beams: int | None = None
    length_penalty: float = 0.0
    stop: str | Sequence[str] = ()
    seed: int | None = None

    def __post_init__(self) -> None:
        _check_counts(1, max_tokens=self.max_tokens, top_k=self.top_k, beams=self.beams)
        _check_search(self.no_repeat, self.length_penalty)
        if self.length_penalty and not self.beams:
            raise LmlabError("length-penalty ranks the texts of a beam search. Give beams too")
        if self.temperature is not None and not 0 <= self.temperature < math.inf:
            raise LmlabError(f"temperature is {self.temperature:g}, but must be a positive number, or 0 for greedy")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise LmlabError(f"top-p is {self.top_p:g}, but must be above 0 and at most 1")
        if not 0 < self.repetition_penalty < math.inf:
            raise LmlabError(f"repetition-penalty is {self.repetition_penalty:g}, but must be a positive number")
        if self.beams and (self.temperature or self.top_k or self.top_p):
            raise LmlabError("Beam search does not sample: leave out either beams, or temperature, top-k and top-p")
        if not all(self.stops):
            raise LmlabError("A stop string is empty, and would end the text before it starts")

    @property
    def stops(self) -> tuple[str, ...]:
        return (self.stop,) if isinstance(self.stop, str) else tuple(self.stop)

    @property
    def width(self) -> int:
        """The rows of a batch that one prompt takes."""
        return self.beams or 1

    def prompt_room(self, context: int) -> int:
        """What is left of a context when the answer has up to half of it."""
        return context - min(self.max_tokens, context // 2)

    @property
    def greedy(self) -> bool:
        return self.beams == 1 or (self.temperature is not None and self.temperature < COLDEST)


@dataclass(frozen=True)
class Search:
    """How a translation is found. A model stores its own, so a field's meaning never changes."""

    beams: int = 4
    length_penalty: float = 1.0
    no_repeat: int = 0
    min_tokens: int = 1
    max_tokens: int | None = None  # None: by the length of the source
    hasty: bool = False  # stop as soon as `beams` texts have ended

    def __post_init__(self) -> None:
        _check_counts(1, beams=self.beams, max_tokens=self.max_tokens)
        _check_counts(0, min_tokens=self.min_tokens)
        _check_search(self.no_repeat, self.length_penalty)


def _check_counts(least: int, **counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and (count < least or count % 1):
            raise LmlabError(f"{name.replace('_', '-')} is {count}, but must be a whole number from {least} up")


def _check_search(no_repeat: int, length_penalty: float) -> None:
    _check_counts(0, no_repeat=no_repeat)
    if not abs(length_penalty) <= _STEEPEST:
        raise LmlabError(f"length-penalty is {length_penalty:g}, but must lie between -{_STEEPEST} and {_STEEPEST}")
