"""The text of an ARPA file, parsed a block of lines at a time.

    \\data\\
    ngram 1=3                   how many n-grams each order has
    ngram 2=1

    \\1-grams:
    -0.3 cat -0.1               log10 of the probability, the words, and log10 of the back-off, if there is one
    ...
    \\end\\
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lmlab.data.reading import read_blocks, short_lines
from lmlab.errors import LmlabError
from lmlab.text.fields import Fields, Places, line_bounds, padded

SEPARATORS = b" \t\r\n"  # Any other space is part of a word.
_HEADING = re.compile(rb"\n[ \t]*(\\(?:data\\|end\\|\d+-grams:))[ \t\r]*(?=\n)")
_COUNT = re.compile(rb"ngram\s+(\d{1,18})\s*=\s*(\d{1,18})")


class Passage(NamedTuple):
    """Whole lines under one heading."""

    heading: str
    line: int  # the number of the first
    text: bytes


class Entries(NamedTuple):
    lines: Places
    words: Fields  # n for each line
    log10prob: NDArray[np.float64]
    log10backoff: NDArray[np.float64]


@dataclass(frozen=True)
class ArpaFile:
    path: Path

    def refuse(self, line: int, cause: str) -> NoReturn:
        raise LmlabError(f"{self.path}, line {line}: {cause}. Get the ARPA file again, or mend that line")

    def passages(self) -> Iterator[Passage]:
        """In order, from \\data\\ on. Each heading yields at least one, and \\end\\ is the last."""
        heading, line, rest = "", 1, b""
        for block in self._blocks():
            lines, newline, rest = (rest + block).rpartition(b"\n")
            parts = _HEADING.split(b"\n" + lines + newline) if b"\\" in lines else [b"\n" + lines + newline]
            for index, part in enumerate(parts):
                if index % 2:
                    heading, line = part.decode(), line + 1
                    continue
                # A part runs from the newline before its first line. Only the last holds the one after its last.
                text = part[1:] + b"\n" * (index < len(parts) - 1 and bool(part))
                if heading:
                    yield Passage(heading, line, text)
                elif b"iARPA" in text.split() or b"qARPA" in text.split():
                    raise LmlabError(f"{self.path} is in a format of IRSTLM's own. Convert it: compile-lm --text=yes")
                if heading == "\\end\\":
                    return
                line += text.count(b"\n")
        self.refuse(max(1, line - 1), "the file ends without " + ("\\end\\" if heading else "a \\data\\ line"))

    def counts(self, passage: Passage) -> Iterator[tuple[int, int, int]]:
        """The line, order and count of each line under \\data\\."""
        for line, text in enumerate(passage.text.split(b"\n"), passage.line):
            if match := _COUNT.fullmatch(text.strip()):
                yield line, int(match[1]), int(match[2])
            elif text.strip():
                self.refuse(line, 'expected a count such as "ngram 1=100", or \\1-grams:')

    def entries(self, passage: Passage, n: int) -> Entries:
        fields = Fields.split(text := padded(passage.text), SEPARATORS)
        bounds = np.searchsorted(fields.starts, line_bounds(text))
        filled = np.flatnonzero(widths := np.diff(bounds))
        lines, firsts, widths = filled + passage.line, bounds[filled], widths[filled]
        if (wrong := (widths <= n) | (widths > n + 2)).any():
            self.refuse(lines[wrong][0], f"expected a probability, {n} word(s) and perhaps a back-off")
        backoffs, weighted = np.zeros(len(lines)), widths == n + 2
        backoffs[weighted] = self._numbers(fields[firsts[weighted] + n + 1], lines[weighted])
        words = fields[(firsts[:, None] + np.arange(1, n + 1)).ravel()]
        return Entries(lines, words, self._numbers(fields[firsts], lines), backoffs)

    def _numbers(self, fields: Fields, lines: Places) -> NDArray[np.float64]:
        if not len(fields):
            return np.empty(0)
        # As strings of the one text, the fields alternate with the gaps between them.
        offsets = np.stack([fields.starts, fields.starts + fields.lengths], 1)
        both = pa.LargeStringArray.from_buffers(offsets.size - 1, pa.py_buffer(offsets), pa.py_buffer(fields.text))
        try:
            numbers = np.asarray(np.from_dlpack(both.take(arrow(np.arange(0, len(both), 2))).cast(pa.float64())), float)
        except pa.ArrowInvalid:
            numbers = np.array(list(map(_number, fields.strings())))
        if len(wrong := np.flatnonzero(~(numbers < 1e30))):
            self.refuse(lines[wrong[0]], f'"{fields[wrong[:1]].strings()[0]}" stands where a logarithm should')
        return numbers

    def _blocks(self) -> Iterator[bytes]:
        block = ""
        try:
            for block in short_lines(read_blocks(self.path, None), str(self.path)):
                yield block.encode()
        except LmlabError as error:  # No setting names the encoding of a model.
            raise LmlabError(re.sub(r"(, or name its| If it is text, set).*", "", str(error))) from None
        if not block.endswith("\n"):
            yield b"\n"


def arrow(numbers: NDArray[np.number]) -> pa.Array:
    """`pa.array` would import pandas."""
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
