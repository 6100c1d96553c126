"""The tokens of one split, in one flat file: bos, a record, eos, a record, eos, and so on."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmlab.data.fragments import Fragment, in_chunks, in_units
from lmlab.text import count_words, measure
from lmlab.text.base import ChunkedTokenizer

_BATCH = 1 << 20  # characters tokenized at a time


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

    def __getstate__(self) -> dict[str, Any]:
        """Without the tokens: another process maps the file itself."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def write_store(path: Path, fragments: Iterable[Fragment], tokenizer: ChunkedTokenizer, unit: str) -> TokenStore:
    dtype = "<u2" if tokenizer.size <= 1 << 16 else "<u4"
    eos = np.array([tokenizer.specials.eos], np.int32)
    digest = hashlib.sha256()
    documents = size = words = 0
    before = ""  # the last character of an unfinished record, whose last word may go on

    def write(parts: list[Any]) -> None:
        raw = np.concatenate(parts).astype(dtype).tobytes()
        file.write(raw)
        digest.update(raw)

    def encode(batch: list[Fragment]) -> None:
        encoded = tokenizer.encode_chunks([chunk for chunk, _ in batch])
        write([part for ids, (_, ends) in zip(encoded, batch, strict=True) for part in (ids, eos)[: 1 + ends]])

    # The tokenizer's own threads work on one batch while this one reads and counts the next.
    with path.open("wb") as file, ThreadPoolExecutor(1) as background:
        writing = background.submit(write, [[tokenizer.specials.bos]])
        for batch in _batches(in_chunks(in_units(fragments, unit), tokenizer.cut)):
            for chunk, ends in batch:
                chunk_bytes, chunk_words = measure(before + chunk, unit if ends else "document")
                size += chunk_bytes - len(before.encode())
                words += chunk_words - (count_words(before) if before else 0)
                documents += ends
                before = "" if ends else chunk[-1]
            writing.result()
            writing = background.submit(encode, batch)
        writing.result()
    return TokenStore(path, dtype, documents, size, words, digest.hexdigest())


def _batches(chunks: Iterable[Fragment]) -> Iterator[list[Fragment]]:
    batch, weight = [], 0
    for chunk in chunks:
        batch.append(chunk)
        weight += len(chunk[0]) + 32  # An empty line takes memory too.
        if weight >= _BATCH:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
