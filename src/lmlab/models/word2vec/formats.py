"""The files in which word vectors are passed around.

word2vec text, fastText .vec    a line "WORDS WIDTH", then for each word a line "word 0.1 -0.2 ..."
GloVe                           the same without the first line
word2vec binary                 the first line, then for each word "word ", WIDTH float32, and perhaps a newline
"""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import IO

import numpy as np

from lmlab.data.reading import LONGEST, open_bytes
from lmlab.errors import LmlabError
from lmlab.models.word2vec.estimate import Word2Vec
from lmlab.models.word2vec.lookup import SPACE_MARK
from lmlab.models.word2vec.spec import Word2VecSpec
from lmlab.models.word2vec.vectors import Floats, WordVectors
from lmlab.text.base import SPECIAL_NAMES
from lmlab.text.vocabulary import WordTokenizer

log = logging.getLogger("lmlab")

Block = tuple[list[bytes], Floats]  # words and their vectors

_HEAD = 1 << 20  # bytes that tell the format
_BLOCK = 1 << 23  # bytes read at a time
_FLOATS = 1 << 20  # written at a time
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+([1-9]\d{0,5})[ \t\r]*\n")
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def read_vectors(path: Path) -> Word2Vec:
    """The vectors in a file of any of these formats. Of a word that is listed twice, the first counts."""
    with open_bytes(path) as file:
        head = file.read(_HEAD).removeprefix(codecs.BOM_UTF8)
        header = _HEADER.match(head)
        width = int(header[2]) if header else _width(head, path)
        body = head[header.end() if header else 0 :]
        raw = chain([body], iter(partial(file.read, _BLOCK), b""))
        if header and not _is_text(body, width):
            blocks = _binary_blocks(raw, width, path)
        else:
            blocks = _text_blocks(raw, width, path, line=1 + (header[0].count(b"\n") if header else 0))
        first: dict[bytes, int] = {}  # where each word is first listed
        listed, memory = 0, bytearray(4 * width * len(SPECIAL_NAMES))
        for words, vectors in blocks:
            if not (finite := np.isfinite(vectors).all(1)).all():
                word = words[finite.argmin()].decode(errors="replace")
                raise LmlabError(f'{path}: the vector of "{word}" holds infinity or NaN. Remove that word')
            places = range(listed, listed + len(words))
            memory += vectors[np.equal(list(map(first.setdefault, words, places)), places)].tobytes()
            listed += len(words)
    if not listed or (header and listed != int(header[1])):
        promise = f", but its first line promises {int(header[1]):,}" if header and int(header[1]) else ""
        raise LmlabError(f"{path} holds {listed:,} vectors{promise}. If it was cut short, get it again")
    if listed > len(first):
        log.warning(f"{path} repeats words ({listed - len(first):,} in all). The first vector of each is used")
    table = np.frombuffer(memory, np.float32).reshape(-1, width)
    return Word2Vec(Word2VecSpec(kind="word2vec", width=width), table, WordTokenizer(_decoded(list(first), path)))


def write_vectors(vectors: WordVectors, file: IO[bytes], binary: bool) -> None:
    """In word2vec's text or binary format, without the special tokens and those that have no vector."""
    ids: dict[str, int] = {}
    for token in np.flatnonzero(vectors.table.any(1)).tolist():
        ids.setdefault(re.sub(r"\s", _escape, vectors.lookup.pieces[token], flags=re.ASCII), token)
    ids.pop("", None)
    words, tokens, width = list(ids), list(ids.values()), vectors.table.shape[1]
    file.write(f"{len(words)} {width}\n".encode())
    step = max(_FLOATS // width, 1)
    for start in range(0, len(words), step):
        names, block = words[start : start + step], vectors.table[tokens[start : start + step]].astype("<f4")
        rows = [row.tobytes() for row in block] if binary else [row.encode() for row in decimals(block, " ")]
        file.writelines(b"%s %s\n" % (word.encode(), row) for word, row in zip(names, rows, strict=True))


def decimals(vectors: Floats, separator: str) -> list[str]:
    """Each row as text, in the fewest digits that give the same float32 back."""
    import pyarrow as pa
    from pyarrow import compute

    numbers = compute.cast(pa.array(vectors.ravel()), pa.string())
    rows = pa.ListArray.from_arrays(np.arange(len(vectors) + 1, dtype=np.int32) * vectors.shape[1], numbers)
    return compute.binary_join(rows, separator).to_pylist()


def _escape(space: re.Match[str]) -> str:
    return SPACE_MARK if space[0] == " " else f"<0x{ord(space[0]):02X}>"


def _width(head: bytes, path: Path) -> int:
    """Without a header, the numbers that end the first line tell."""
    fields = head.lstrip().partition(b"\n")[0].split()
    width = len(list(takewhile(_NUMBER.fullmatch, reversed(fields[1:]))))
    if width < 2:
        raise LmlabError(
            f"{path} is not a model. Give a run folder, a bundle, an ARPA file, or word vectors as word2vec (text or "
            "binary), GloVe or fastText .vec: in UTF-8, plain or compressed, and not inside a .zip"
        )
    return width


def _is_text(body: bytes, width: int) -> bool:
    """Whether one of the first lines ends in what could be numbers, so that a faulty line does not decide."""
    numbers = re.compile(rb"(?:[ \t]+[-+.,\deE]+){%d}\s*$" % min(width, 3))
    return not body.strip() or any(numbers.search(line[-200:]) for line in body.lstrip().split(b"\n", 3)[:3])


def _binary_blocks(raw: Iterator[bytes], width: int, path: Path) -> Iterator[Block]:
    entry, rest = re.compile(rb"\n*([^ \n]{0,4096}) (.{%d})" % (4 * width), re.DOTALL), b""
    for block in raw:
        rest += block
        entries, at = [], 0
        while match := entry.match(rest, at):
            entries.append(match)
            at = match.end()
        yield [match[1] for match in entries], np.frombuffer(b"".join(m[2] for m in entries), "<f4").reshape(-1, width)
        rest = rest[at:]
        if len(rest) > _BLOCK:
            break
    if rest.strip():
        raise LmlabError(f"{path} is cut short or damaged: it does not end on a whole vector. Get it again")


def _text_blocks(raw: Iterator[bytes], width: int, path: Path, line: int) -> Iterator[Block]:
    rest = b""
    for block in raw:
        *lines, rest = (rest + block).split(b"\n")
        yield _parse(lines, width, path, line)
        line += len(lines)
        if len(rest) > LONGEST:
            raise LmlabError(f"{path}, line {line}: more than {LONGEST:,} bytes. Put each vector on its own line")
    if rest.strip():
        yield _parse([rest], width, path, line)
        log.warning(f"{path} has no newline at its end. If it was cut short, its last number is wrong")


def _parse(lines: list[bytes], width: int, path: Path, first: int) -> Block:
    import pyarrow as pa
    from pyarrow import csv

    words, rows, places = [], [], []
    for place, line in enumerate(lines, first):
        word, _, numbers = line.rstrip().partition(b" ")
        if numbers.count(b" ") != width - 1 or b"\t" in line or not numbers:
            if not line.strip():
                continue
            word, numbers = _irregular(line, width, f"{path}, line {place}")
        words.append(word)
        rows.append(numbers)
        places.append(place)
    if not rows:
        return [], np.empty((0, width), np.float32)
    try:  # as one column, with a number a line
        column = csv.read_csv(
            io.BytesIO(b" ".join(rows).replace(b" ", b"\n")),
            csv.ReadOptions(column_names=["number"]),
            csv.ParseOptions(quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(column_types={"number": pa.float32()}, null_values=[]),
        )["number"]
        return words, column.to_numpy().reshape(len(words), width)
    except ValueError:
        for place, numbers in zip(places, rows, strict=True):
            if wrong := [field for field in numbers.split(b" ") if not _NUMBER.fullmatch(field)]:
                shown = wrong[0][:40].decode(errors="replace")
                raise LmlabError(f'{path}, line {place}: "{shown}" is not a number. Mend the line') from None
        raise


def _irregular(line: bytes, width: int, place: str) -> tuple[bytes, bytes]:
    """A line with tabs or runs of spaces, or whose word holds spaces, as some in glove.840B do."""
    word, *numbers = line.strip().rsplit(maxsplit=width)
    if len(numbers) < width or any(map(_NUMBER.fullmatch, word.split()[1:])):
        raise LmlabError(
            f"{place}: a word and {width} numbers should be here, but there are {len(line.split())} fields. "
            "Lines must end in LF or CRLF. If the file was cut short or damaged, get it again"
        )
    return word, b" ".join(numbers)


def _decoded(words: list[bytes], path: Path) -> list[str]:
    """The original program cuts long words in mid-character, so a few broken ones are no fault."""
    texts = [word.decode(errors="backslashreplace") for word in words]
    broken = sum(text.encode() != word for text, word in zip(texts, words, strict=True))
    if broken > len(words) / 100:
        raise LmlabError(f"{path}: {broken:,} words are not UTF-8. Save it as UTF-8, or if it is binary, get it again")
    if broken:
        log.warning(
            f"{path} has words that are not UTF-8 ({broken:,} in all). They are spelt with escapes such as \\xe4"
        )
    return texts
