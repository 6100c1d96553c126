"""From settings to a tokenized corpus: read, split, learn a tokenizer from the training split, tokenize, cache."""

import hashlib
import json
import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from msgspec import structs

from lmlab.data.cache import cached
from lmlab.data.formats import describe_notes, read_texts
from lmlab.data.fragments import Fragment, each_a_record, first_bytes, in_chunks, in_units
from lmlab.data.rows import Notes
from lmlab.data.sources import Source, find_sources
from lmlab.data.spec import DataSpec
from lmlab.data.splits import Split, cut_splits, everything, shared_records
from lmlab.data.spool import Spool
from lmlab.data.store import TokenStore, write_store
from lmlab.errors import LmlabError
from lmlab.interfaces import Tokenizer
from lmlab.text import TokenizerSpec, find_tokenizer, load_tokenizer
from lmlab.text.base import ChunkedTokenizer
from lmlab.text.chunks import at_space
from lmlab.text.loading import WORD_TOKENIZERS
from lmlab.text.spelling import SpellingTokenizer
from lmlab.text.subword import SubwordTokenizer
from lmlab.text.vocabulary import CharTokenizer, WordTokenizer

log = logging.getLogger("lmlab")

_VERSION = 5  # Raise it with any change that turns the same files and settings into other tokens.
_PROGRESS_SECONDS = 10
_EVERY_WORD = "words"  # the folder of the list that has no cap


@dataclass(frozen=True)
class Corpus:
    name: str  # what was read, for people
    fingerprint: str  # of the tokenizer and of every split's tokens
    tokenizer: Tokenizer
    train: TokenStore
    val: TokenStore | None
    test: TokenStore | None
    unit: str  # what one end token closes: "line" or "document"


def prepare(data: DataSpec, tokenizer: TokenizerSpec | ChunkedTokenizer, spelling: bool = False) -> Corpus:
    """The corpus that these settings describe, from the cache if the same content was prepared the same way before.

    With `spelling`, the words that a word list lacks keep ids of their own, past the list's end.
    """
    data.refuse_sides()
    sources = find_sources(data)
    fixed = _fixed_tokenizer(tokenizer)
    content = _identities(sources)
    # Where the files lie is no part of the key.
    settings = structs.asdict(data) | dict.fromkeys(["train", "val", "test", "dump", "revision"]) | {"cut": data.to_cut}
    vocabulary = fixed.digest() if fixed else structs.astuple(cast(TokenizerSpec, tokenizer))
    key = json.dumps([_VERSION, content, settings, vocabulary, spelling])

    def build(folder: Path) -> dict[str, Any]:
        with TemporaryDirectory(dir=folder) as scratch:
            splits, notes = _read_splits(data, sources, Path(scratch))
            if _identities(sources) != content:
                raise LmlabError(f"{sources['train'].name} changed while it was read. Try again when it is complete")
            chosen = fixed or _learn_from_splits(cast(TokenizerSpec, tokenizer), [splits["train"]], data)
            chosen.save(folder / "tokenizer")
            if spelling and isinstance(chosen, WordTokenizer):
                chosen = _with_every_word(chosen, list(splits.values()), data)
                chosen.save(folder / _EVERY_WORD)
            unit = data.unit or chosen.unit
            stores = {
                name: write_store(folder / f"{name}.bin", _progress(split.read(), f"Tokenizing {name}"), chosen, unit)
                for name, split in splits.items()
            }
        described = {name: asdict(store) | {"path": store.path.name} for name, store in stores.items()}
        fingerprint = hashlib.sha256(json.dumps([chosen.digest(), described], sort_keys=True).encode()).hexdigest()[:16]
        return {"fingerprint": fingerprint, "unit": unit, "stores": described, "notes": notes}

    folder, facts = cached(key, build)
    for name, notes in facts["notes"].items():
        for line in describe_notes(sources[name].name, Notes(notes)):
            log.info(line)
    stores = {name: TokenStore(**store | {"path": folder / store["path"]}) for name, store in facts["stores"].items()}
    chosen = fixed or load_tokenizer(folder / "tokenizer")
    if spelling and isinstance(chosen, WordTokenizer):
        every = cast(WordTokenizer, load_tokenizer(folder / _EVERY_WORD))
        chosen = SpellingTokenizer(chosen, every.words()[len(chosen.words()) :])
    return Corpus(
        name=sources["train"].name + ("" if data.limit is None else f" (data.limit={data.limit})"),
        fingerprint=facts["fingerprint"],
        tokenizer=chosen,
        train=stores["train"],
        val=stores.get("val"),
        test=stores.get("test"),
        unit=facts["unit"],
    )


def learn_tokenizer(spec: TokenizerSpec, texts: Iterable[str], seed: int) -> ChunkedTokenizer:
    """The tokenizer that these settings name, or one learned from texts that fit in memory."""
    if fixed := _fixed_tokenizer(spec):
        return fixed
    texts, content, size = list(texts), hashlib.sha256(), 0
    for raw in map(str.encode, texts):
        content.update(raw + b"\xff")  # No UTF-8 text holds this byte.
        size += len(raw)

    def build(folder: Path) -> dict[str, Any]:
        _train_tokenizer(spec, each_a_record(texts), size, seed).save(folder / "tokenizer")
        return {}

    # Through the cache, so that ranks and resumed runs share one.
    key = json.dumps([_VERSION, structs.astuple(spec), seed, content.hexdigest()])
    return load_tokenizer(cached(key, build)[0] / "tokenizer")


def _read_splits(
    data: DataSpec, sources: dict[str, Source], scratch: Path
) -> tuple[dict[str, Split], dict[str, Notes]]:
    notes = {name: Notes() for name in sources}
    spools = {}
    for name, source in reversed(sources.items()):  # The small splits first, so that a fault in them shows early.
        limit = data.limit if name == "train" else None
        fragments = source.read(notes[name], limit if isinstance(limit, int) else None)
        if limit and data.byte_limit:
            fragments = first_bytes(fragments, data.byte_limit)
        spools[name] = Spool(scratch / name, _progress(fragments, f"Reading {source.name}"), data.seed)
        if spools[name].blank:
            raise LmlabError(f"{source.name} holds no text. Check that it is the right place, and the right column")
    train = spools.pop("train")
    splits = cut_splits(train, data.to_cut, data.holdout, data.holdout_bytes, sources["train"].name)
    for name, spool in spools.items():
        splits[name] = everything(spool)
        notes[name]["documents also in the training data, which flatter the scores"] = shared_records(train, spool)
    return splits, notes


def _fixed_tokenizer(spec: TokenizerSpec | ChunkedTokenizer) -> ChunkedTokenizer | None:
    """The tokenizer, if it does not depend on the corpus."""
    if isinstance(spec, ChunkedTokenizer):
        return spec.listed if isinstance(spec, SpellingTokenizer) else spec
    if spec.source is not None:
        return find_tokenizer(str(spec.source))
    if spec.vocab is None:
        return None
    lines = [line.split() for line in read_texts(Path(str(spec.vocab)).expanduser(), unit="line", format="text")]
    for number, fields in enumerate(lines, 1):
        if len(fields) > 1 and not (len(fields) == 2 and fields[1].isdecimal()):
            raise LmlabError(f"{spec.vocab}, line {number}: several words. Write one a line, with or without a count")
    if not any(lines):
        raise LmlabError(f"tokenizer.vocab: {spec.vocab} holds no words. Write one word a line")
    return WORD_TOKENIZERS[spec.kind].from_list(fields[0] for fields in lines if fields)


def _learn_from_splits(spec: TokenizerSpec, splits: list[Split], data: DataSpec) -> ChunkedTokenizer:
    texts = _progress(chain.from_iterable(split.read() for split in splits), "Learning the vocabulary")
    size = sum(split.bytes() for split in splits)
    return _train_tokenizer(spec, in_units(texts, data.unit or "document"), size, data.seed)


def _with_every_word(listed: WordTokenizer, splits: list[Split], data: DataSpec) -> WordTokenizer:
    every = _learn_from_splits(TokenizerSpec(cast(Any, listed.kind), None, None, None), splits, data)
    return type(listed)(list(dict.fromkeys([*listed.words(), *cast(WordTokenizer, every).words()])))


def _train_tokenizer(spec: TokenizerSpec, fragments: Iterable[Fragment], size: int, seed: int) -> ChunkedTokenizer:
    """`size` is that of the fragments, in bytes."""
    texts = (chunk for chunk, _ in in_chunks(fragments, at_space))
    if spec.kind == "char":
        return CharTokenizer.train(texts, spec.size)
    if spec.kind in WORD_TOKENIZERS:
        return WORD_TOKENIZERS[spec.kind].train(texts, spec.size)
    return SubwordTokenizer.train(spec.kind, texts, spec.size, size, seed, spec.languages)


def _identities(sources: dict[str, Source]) -> dict[str, str]:
    return {name: source.identity() for name, source in sources.items()}


def _progress(fragments: Iterable[Fragment], doing: str) -> Iterator[Fragment]:
    characters, due = 0, time.monotonic() + _PROGRESS_SECONDS
    for fragment in fragments:
        yield fragment
        characters += len(fragment[0])
        if time.monotonic() > due:
            log.info(f"{doing}: {characters / 1e6:,.0f} M characters so far")
            due = time.monotonic() + _PROGRESS_SECONDS
