"""What all tokenizers share: encoding by chunks, and the file that names their kind."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmlab.errors import LmlabError
from lmlab.interfaces import Specials
from lmlab.text.chunks import at_space, split

Ids = NDArray[np.int32]

SETTINGS_FILE = "lmlab_tokenizer.json"
SPECIALS = Specials(unk=0, bos=1, eos=1, pad=2, mask=3)
SPECIAL_NAMES = ("<unk>", "</s>", "<pad>", "<mask>")


class ChunkedTokenizer(ABC):
    """A `Tokenizer` that encodes every text chunk by chunk, so that a streamed text gets the ids of the whole."""

    kind: str
    size: int
    lossless: bool
    specials = SPECIALS
    unit = "document"

    @property
    def unused(self) -> Sequence[int]:
        specials = self.specials
        absent = {specials.pad, specials.mask, specials.unk if self.lossless else None}
        return sorted(token for token in absent - {specials.bos, specials.eos} if token is not None)

    def cut(self, window: str) -> int | None:
        """A place in `window` that no token spans."""
        return at_space(window)

    def encode(self, text: str) -> list[int]:
        return self.encode_batch([text])[0]

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        try:
            for text in texts:
                text.encode()
        except UnicodeEncodeError as error:
            raise LmlabError(
                f"The text is not valid Unicode at character {error.start + 1}. Give it as UTF-8"
            ) from None
        chunked = [split(text, self.cut) for text in texts]
        encoded = iter(self.encode_chunks([chunk for chunks in chunked for chunk in chunks]))
        return [np.concatenate(list(islice(encoded, len(chunks)))).tolist() for chunks in chunked]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        spans, before = [], 0
        for chunk in split(text, self.cut):
            spans += [(before + start, before + end) for start, end in self._offsets(chunk)]
            before += len(chunk)
        return spans

    def decode(self, ids: Sequence[int]) -> str:
        silent = {self.specials.bos, self.specials.eos, self.specials.pad}
        return self._decode([token for token in map(int, ids) if token not in silent])

    def files(self) -> dict[str, bytes]:
        """Everything that defines this tokenizer, by file name."""
        settings, files = self._state()
        return {SETTINGS_FILE: json.dumps({"kind": self.kind, **settings}, ensure_ascii=False).encode(), **files}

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
