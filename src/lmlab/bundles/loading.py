"""Opening whatever may be given as a model. Each kind imports only what it needs."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from lmlab.bundles.manifest import Manifest, damaged, find_bundle, new_bundle
from lmlab.errors import LmlabError
from lmlab.files import TOKENIZER_FOLDER
from lmlab.interfaces import LanguageModel, Tokenizer
from lmlab.models.estimator import Estimate, parse_estimator

if TYPE_CHECKING:
    from lmlab.models.word2vec.vectors import WordVectors

_ARPA = re.compile(rb"\\data\\\s")
_HEAD = 1 << 16  # bytes in which an ARPA file's comments must end


@dataclass(frozen=True)
class Parts:
    """What a model has to offer."""

    tokenizer: Tokenizer
    language_model: LanguageModel | None = None
    vectors: Callable[[], WordVectors] | None = None
    estimate: Estimate | None = None
    unit: str | None = None  # what an end token closed in training


def open_model(source: Path, device: str, precision: str, batch_size: int | None) -> Parts:
    if source.is_file():
        return _parts(_read_file(source), None)
    folder, manifest = find_bundle(source)
    from lmlab.text import load_tokenizer

    tokenizer = load_tokenizer(folder / TOKENIZER_FOLDER)
    try:
        estimator = parse_estimator(manifest.architecture)
    except LmlabError as error:
        raise damaged(folder, error) from None
    if estimator:
        return _parts(estimator.open(folder, tokenizer), manifest.unit)
    return _open_network(folder, manifest, tokenizer, device, precision, batch_size)


def save_estimate(folder: Path, estimate: Estimate, unit: str) -> None:
    with new_bundle(folder, estimate.spec.task, estimate.spec, estimate.tokenizer, unit) as draft:
        estimate.save(draft)


def _parts(estimate: Estimate, unit: str | None) -> Parts:
    if estimate.spec.task == "embed":
        return Parts(estimate.tokenizer, None, lambda: cast("WordVectors", estimate), estimate, unit)
    return Parts(estimate.tokenizer, cast(LanguageModel, estimate), None, estimate, unit)


def _read_file(path: Path) -> Estimate:
    from lmlab.data.reading import open_bytes

    with open_bytes(path) as file:
        head = file.read(_HEAD)
    if _ARPA.search(head.replace(b"\0", b"")):  # UTF-16 too
        from lmlab.models.ngram.arpa import read_arpa

        return read_arpa(path)
    from lmlab.models.word2vec.formats import read_vectors

    return read_vectors(path)


def _open_network(
    folder: Path, manifest: Manifest, tokenizer: Tokenizer, device: str, precision: str, batch_size: int | None
) -> Parts:
    from lmlab.bundles.neural import load_language_model

    model = load_language_model(folder, manifest, tokenizer.size, device, precision, batch_size)

    def vectors() -> WordVectors:
        from lmlab.models.word2vec.vectors import WordVectors

        return WordVectors(model.network.backbone.embedding.weight.numpy(force=True), tokenizer)

    return Parts(tokenizer, model, vectors, unit=manifest.unit)
