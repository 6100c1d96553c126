"""What all tokenizers share: encoding by chunks, and the file that names their kind."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lmlab.interfaces import Frame, Specials
from lmlab.text.chunks import CHUNK, at_space, split
from lmlab.text.measures import Sizes, scan, splits_word, to_utf8

Ids = NDArray[np.int32]

SETTINGS_FILE = "lmlab_tokenizer.json"
SPECIALS = Specials(unk=0, bos=1, eos=1, pad=2, mask=3)
SPECIAL_NAMES = ("<unk>", "</s>", "<pad>", "<mask>")


class Encoded(NamedTuple):
    """The ids of many texts end to end, and the size of each text."""

    ids: Ids
    tokens: Sizes
    bytes: Sizes
    words: Sizes

    @classmethod
    def of(cls, texts: Sequence[str], ids: Sequence[Ids | list[int]]) -> Self:
        measured = scan(texts)
        flat = np.concatenate([[], *ids], dtype=np.int32, casting="unsafe")
        return cls(flat, np.fromiter(map(len, ids), np.int64, len(ids)), measured.bytes, measured.words)

    def closed(self, eos: int, ends: NDArray[np.bool_] | slice = slice(None)) -> Ids:
        """The ids with an end token after each text, or after those that `ends` marks."""
        return np.insert(self.ids, np.cumsum(self.tokens)[ends], eos)


class ChunkedTokenizer(ABC):
    """A `Tokenizer` that encodes every text chunk by chunk, so that a streamed text gets the ids of the whole."""

    kind: str
    size: int
    lossless: bool
    specials = SPECIALS
    unit = "document"

    @property
    def frame(self) -> Frame:
        return Frame((self.specials.bos,), (self.specials.eos,), (self.specials.eos,))

    @property
    def unused(self) -> Sequence[int]:
        specials = self.specials
        absent = {specials.pad, specials.mask, specials.unk if self.lossless else None}
        return sorted(token for token in absent - {specials.bos, specials.eos, *specials.stops} if token is not None)

    @property
    def marks(self) -> dict[str, int]:
        """The special tokens that a chat template may write, by name."""
        return {self.piece(self.specials.eos): self.specials.eos}

    @property
    def within(self) -> Self:
        """Itself, as it reads a text that does not stand at the start."""
        return self

    def cut(self, window: str) -> int | None:
        """A place in `window` that no token spans."""
        return at_space(window)

    def encode(self, text: str) -> list[int]:
        return self.encode_batch([text])[0]

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        to_utf8(texts)
        chunked = [split(text, self.cut) for text in texts]
        encoded = iter(self.encode_chunks([chunk for chunks in chunked for chunk in chunks]))
        return [np.concatenate(list(islice(encoded, len(chunks)))).tolist() for chunks in chunked]

    def encode_texts(self, texts: list[str]) -> Encoded:
        """`encode_batch` as arrays, with the texts measured on the way."""
        chunks, counts, counted_twice = texts.copy(), np.ones(len(texts), np.int64), np.zeros(len(texts), np.int64)
        for index in reversed([index for index, text in enumerate(texts) if len(text) > CHUNK]):
            chunks[index : index + 1] = parts = split(texts[index], self.cut)
            counts[index], counted_twice[index] = len(parts), sum(map(splits_word, parts, parts[1:]))
        ids, *columns = self.encode_and_measure(chunks)
        tokens, sizes, words = (np.add.reduceat(column, np.cumsum(counts) - counts) for column in columns)
        return Encoded(ids, tokens, sizes, words - counted_twice)

    def encode_lines(self, lines: str) -> Encoded:
        return self.encode_texts(lines.split("\n"))

    def encode_and_measure(self, chunks: list[str]) -> Encoded:
        to_utf8(chunks)
        return Encoded.of(chunks, self.encode_chunks(chunks))

    def offsets(self, text: str) -> list[tuple[int, int]]:
        spans, before = [], 0
        for chunk in split(text, self.cut):
            spans += [(before + start, before + end) for start, end in self._offsets(chunk)]
            before += len(chunk)
        return spans

    def encode_with_offsets(self, texts: Sequence[str]) -> list[tuple[list[int], list[tuple[int, int]]]]:
        return list(zip(self.encode_batch(texts), map(self.offsets, texts), strict=True))

    def decode(self, ids: Sequence[int]) -> str:
        silent = {self.specials.bos, self.specials.eos, self.specials.pad, *self.specials.stops}
        return self._decode([token for token in map(int, ids) if token not in silent])

    def files(self) -> dict[str, bytes]:
        """Everything that defines this tokenizer, by file name."""
        settings, files = self._state()
        return {SETTINGS_FILE: json.dumps({"kind": self.kind, **settings}, ensure_ascii=False).encode(), **files}

    def digest(self) -> str:
        """Equal for equal tokenizers."""
        return hashlib.sha256(b"".join(self.files().values())).hexdigest()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files().items():
            (folder / name).write_bytes(content)

    @abstractmethod
    def encode_chunks(self, chunks: list[str]) -> list[Ids]: ...

    @abstractmethod
    def piece(self, token: int) -> str: ...

    @abstractmethod
    def _offsets(self, chunk: str) -> list[tuple[int, int]]: ...

    @abstractmethod
    def _decode(self, ids: list[int]) -> str: ...

    @abstractmethod
    def _state(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """Settings as plain data, and any further files."""
