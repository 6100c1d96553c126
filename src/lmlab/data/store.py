"""The tokens of one split, in one flat file: bos, a record, eos, a record, eos, and so on."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmlab.data.fragments import Fragment, in_chunks, in_units
from lmlab.text.base import ChunkedTokenizer
from lmlab.text.chunks import in_batches
from lmlab.text.measures import splits_word
from lmlab.text.parallel import in_parallel

_COUNTED = 1 << 22  # tokens at a time, since counting copies them


@dataclass(frozen=True)
class TokenStore:
    path: Path
    dtype: str
    documents: int  # records, each closed by one end token: lines, where the unit is line
    bytes: int
    words: int
    digest: str  # of the tokens

    @cached_property
    def tokens(self) -> NDArray[np.unsignedinteger]:
        return np.memmap(self.path, self.dtype, mode="r")

    def counts(self, vocabulary: int) -> NDArray[np.int64]:
        """How often each id is a target. Those past the vocabulary count as the unknown word."""
        counts = np.zeros(vocabulary, np.int64)
        for start in range(1, len(self.tokens), _COUNTED):
            found = np.bincount(self.tokens[start : start + _COUNTED], minlength=vocabulary)
            counts += found[:vocabulary]
            counts[0] += found[vocabulary:].sum()
        return counts

    def __getstate__(self) -> dict[str, Any]:
        """Without the tokens: another process maps the file itself."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def write_store(path: Path, fragments: Iterable[Fragment], tokenizer: ChunkedTokenizer, unit: str) -> TokenStore:
    dtype = "<u2" if tokenizer.size <= 1 << 16 else "<u4"
    documents = size = words = 0

    def encode(batch: list[Fragment]) -> tuple[list[Fragment], bytes, int, int]:
        chunks, ends = zip(*batch, strict=True)
        encoded = tokenizer.encode_and_measure(list(chunks))
        raw = encoded.closed(tokenizer.specials.eos, np.array(ends)).astype(dtype).tobytes()
        return batch, raw, int(encoded.bytes.sum()), int(encoded.words.sum())

    with path.open("wb") as file:
        file.write(raw := np.array([tokenizer.specials.bos], dtype).tobytes())
        digest = hashlib.sha256(raw)
        before = ""  # the last chunk of an unfinished record, whose last word may go on
        batches = in_batches(in_chunks(in_units(fragments, unit), tokenizer.cut), lambda chunk: len(chunk[0]))
        for batch, raw, batch_bytes, batch_words in in_parallel(encode, batches):
            file.write(raw)
            digest.update(raw)
            size, words = size + batch_bytes, words + batch_words
            for chunk, ends in batch:
                words -= splits_word(before, chunk)
                documents += ends
                before = "" if ends else chunk
    newlines = documents if unit == "line" else 0  # A line comes without its newline, which counts as a byte.
    return TokenStore(path, dtype, documents, size + newlines, words, digest.hexdigest())
