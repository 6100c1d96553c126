"""Tokenizers that look each character or word up in a list. What is not on the list is unknown."""

import re
import zlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any, Self

import numpy as np

from lmlab.errors import LmlabError
from lmlab.text.base import SPECIAL_NAMES, SPECIALS, ChunkedTokenizer, Encoded, Ids
from lmlab.text.chunks import CHUNK, in_batches
from lmlab.text.fields import Lexicon, Tally
from lmlab.text.hash_table import HashTable, map_rows, stamp
from lmlab.text.measures import Scan, count_characters, scan, scan_lines
from lmlab.text.parallel import in_parallel

WORDS_FILE = "words.txt"
TABLE_FILE = "words.npy"  # their hash table


class ListTokenizer(ChunkedTokenizer):
    lossless = False
    separator: str

    @abstractmethod
    def __init__(self, entries: Sequence[str]) -> None: ...

    @classmethod
    def from_counts(cls, counts: Counter[str], size: int | None) -> Self:
        """The most frequent entries first, as many as `size` leaves room for."""
        if size is not None and size <= len(SPECIAL_NAMES):
            raise LmlabError(
                f"tokenizer.size={size} leaves no room beside {len(SPECIAL_NAMES)} special tokens. Raise it"
            )
        entries = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
        return cls(entries if size is None else entries[: size - len(SPECIAL_NAMES)])

    def _decode(self, ids: list[int]) -> str:
        return self.separator.join(map(self.piece, ids))


class CharTokenizer(ListTokenizer):
    """One token for each Unicode code point."""

    kind = "char"
    separator = ""

    def __init__(self, entries: Sequence[str]) -> None:
        self._pieces = [*SPECIAL_NAMES, *entries]
        self._ids = {entry: token for token, entry in enumerate(entries, len(SPECIAL_NAMES))}
        self.size = len(self._pieces)

    @classmethod
    def train(cls, texts: Iterable[str], size: int | None) -> Self:
        return cls.from_counts(count_characters(texts), size)

    def encode_chunks(self, chunks: list[str]) -> list[Ids]:
        return [np.fromiter(map(self._ids.get, chunk, repeat(SPECIALS.unk)), np.int32, len(chunk)) for chunk in chunks]

    def piece(self, token: int) -> str:
        return self._pieces[token]

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        return [(start, start + 1) for start in range(len(chunk))]

    def _state(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"entries": self._pieces[len(SPECIAL_NAMES) :]}, {}


class WordTokenizer(ListTokenizer):
    """Words as written, between whitespace. As in WikiText and KenLM, a literal <unk> is the unknown word.

    The list stays the UTF-8 of its file, and its hash table is saved with it, so that millions of words load at once.
    """

    kind = "word"
    unit = "line"
    separator = " "

    def __init__(self, entries: Sequence[str] | bytes) -> None:
        self._lines = entries if isinstance(entries, bytes) else "\n".join([*entries, ""]).encode()
        self._starts = np.flatnonzero(np.frombuffer(b"\n" + self._lines, np.uint8) == ord("\n"))
        self.size = len(SPECIAL_NAMES) + len(self._starts) - 1

    @staticmethod
    def spaced(text: str) -> str:
        """The text with whitespace between its words."""
        return text

    @classmethod
    def train(cls, texts: Iterable[str], size: int | None) -> Self:
        def count(batch: list[str]) -> Tally:
            return Tally.of(scan(list(map(cls.spaced, batch))).fields)

        tally = Tally.total(in_parallel(count, in_batches(texts)))
        lines = tally.lines.decode()
        # Chinese that was cut into words has under two characters a word.
        if scan_lines(lines).words[:-1] @ tally.counts > 3 * tally.counts.sum():
            raise LmlabError(
                "tokenizer=word splits on spaces, and this text has none between its words. "
                "Choose tokenizer=segmented, which cuts Chinese into words, or bpe or char"
            )
        counts = Counter(dict(zip(lines.split("\n")[:-1], tally.counts.tolist(), strict=True)))
        del counts["<unk>"]
        return cls.from_counts(counts, size)

    @classmethod
    def from_list(cls, words: Iterable[str]) -> Self:
        """A fixed vocabulary, in its own order. The markers that such lists carry are special tokens here."""
        return cls([word for word in dict.fromkeys(words) if word not in ("<unk>", "<s>", "</s>")])

    def encode_chunks(self, chunks: list[str]) -> list[Ids]:
        encoded = self.encode_and_measure(chunks)
        return np.split(encoded.ids, np.cumsum(encoded.tokens))[:-1]

    def encode_and_measure(self, chunks: list[str]) -> Encoded:
        spaced = list(map(self.spaced, chunks))
        written = scan(chunks)
        return self._look_up(written, written if spaced == chunks else scan(spaced))

    def encode_lines(self, lines: str) -> Encoded:
        # Chunks change nothing where words are as written, unless a word is as long as one.
        if self.spaced is WordTokenizer.spaced and (written := scan_lines(lines)).fields.lengths.max(initial=0) < CHUNK:
            return self._look_up(written, written)
        return super().encode_lines(lines)

    def _look_up(self, written: Scan, spaced: Scan) -> Encoded:
        ids = self._lexicon.look_up(spaced.fields, missing=SPECIAL_NAMES.index("<unk>"))
        return Encoded(ids, spaced.field_counts, written.bytes, written.words)

    def piece(self, token: int) -> str:
        if (line := token - len(SPECIAL_NAMES)) < 0:
            return SPECIAL_NAMES[token]
        return self._lines[self._starts[line] : self._starts[line + 1] - 1].decode()

    def words(self) -> list[str]:
        """In the order of their ids, which follow the special tokens'."""
        return self._lines.decode().split("\n")[:-1]

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon.of(self._lines, len(SPECIAL_NAMES))

    def _offsets(self, chunk: str) -> list[tuple[int, int]]:
        return [word.span() for word in re.finditer(r"\S+", chunk)]

    def _state(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"checksum": zlib.crc32(self._lines), "table": stamp(self._lexicon.table.rows)}, {
            WORDS_FILE: self._lines
        }

    def save(self, folder: Path) -> None:
        super().save(folder)
        np.save(folder / TABLE_FILE, self._lexicon.table.rows)

    @classmethod
    def load(cls, settings: dict[str, Any], folder: Path) -> Self:
        if zlib.crc32(lines := (folder / WORDS_FILE).read_bytes()) != settings["checksum"]:
            raise ValueError(f"{WORDS_FILE} has changed")
        tokenizer = cls(lines)
        tokenizer._lexicon = Lexicon(HashTable(map_rows(folder / TABLE_FILE, settings["table"])))
        return tokenizer
