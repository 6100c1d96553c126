"""What a user can ask of generation. The command line reads its defaults here, so this module imports nothing heavy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lmlab.errors import LmlabError

# Below this, sampling can't be told from greedy search, and dividing by it can overflow.
COLDEST = 1e-6


@dataclass(frozen=True)
class Settings:
    """By default, sample from the very distribution that `score` scores."""

    max_tokens: int = 100
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float = 1.0
    beams: int | None = None
    stop: str | Sequence[str] = ()
    seed: int | None = None

    def __post_init__(self) -> None:
        for name, count in {"max-tokens": self.max_tokens, "top-k": self.top_k, "beams": self.beams}.items():
            if count is not None and (count < 1 or count % 1):
                raise LmlabError(f"{name} is {count}, but must be a whole number from 1 up")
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

    @property
    def greedy(self) -> bool:
        return self.beams == 1 or (self.temperature is not None and self.temperature < COLDEST)
