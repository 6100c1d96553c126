"""The settings under `model=word2vec`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from lmlab.interfaces import Tokenizer
from lmlab.models.estimator import Estimator, Job
from lmlab.specs import Count, Fraction, Share

if TYPE_CHECKING:
    from lmlab.models.word2vec.estimate import Word2Vec


class Word2VecSpec(Estimator, frozen=True):
    """Vectors that were read from a file have a width only, and the other fields say nothing about them."""

    task: ClassVar[str] = "embed"
    width: Count
    method: Literal["skipgram", "cbow"] = "skipgram"
    window: Count = 1
    negatives: Count = 1
    sample: Fraction | Literal["auto"] = 0
    noise_power: Share = 1
    min_count: Count = 1

    def fit(self, job: Job) -> Word2Vec:
        from lmlab.models.word2vec.training import train

        return train(self, job)

    def open(self, folder: Path, tokenizer: Tokenizer) -> Word2Vec:
        from lmlab.models.word2vec.estimate import Word2Vec

        return Word2Vec.open(self, folder, tokenizer)
