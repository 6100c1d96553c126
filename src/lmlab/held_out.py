"""What a run was scored on, so that others can be held to the same. A run folder keeps digests, and no text."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmlab.data import Corpus
from lmlab.data.records import Examples
from lmlab.data.spec import HELD_OUT
from lmlab.files import cache_dir
from lmlab.interfaces import Tokenizer


def describe(material: Corpus | Examples) -> dict[str, Any]:
    """A digest of each split, and where in the cache the validation tokens lie."""
    splits = {name: split for name in HELD_OUT if (split := getattr(material, name))}
    if isinstance(material, Examples):
        return {name: _digest(map(repr, records)) for name, records in splits.items()}
    tokenizer = material.tokenizer
    facts: dict[str, Any] = {
        name: _of_tokens(store.tokens, tokenizer, _records(store.tokens, tokenizer)) for name, store in splits.items()
    }
    if material.val:
        facts["tokens"] = {"file": material.val.path.relative_to(cache_dir()).as_posix(), "dtype": material.val.dtype}
    return facts


def validation_text(facts: dict[str, Any], tokenizer: Tokenizer) -> list[str]:
    """Its records, or none if the cache no longer has them."""
    try:
        tokens = np.memmap(cache_dir() / facts["tokens"]["file"], facts["tokens"]["dtype"], mode="r")
    except (OSError, ValueError):
        return []
    records = list(_records(tokens, tokenizer)) if tokens.max() < tokenizer.size else []
    return records if _of_tokens(tokens, tokenizer, records) == facts["val"] else []


def _of_tokens(tokens: NDArray[Any], tokenizer: Tokenizer, records: Iterable[str]) -> str:
    """The same for all tokenizers that lose nothing."""
    return _digest(records) if tokenizer.lossless else hashlib.sha256(tokens.data).hexdigest()[:16]


def _records(tokens: NDArray[Any], tokenizer: Tokenizer) -> Iterator[str]:
    ends = np.flatnonzero(tokens[1:] == tokenizer.specials.eos) + 1
    return (tokenizer.decode(tokens[start + 1 : end].tolist()) for start, end in pairwise([0, *ends]))


def _digest(texts: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(text.encode(errors="surrogatepass") + b"\xff")
    return digest.hexdigest()[:16]
