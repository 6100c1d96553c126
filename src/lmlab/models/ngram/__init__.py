"""N-gram language models: `counting` and `smoothing` give the `tables` of a `model`; `arpa` reads and writes one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import msgspec

from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.models.estimator import Estimator, Job
from lmlab.specs import Count, Positive

if TYPE_CHECKING:
    from lmlab.models.ngram.model import NgramModel

Threshold = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class NgramSpec(Estimator, frozen=True):
    """The settings under `model`. Their defaults, and a word on each, are in conf/model/ngram.yaml."""

    task: ClassVar[str] = "clm"

    order: Count
    smoothing: Literal["kneser_ney", "add_k", "mle"] | None  # None: unknown, since the model came from an ARPA file
    k: Positive
    prune: list[Threshold]

    def __post_init__(self) -> None:
        if len(self.prune) > self.order:
            raise LmlabError(f"model.prune has {len(self.prune)} counts, but model.order={self.order}. Give fewer")
        if self.prune != sorted(self.prune):
            raise LmlabError(
                f"model.prune={self.prune} would keep n-grams without their parts. Give counts that never fall"
            )

    def threshold(self, n: int) -> int:
        """An n-gram is dropped if it occurs no more often than this."""
        return self.prune[min(n, len(self.prune)) - 1] if self.prune else 0

    def fit(self, job: Job) -> NgramModel:
        from lmlab.models.ngram.training import train

        if self.smoothing is None:
            raise LmlabError("model.smoothing is not set. Choose from kneser_ney, add_k, mle")
        return train(self, job)

    def open(self, folder: Path, tokenizer: Tokenizer) -> NgramModel:
        from lmlab.models.ngram.model import NgramModel

        return NgramModel.open(self, folder, tokenizer)
