"""From a file to text: decompressing and decoding, the same way for every format.

A file is UTF-8 unless an encoding is named, or its start shows UTF-16, UTF-32, a good deal of Chinese in GB18030, or
only what the Latin code pages share. No more is guessed: Polish passes for Windows-1252, and that raises no error.
"""

import codecs
import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

from lmlab.errors import LmlabError

log = logging.getLogger("lmlab")

BLOCK = 1 << 20  # bytes
LONGEST = 1 << 26  # characters in a line or an article that is held whole
_COMPRESSED = (".bz2", ".gz", ".lz4", ".xz", ".zst")
_SIGNATURES = {".bz2": rb"BZh[1-9]1AY&SY", ".gz": rb"\x1f\x8b\x08", ".xz": rb"\xfd7zXZ\0", ".zst": rb"\(\xb5/\xfd"}
_LATIN = ["cp1250", "cp1252", "cp1254"]
_NOT_LATIN = re.compile(rb"[\x80-\xff]{3}|[\x81-\x83\x86-\x8b\x9a\x9b]")  # another script, or letters of DOS and Macs
_RIVALS = ["big5", "cp932", "cp949", "euc_jp", "cp1251", *_LATIN]  # else they pass for GB18030
_EVIDENCE = 200  # places that are not UTF-8; a line or two in any code page can pass for Chinese
_NAME_ENCODING = "save it as UTF-8, or name its encoding, as in data.encoding=gb18030 (Chinese) or cp1252 (Western)"


def plain_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in _COMPRESSED else path.name


def plain_suffix(path: Path) -> str:
    """The extension under any compression: .jsonl for a.JSONL.gz."""
    return Path(plain_name(path)).suffix.lower()


def unreadable(error: OSError) -> LmlabError:
    return LmlabError(f"{error.filename} can't be read: {error.strerror}. Give a file that you may read")


def by_suffix(file: IO[bytes], mode: str, path: Path) -> IO[bytes]:
    """The file, through the compression that `path` names."""
    if path.suffix.lower() not in _COMPRESSED:  # Importing smart_open takes a tenth of a second.
        return file
    from smart_open.compression import compression_wrapper

    try:
        return compression_wrapper(file, mode, filename=path.name)
    except ImportError as error:
        raise LmlabError(f"{path} needs the package {error.name}. Install it with pip, or use .gz") from None


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            shown = (path.with_suffix(suffix) for suffix, start in _SIGNATURES.items() if re.match(start, file.peek()))
            with by_suffix(file, "rb", next(shown, path)) as plain:
                yield plain
    except LmlabError:
        raise
    except MemoryError:
        raise LmlabError(f"{path} does not fit in memory. Divide it, or if it is a table, write JSON Lines") from None
    except Exception as error:  # Each decompressor has errors of its own.
        if isinstance(error, OSError) and error.filename:
            raise unreadable(error) from None
        raise LmlabError(f"{path} is damaged, or not what its extension says ({error}). Get it again") from None


def read_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    """The text of a file in blocks of bounded size, without a byte-order mark and with LF ending its lines."""
    with open_bytes(path) as file:
        yield from _decode(iter(partial(file.read, BLOCK), b""), str(path), encoding)


def decode_bytes(raw: bytes, name: str, encoding: str | None = None) -> str:
    """Read bytes, such as standard input, as a file's would be. `name` stands for them in messages."""
    return "".join(_decode([raw], name, encoding))


def short_lines(blocks: Iterable[str], name: str) -> Iterator[str]:
    """The same blocks, for a reader that holds each line whole."""
    line, length = 1, 0
    for block in blocks:
        first = block.find("\n")
        length += len(block) if first < 0 else first
        if length > LONGEST:
            raise LmlabError(f"{name}, line {line}: more than {LONGEST:,} characters. Divide the line")
        if first >= 0:
            line, length = line + block.count("\n"), len(block) - block.rfind("\n") - 1
        yield block


def _detect(head: bytes, name: str) -> str:
    codec = json.detect_encoding(head)
    faults = head.decode(errors="replace").count("\ufffd") - head.count("\ufffd".encode())
    if codec != "utf-8" or not faults:
        return codec
    # A block may end inside a character, and a file that has any UTF-8 is damaged rather than old.
    latin = head[: BLOCK - 3].decode(errors="ignore").isascii() and not head[: BLOCK - 3].isascii()
    if latin and not _NOT_LATIN.search(head) and len({head.decode(page, "replace") for page in _LATIN}) == 1:
        log.info(f"{name} is not UTF-8: reading it as Windows-1252")
        return "cp1252"
    if faults < _EVIDENCE:
        return codec
    from charset_normalizer import from_bytes

    best = from_bytes(head.rpartition(b"\n")[0] or head, cp_isolation=["gb18030", *_RIVALS]).best()
    if best is None or best.encoding != "gb18030":
        return codec
    log.info(f"{name} is not UTF-8: reading it as GB18030 (Chinese)")
    return "gb18030"


def _decode(blocks: Iterable[bytes], name: str, encoding: str | None) -> Iterator[str]:
    blocks = iter(blocks)
    head = next(blocks, b"")
    codec = encoding or _detect(head[:BLOCK], name)
    try:
        "".encode(codec)  # Unlike a look-up, this refuses codecs that are not for text.
    except LookupError:
        raise LmlabError(f'"{codec}" is not an encoding. Use a name such as utf-8, gb18030 or cp1252') from None
    decoder = codecs.getincrementaldecoder(codec)()
    line, held = 1, ""
    for index, block in enumerate(chain([head], blocks, [b""])):
        try:
            text = held + decoder.decode(block, final=not block)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].count(b"\n")
            label = codec.removesuffix("-sig").upper()
            raise LmlabError(f"{name}, line {line}: not {label} text. Unless it is binary, {_NAME_ENCODING}") from None
        if index == 0:
            text = text.removeprefix("\ufeff")
            if "\0" in text[:8000] and encoding is None:
                raise LmlabError(f"{name} holds NUL bytes, so it seems binary. If it is text, set data.encoding=utf-8")
            only_cr = "\n" not in text and "\r" in text[:-1]  # as old Macs end their lines
        held = "\r" if block and text.endswith("\r") else ""
        if "\r" in text:  # Looking for one character is ten times as fast as for two.
            text = text.removesuffix(held).replace("\r\n", "\n")
        if only_cr:
            text = text.replace("\r", "\n")
        line += text.count("\n")
        if text:
            yield text
