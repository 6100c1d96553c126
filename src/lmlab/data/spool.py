"""Clean text on disk, with an index of its records: read from its source once, then as often as preparing needs."""

import codecs
import hashlib
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lmlab.data.fragments import Fragment
from lmlab.data.reading import BLOCK

Span = tuple[int, int]
"""The first byte of some text in a spool, and the one after its last."""

_RECORD = np.dtype([("start", "<u8"), ("end", "<u8"), ("characters", "<u8"), ("hash", "<u8")])


class Spool:
    def __init__(self, path: Path, fragments: Iterable[Fragment], seed: int) -> None:
        """Write the records that are not empty to `path`, each with a hash of its content and `seed`."""
        self._text, self._index = path, path.with_suffix(".index")
        self.bytes = self.records = 0
        self.blank = True
        seeded = hashlib.sha256(f"{seed}:".encode())
        digest, start, characters, blank = seeded.copy(), 0, 0, True
        with self._text.open("wb") as text_file, self._index.open("wb") as index_file:
            for text, ends in fragments:
                raw = text.encode()
                self.bytes += text_file.write(raw)
                digest.update(raw)
                characters += len(text)
                blank = blank and (not text or text.isspace())
                if ends and characters:
                    if blank:  # Blank lines can't leak, and should not all land in one split.
                        digest.update(f"{path.name}{self.records}".encode())
                    index_file.write(struct.pack("<QQQ8s", start, self.bytes, characters, digest.digest()))
                    self.records += 1
                    self.blank &= blank
                    digest, start, characters, blank = seeded.copy(), self.bytes, 0, True

    def index(self) -> Iterator[NDArray[np.void]]:
        """The start, end, characters and hash of every record, many records at a time."""
        with self._index.open("rb") as file:
            while block := file.read(_RECORD.itemsize << 15):
                yield np.frombuffer(block, _RECORD)

    def read(self, spans: Iterable[Span]) -> Iterator[Fragment]:
        """The text of each span, as one record."""
        decoder = codecs.getincrementaldecoder("utf-8")()
        with self._text.open("rb") as file:
            for start, end in spans:
                file.seek(start)
                for position in range(start, end, BLOCK):
                    yield decoder.decode(file.read(min(BLOCK, end - position))), position + BLOCK >= end

    def ending(self, span: Span, characters: int) -> str:
        """At least so many characters from the end of a span, or all of it."""
        start = max(span[0], span[1] - 4 * (characters + 1))
        with self._text.open("rb") as file:
            file.seek(start)
            return file.read(span[1] - start).decode(errors="ignore")
