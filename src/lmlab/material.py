"""What a run learns from: its data, and the network that it starts with."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, cast

from msgspec import structs

from lmlab import build, data
from lmlab.data.records import Examples, texts_of
from lmlab.interfaces import Tokenizer
from lmlab.text import TokenizerSpec
from lmlab.text.base import ChunkedTokenizer

if TYPE_CHECKING:
    from lmlab.bundles.stored import Stored

log = logging.getLogger("lmlab")

Material = data.Corpus | Examples

_SHOWN_LABELS = 20


def gather(spec: build.RunSpec) -> tuple[Material, Stored | None]:
    """The data, and the network that is to learn it. An estimator has none."""
    if spec.estimator:
        assert spec.tokenizer
        return _corpus(spec.data, spec.tokenizer, False), None
    from lmlab.bundles.stored import Stored
    from lmlab.training.start import PretrainedSpec, find_continued, find_start, parse_start

    model = parse_start(spec.model)
    if spec.labelled:
        examples = _examples(spec)
        return examples, find_start(model, lambda: _learn_tokenizer(spec, examples))
    if isinstance(model, PretrainedSpec):
        start = find_continued(model, spec.task)
        as_before = structs.replace(spec.data, unit=spec.data.unit or start.unit)
        return _corpus(as_before, cast(ChunkedTokenizer, start.tokenizer), start.architecture.spells), start
    assert spec.tokenizer
    corpus = _corpus(spec.data, spec.tokenizer, model.spells)
    return corpus, Stored(model, corpus.tokenizer, {}, spec.task)


def _corpus(source: data.DataSpec, tokenizer: TokenizerSpec | ChunkedTokenizer, spelling: bool) -> data.Corpus:
    corpus = data.prepare(source, tokenizer, spelling)
    train = corpus.train
    splits = ", ".join(f"{name} {len(store.tokens) - 1:,}" for name, store in splits_of(corpus, "train", "val", "test"))
    log.info(f"Data: {corpus.name}; {train.documents:,} {corpus.unit}(s), {train.bytes:,} bytes to train on")
    log.info(f"Tokens: {splits} ({corpus.tokenizer.kind}, vocabulary {corpus.tokenizer.size:,})")
    return corpus


def _examples(spec: build.RunSpec) -> Examples:
    from lmlab.data.examples import prepare_examples

    assert spec.labelled
    examples = prepare_examples(spec.data, spec.labelled)
    splits = ", ".join(f"{name} {len(records):,}" for name, records in splits_of(examples, "train", "val", "test"))
    log.info(f"Data: {examples.name}; examples: {splits}")
    if labels := examples.labels:
        more = f" and {len(labels) - _SHOWN_LABELS:,} more" * (len(labels) > _SHOWN_LABELS)
        log.info(f"Labels: {', '.join(labels[:_SHOWN_LABELS])}{more}")
    return examples


def _learn_tokenizer(spec: build.RunSpec, examples: Examples) -> Tokenizer:
    from lmlab.data.corpus import learn_tokenizer

    assert spec.tokenizer
    texts = dict.fromkeys(text for record in examples.train for text in texts_of(record))
    if spec.chat and spec.chat.template != "plain":
        texts |= dict.fromkeys(f"{role}: \n" for role in ("System", "User", "Assistant"))
    return learn_tokenizer(spec.tokenizer, texts, spec.data.seed)


def splits_of(source: Material, *names: str) -> list[tuple[str, Any]]:
    return [(name, split) for name in names if (split := getattr(source, name))]
