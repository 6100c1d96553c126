"""A hash table of 64-bit keys in one flat array, which is built by sorting and searched for many keys at once.

It is linear probing with the rows in the order of their hashes (Amble and Knuth, 1974), so a search ends at the first
hash that is not smaller than its own, and a key that is absent costs no more than one that is there.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lmlab.text.parallel import blocks

Keys = NDArray[np.uint64]
Rows = NDArray[np.void]

ODD = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio. Multiplying by an odd number scatters keys and can be undone.
_EMPTY = 2**64 - 1


class Found(NamedTuple):
    """For each key. Where `present` is false, the slot and row are those of some other key."""

    present: NDArray[np.bool_]
    slots: NDArray[np.int64]
    rows: Rows


@dataclass(frozen=True)
class HashTable:
    """A row is 16 bytes: the field "hash", then what its owner keeps there. The last row counts the home slots."""

    rows: Rows

    @classmethod
    def of(cls, keys: Keys, row: np.dtype[np.void], slots_per_key: float) -> Self:
        """A table with a row for each key, for the caller to `find` and fill. `keys` is used up.

        A search reads 2 rows on average at 1.5 slots a key, 1.5 rows at 2, and 1.25 at 3.
        """
        hashes = np.multiply(keys, ODD, out=keys)
        hashes.sort()
        homes = int(len(hashes) * slots_per_key) + 1
        placed, free = [], 0
        for block in blocks(len(hashes)):
            # Each key takes its home slot, or the one after the key before it.
            steps = np.arange(block.stop - block.start)
            slots = np.maximum.accumulate(np.maximum(_home(hashes[block], homes) - steps, free)) + steps
            placed.append((block, slots.astype(np.uint32)))
            free = int(slots[-1]) + 1
        cells = np.full((max(free, homes) + 1, 2), _EMPTY, np.uint64)
        cells[-1, 1] = homes
        for block, taken in placed:
            cells[:, 0][taken] = hashes[block]
        return cls(cells.view(row)[:, 0])

    def find(self, keys: Keys) -> Found:
        hashes = keys * ODD
        slots = _home(hashes, int(self.rows[-1:].view(np.uint64)[1]))
        rows = self.rows.take(slots)
        searching = np.flatnonzero(rows["hash"] < hashes)
        wanted, at = hashes.take(searching), slots.take(searching)
        while len(searching):
            at += 1
            probed = self.rows.take(at)
            slots[searching] = at
            rows.view(np.complex128)[searching] = probed.view(np.complex128)  # Numbers are copied faster than records.
            further = np.flatnonzero(probed["hash"] < wanted)
            searching, wanted, at = searching.take(further), wanted.take(further), at.take(further)
        return Found(rows["hash"] == hashes, slots, rows)

    def items(self) -> tuple[NDArray[np.int64], Keys]:
        """The slots in use, and their keys."""
        slots = np.flatnonzero(self.rows["hash"] != _EMPTY)
        return slots, self.rows["hash"][slots] * pow(ODD, -1, 2**64)


def stamp(rows: Rows) -> int:
    """A checksum of the shape and of a few stretches, the last among them. Reading all would not be opening at once."""
    stretches = [rows[start : start + 256] for start in np.linspace(0, max(0, len(rows) - 256), 16, dtype=int)]
    return zlib.crc32(f"{rows.dtype.descr} {rows.shape}".encode() + b"".join(part.tobytes() for part in stretches))


def map_rows(file: Path, expected_stamp: int) -> Rows:
    """What `np.save` wrote. Raises ValueError if the file is anything else."""
    try:
        rows = np.asarray(np.lib.format.open_memmap(file, mode="r"))
    except Exception as error:  # numpy's parser of headers has errors of many kinds.
        raise ValueError(f"{file.name}: {error}") from None
    if stamp(rows) != expected_stamp:
        raise ValueError(f"{file.name} is not the file that was saved")
    return rows


def _home(hashes: Keys, homes: int) -> NDArray[np.int64]:
    slots = hashes >> 32
    slots *= homes
    slots >>= 32
    return slots.view(np.int64)
