"""What training starts from: a saved model, a Hugging Face model, word vectors, or nothing."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, cast

import msgspec
import torch

from lmlab.bundles.loading import Parts, locate
from lmlab.bundles.stored import TABLE, Stored
from lmlab.data.noise import NoiseSpec
from lmlab.data.records import ON_DIALOGUES
from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.models.backbone import Architecture
from lmlab.models.estimator import parse_estimator
from lmlab.models.networks import parse_architecture
from lmlab.models.static import SPREAD, StaticSpec
from lmlab.objectives.denoiser import with_noise
from lmlab.objectives.pair_spec import PairSpec
from lmlab.specs import Count, Spec, parse
from lmlab.text.base import SPECIAL_NAMES, ChunkedTokenizer
from lmlab.text.segmented import SegmentedTokenizer, fold
from lmlab.text.spelling import opened

_WINDOW = 512  # tokens, unless model.context is given
_SAMPLED = 256  # numbers of each weight that go into the fingerprint


class PretrainedSpec(Spec, frozen=True):
    kind: str
    source: str | int | None
    scratch: bool
    dropout: bool | Literal["auto"]
    context: Count | None

    def __post_init__(self) -> None:
        if self.source is None:
            raise LmlabError("model=pretrained needs a model. Give a run or a Hugging Face id as model.source=")


def fingerprint(data: str, start: Stored) -> str:
    """Of the data with this fingerprint, and of the model that is to learn it."""
    digest = hashlib.sha256(data.encode() + msgspec.json.encode(start.architecture))
    digest.update(b"".join(cast(ChunkedTokenizer, start.tokenizer).files().values()))
    for _, weight in sorted(start.weights.items()):
        digest.update(weight.flatten()[:: max(1, weight.numel() // _SAMPLED)].float().numpy().tobytes())
    return digest.hexdigest()[:16]


def parse_start(model: Mapping[str, Any]) -> PretrainedSpec | Architecture:
    if model.get("kind") == "pretrained":
        return parse(PretrainedSpec, model, "model")
    if not parse_estimator(model):
        return parse_architecture(model)
    return StaticSpec("static", model["width"])


def find_start(spec: PretrainedSpec | Architecture, learn_tokenizer: Callable[[], Tokenizer]) -> Stored:
    """One that starts from scratch has no weights."""
    if isinstance(spec, Architecture):
        return Stored(spec, opened(learn_tokenizer()) if spec.spells else learn_tokenizer(), {}, None)
    return _find_source(spec)


def find_continued(spec: PretrainedSpec, task: str) -> Stored:
    """A model whose pre-training is to go on."""
    start = _find_source(spec)
    denoises = task == "denoise" and start.task == "translate" and start.pairs and start.pairs.noise
    if start.weights and start.task != task and not denoises:
        hint = f"Choose task={start.task}" if start.task else "Choose a model that was saved with its head"
        raise LmlabError(f"model.source: {spec.source} has no head for task={task}. {hint}")
    return replace(start, task=task)


def with_pairs(start: Stored, task: str, noise: NoiseSpec | None) -> Stored:
    """An encoder-decoder that is ready for this task. A pre-trained one keeps the kind of its noise."""
    if start.head:
        raise LmlabError(f"model.source: {start.parent} has no head for task={task}. Choose task={start.task}")
    pairs, wanted = start.pairs or PairSpec((start.tokenizer.specials.bos,)), noise and noise.kind
    if task == "denoise" and not pairs.noise:
        pairs = with_noise(pairs, wanted or "spans", start.vocabulary)
    elif task == "denoise" and wanted not in (None, pairs.noise):
        raise LmlabError(f"This model was pre-trained with noise.kind={pairs.noise}, and keeps it. Leave it out")
    return replace(start, task=task, pairs=pairs)


def window_length(spec: PretrainedSpec | Architecture, start: Architecture, task: str) -> int:
    """Of the sequences that it is trained on. Pairs are not cut shorter than the network needs."""
    if spec.context and start.limit and spec.context > start.limit:
        raise LmlabError(f"model.context={spec.context} is more than the {start.limit} tokens that the model can read")
    most = _WINDOW * (1 + (task in ON_DIALOGUES))
    if task in ON_DIALOGUES and not start.limit and (isinstance(spec, Architecture) or not spec.context):
        return max(most, start.context)  # Its own context only says how far back gradients went in pre-training.
    return spec.context or min((start.limit or _WINDOW) if task == "translate" else start.context, most)


def _find_source(spec: PretrainedSpec) -> Stored:
    found = locate(source := str(spec.source), "model.source")
    start = _word_vectors(found, source) if isinstance(found, Parts) else found()
    if spec.scratch:
        return replace(start, weights={}, task=None, head=None, parent=None, chat=None)
    return replace(start, parent=source)


def _word_vectors(parts: Parts, source: str) -> Stored:
    if parts.vectors is None:
        raise LmlabError(f"model.source: {source} is an n-gram model, which has no vectors for a head to read")
    table, tokenizer = torch.tensor(parts.vectors().table), parts.tokenizer
    if tokenizer.kind == "word":  # It would not find "good" in "Good.", nor any word in a Chinese sentence.
        rows = {fold(tokenizer.piece(row)): row for row in reversed(range(len(SPECIAL_NAMES), len(table)))}
        words = sorted(rows, key=rows.__getitem__)  # Of several spellings the first stays, which is the commonest.
        tokenizer, table = SegmentedTokenizer(words), table[[*range(len(SPECIAL_NAMES)), *map(rows.__getitem__, words)]]
    table *= SPREAD / table.square().mean().sqrt()  # Vectors come in any size, and only their geometry matters.
    return Stored(StaticSpec("static", table.shape[1]), tokenizer, {TABLE: table}, None)
