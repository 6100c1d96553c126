"""Opening whatever may be given as a model. Each kind imports only what it needs."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from lmlab.bundles.checksums import check_files
from lmlab.bundles.manifest import MANIFEST_FILE, damaged, find_bundle, new_bundle
from lmlab.errors import LmlabError
from lmlab.files import TOKENIZER_FOLDER, winner_or_self
from lmlab.interfaces import LanguageModel, Tokenizer
from lmlab.models.estimator import Estimate, parse_estimator

if TYPE_CHECKING:
    import torch

    from lmlab.bundles.stored import Stored
    from lmlab.models.word2vec.vectors import WordVectors
    from lmlab.objectives.cloze import MaskedLanguageModel
    from lmlab.objectives.network import Network
    from lmlab.objectives.outcomes import Predictor
    from lmlab.objectives.translator import Translator

_ARPA = re.compile(rb"\\data\\\s")
_SPELT = 2048  # words at a time
_HEAD = 1 << 16  # bytes in which an ARPA file's comments must end


@dataclass(frozen=True)
class Parts:
    """What a model has to offer."""

    tokenizer: Tokenizer
    language_model: LanguageModel | None = None
    vectors: Callable[[], WordVectors] | None = None
    estimate: Estimate | None = None
    unit: str | None = None  # what an end token closed in training
    predictor: Predictor | None = None
    masked: MaskedLanguageModel | None = None
    translator: Translator | None = None
    task: str | None = None  # that a network was trained on
    chat: str | None = None  # its template, if it was taught to answer
    network: Network | None = None  # on its device
    dtype: torch.dtype | None = None  # for the network's autocast
    stored: Callable[[], Stored] | None = None  # reads the network anew, as it was saved


def open_model(source: str | Path, device: str, precision: str, batch_size: int | None) -> Parts:
    found = locate(str(source), "model")
    return found if isinstance(found, Parts) else _open_network(str(source), found, device, precision, batch_size)


def locate(source: str, key: str) -> Parts | Callable[[], Stored]:
    """An estimate, opened, or the way to read a network. The user knows `source` as `key`."""
    from lmlab.bundles import hf

    path = winner_or_self(Path(source).expanduser())
    if path.is_file():
        return _parts(_read_file(path), None)
    if not (path / MANIFEST_FILE).exists() and hf.is_model(source):
        return partial(hf.read_model, source, key)
    folder, manifest = find_bundle(path)
    try:
        estimator = parse_estimator(manifest.architecture)
    except LmlabError as error:
        raise damaged(folder, error) from None
    if estimator:
        from lmlab.text import load_tokenizer

        estimate = estimator.open(folder, load_tokenizer(folder / TOKENIZER_FOLDER))
        check_files(folder)
        return _parts(estimate, manifest.unit)
    from lmlab.bundles.neural import read_bundle

    return partial(read_bundle, folder.absolute())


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
    source: str, read: Callable[[], Stored], device: str, precision: str, batch_size: int | None
) -> Parts:
    stored = read()  # first, so that a wrong name is reported without the wait for torch

    from lmlab.bundles.neural import assemble
    from lmlab.hardware import safe_precision
    from lmlab.nn.precision import for_use
    from lmlab.objectives.causal import CausalModel
    from lmlab.objectives.cloze import MaskedLanguageModel
    from lmlab.objectives.language_model import NeuralLanguageModel
    from lmlab.objectives.masked import MaskedModel
    from lmlab.objectives.pairs import PairModel
    from lmlab.objectives.predictor import NeuralPredictor
    from lmlab.objectives.task_model import TaskModel
    from lmlab.objectives.translator import Translator

    network, tokenizer = assemble(stored, source), stored.tokenizer
    dtype = for_use(network, device, safe_precision(device, precision, stored.family))

    def vectors() -> WordVectors:
        import torch

        from lmlab.hardware import autocast
        from lmlab.models.word2vec.vectors import WordVectors

        backbone, ids = network.backbone, torch.arange(tokenizer.size, device=network.backbone.device)
        with torch.inference_mode(), autocast(backbone.device, dtype):
            table = torch.cat([backbone.embedding(part) for part in ids.split(_SPELT)])
        return WordVectors(table.numpy(force=True), getattr(tokenizer, "listed", tokenizer))

    return Parts(
        tokenizer,
        language_model=NeuralLanguageModel(network, dtype, batch_size) if isinstance(network, CausalModel) else None,
        predictor=NeuralPredictor(network, tokenizer, dtype, batch_size) if isinstance(network, TaskModel) else None,
        masked=MaskedLanguageModel(network, tokenizer, dtype, batch_size) if isinstance(network, MaskedModel) else None,
        translator=Translator(network, tokenizer, stored.pairs, dtype, batch_size)
        if isinstance(network, PairModel) and stored.pairs
        else None,
        task=stored.task,
        chat=stored.chat,
        vectors=vectors,
        unit=stored.unit,
        network=network,
        dtype=dtype,
        stored=read,
    )
