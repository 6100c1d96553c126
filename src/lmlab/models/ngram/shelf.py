"""Arrays that wait on disk, so that training holds one order of n-grams in memory and not all of them."""

import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lmlab.errors import LmlabError
from lmlab.files import cache_dir

Item = TypeVar("Item", bound=NDArray[Any] | tuple[NDArray[Any], ...])


class Shelf(Sequence[Item]):
    """A list of arrays, or of named tuples of them. An item takes memory only from being read until it is dropped."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._items: list[tuple[Any, list[tuple[int, int, np.dtype[Any]]]]] = []
        files = ExitStack()
        weakref.finalize(self, files.close)
        try:
            cache_dir().mkdir(parents=True, exist_ok=True)  # The system's temporary folder may itself be in memory.
            self._file: IO[bytes] = files.enter_context(TemporaryFile(dir=cache_dir()))  # noqa: SIM115
            for item in items:
                self._items.append((type(item), list(map(self._write, item if isinstance(item, tuple) else [item]))))
                del item  # before the next is made
        except OSError as error:
            raise LmlabError(
                f"The n-grams can't be written to {cache_dir()}: {error.strerror}. "
                "Make room, set LMLAB_CACHE to another folder, or lower model.order"
            ) from None

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        kind, arrays = self._items[index]
        mapped = [self._map(*array) for array in arrays]
        return kind(*mapped) if issubclass(kind, tuple) else mapped[0]

    def _write(self, array: NDArray[Any]) -> tuple[int, int, np.dtype[Any]]:
        offset = self._file.seek(0, 2)
        self._file.write(array.view(np.uint8).data)
        self._file.write(bytes(-array.nbytes % 64))  # The next array starts on a cache line.
        self._file.flush()
        return offset, len(array), array.dtype

    def _map(self, offset: int, length: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.asarray(np.memmap(self._file, dtype, "r", offset, length)) if length else np.empty(0, dtype)
