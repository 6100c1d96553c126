"""A finished run as its folder tells it, and whether its figures may stand beside another's."""

import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from lmlab import record
from lmlab.bundles.manifest import find_bundle
from lmlab.config import Values
from lmlab.files import TOKENIZER_FOLDER
from lmlab.text import load_tokenizer
from lmlab.text.base import ChunkedTokenizer
from lmlab.training.folder import RunFolder
from lmlab.training.settings import LANGUAGE_METRICS

BY_TOKEN = ("loss", "perplexity")  # They depend on how the text is cut.
_ON_TOKENS = ("clm", "mlm", "bilm", "denoise")


def best_first(metric: str, value: float) -> tuple[bool, float]:
    """A key for sorting. What has no figure comes last."""
    return math.isnan(value), value if metric in LANGUAGE_METRICS else -value


def spread(values: Sequence[float]) -> float | None:
    """The standard deviation over seeds, if there is one."""
    return statistics.stdev(values) if len(values) > 1 and all(map(math.isfinite, values)) else None


@dataclass(frozen=True)
class Finished:
    path: Path
    values: Values
    metrics: dict[str, float]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(path, record.read(folder := RunFolder(path)), folder.read_metrics())

    @property
    def task(self) -> str:
        return self.values["task"]

    @cached_property
    def tokenizer(self) -> ChunkedTokenizer:
        return load_tokenizer(RunFolder(self.path).bundle / TOKENIZER_FOLDER)

    @cached_property
    def pieces(self) -> str:
        return self.tokenizer.digest()

    @property
    def by_bytes(self) -> bool:
        """Whether it predicts every byte of a text, so that it compares with others whatever their tokenizers."""
        return self.task == "clm" and self.tokenizer.lossless

    def value(self, metric: str, split: str = "val") -> float:
        return self.metrics.get(f"{split}/{metric}", math.nan)

    def text(self, split: str = "val") -> str | None:
        """Equal for runs that were scored on the same content, wherever its files lay."""
        return self.values.get("held_out", {}).get(split)

    def rule(self, metric: str) -> Hashable:
        """Equal for runs in which this metric measures the same."""
        if self.task == "ppo":
            return self.task, metric, self.text("reward"), *map(self.values["ppo"].get, ("label", "max_tokens"))
        if (self.task, metric) == ("dpo", "loss"):
            return self.task, metric, self.values["chat"]["beta"]
        by_token = self.task in _ON_TOKENS or (self.task in ("translate", "sft") and metric == "loss")
        if not by_token or (self.by_bytes and metric not in BY_TOKEN):
            return self.task, metric
        # Whatever a run's own masking or share of noise, its final figures are under the usual ones.
        return self.task, metric, self.pieces, self.task == "denoise" and self._noise()

    def _noise(self) -> str:
        """A continued model keeps its kind, which its settings do not name."""
        return (find_bundle(self.path)[1].pairs or {})["noise"]
