"""Multi30k's English and German, and the evaluator of every contender's translations."""

import gzip
from collections.abc import Sequence
from pathlib import Path

from lmlab.data.records import Pair
from lmlab.evaluation.translation import score_translations


def read_pairs(data: Path, split: str) -> list[Pair]:
    sides = (gzip.decompress((data / f"multi30k/{split}.{side}.gz").read_bytes()).splitlines() for side in ("en", "de"))
    return [Pair(source.decode().strip(), target.decode().strip()) for source, target in zip(*sides, strict=True)]


def bleu(pairs: Sequence[Pair], texts: Sequence[str]) -> float:
    return score_translations(pairs, [text.strip() for text in texts]).metrics["bleu"]
