"""A checksum for each file of a bundle. Weights with a stretch of other bytes would load, and give wrong scores."""

import json
from pathlib import Path

from zlib_ng import zlib_ng  # the same sums as zlib's, three times as fast

from lmlab.errors import LmlabError

_FILE = "checksums.json"
_MAPPED = 1 << 30  # bytes. A larger table of n-grams is never read whole, and is left to its own stamp.


def write_checksums(folder: Path) -> None:
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    read = [file for file in files if file.suffix != ".npy" or file.stat().st_size <= _MAPPED]
    (folder / _FILE).write_bytes(json.dumps({f.relative_to(folder).as_posix(): _checksum(f) for f in read}).encode())


def check_files(folder: Path) -> None:
    """A bundle without checksums passes."""
    if not (folder / _FILE).exists():
        return
    try:
        expected = json.loads((folder / _FILE).read_bytes())
        present = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
        wrong = [name for name, own in expected.items() if name not in present or _checksum(present[name]) != own]
    except (ValueError, AttributeError):
        wrong = [_FILE]
    if wrong:
        raise LmlabError(
            f"The files in {folder} do not fit their checksums: {wrong[0]} is damaged. "
            f"Copy the model again or, if you changed it on purpose, delete {_FILE}"
        )


def _checksum(path: Path) -> int:
    crc, text = 0, path.suffix in (".json", ".txt")  # Git on Windows gives these other line ends.
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib_ng.crc32(block.replace(b"\r", b"") if text else block, crc)
    return crc
